//! The uwsgi protocol: four bytes with a size, and then variables.

use crate::head::{Head, Parsed};

/// Other protocols begin with a zero too, so the first name must look like one of CGI's.
const LONGEST_NAME: u8 = 64;

pub fn parse(bytes: &[u8]) -> Parsed {
    let (size, variables) = match bytes {
        [0, low, high, 0, rest @ ..] => (usize::from(u16::from_le_bytes([*low, *high])), rest),
        [0] | [0, _] | [0, _, _] => return Parsed::Partial(None),
        _ => return Parsed::Foreign,
    };
    let is_plausible =
        matches!(variables, [] | [1..=LONGEST_NAME] | [_, 0] | [1..=LONGEST_NAME, 0, b'A'..=b'Z', ..]);
    let head = Head::of_variables(pairs(&variables[..size.min(variables.len())]));
    match () {
        () if !is_plausible => Parsed::Foreign,
        () if variables.len() < size => Parsed::Partial(head),
        () => head.map_or(Parsed::Foreign, Parsed::Whole),
    }
}

fn pairs(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut text = move || {
        let length = u16::from_le_bytes(bytes.split_off(..2)?.try_into().ok()?);
        bytes.split_off(..usize::from(length))
    };
    std::iter::from_fn(move || Some((text()?, text()?)))
}
