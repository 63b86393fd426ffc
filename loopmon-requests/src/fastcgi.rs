//! FastCGI, as PHP-FPM speaks it: one request at a time on a connection.

use crate::head::{Head, Parsed};

const VERSION: u8 = 1;
const BEGIN: u8 = 1;
const VARIABLES: u8 = 4;
pub const OUTPUT: u8 = 6;
const HEADER: usize = 8;

pub fn parse(mut bytes: &[u8]) -> Parsed {
    if !matches!(bytes, [VERSION] | [VERSION, BEGIN, ..]) {
        return Parsed::Foreign;
    }
    let mut variables = Vec::new();
    while let Some((&[version, kind, _, _, high, low, padding, _], rest)) =
        bytes.split_first_chunk::<HEADER>()
    {
        let length = usize::from(u16::from_be_bytes([high, low]));
        match (version, kind) {
            (VERSION, VARIABLES) if length == 0 => {
                return Head::of_variables(pairs(&variables)).map_or(Parsed::Foreign, Parsed::Whole);
            }
            (VERSION, VARIABLES) => variables.extend(rest.iter().take(length)),
            (VERSION, BEGIN) => {}
            _ => return Parsed::Foreign,
        }
        bytes = rest.get(length + usize::from(padding)..).unwrap_or_default();
    }
    Parsed::Partial(Head::of_variables(pairs(&variables)))
}

fn pairs(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let (name, value) = (length(&mut bytes)?, length(&mut bytes)?);
        Some((bytes.split_off(..name)?, bytes.split_off(..value)?))
    })
}

/// One byte, or four with the highest bit set.
fn length(bytes: &mut &[u8]) -> Option<usize> {
    let width = if *bytes.first()? < 0x80 { 1 } else { 4 };
    Some(bytes.split_off(..width)?.iter().fold(0, |high, &byte| high << 8 | usize::from(byte)) & 0x7fff_ffff)
}
