//! Finds the markers that a file already has. A formatter may have moved their parts.

use std::ops::Range;

use crate::markers::{INCLUDE, RUST_CRATE, TAG};
use crate::mask::{Masked, words};

/// Reads on from an offset. Brackets are matched in `code`, where none is in a literal or a comment.
#[derive(Clone, Copy)]
struct Reader<'a> {
    source: &'a [u8],
    code: &'a [u8],
    at: usize,
}

impl Reader<'_> {
    fn past_space(self) -> Self {
        Self { at: self.source.len() - self.source[self.at..].trim_ascii_start().len(), ..self }
    }

    fn past(self, text: &str) -> Option<Self> {
        let start = self.past_space().at;
        self.source[start..].starts_with(text.as_bytes()).then_some(Self { at: start + text.len(), ..self })
    }

    fn past_arguments(self) -> Option<Self> {
        let (start, mut depth) = (self.past("(")?.at, 1);
        let length = self.code[start..].iter().position(|byte| {
            depth += i32::from(*byte == b'(') - i32::from(*byte == b')');
            depth == 0
        })?;
        Some(Self { at: start + length + 1, ..self })
    }

    fn past_rust_marker(self, name: &str) -> Option<Self> {
        self.past(RUST_CRATE)?.past("::")?.past(name)?.past_arguments()?.past(";")
    }

    fn past_line_end(self) -> Option<Self> {
        let end =
            ["\n", "\r\n"].into_iter().find(|end| self.source[self.at..].starts_with(end.as_bytes()))?;
        Some(Self { at: self.at + end.len(), ..self })
    }
}

/// What an earlier pass inserted, in order.
pub fn inserted(source: &[u8], code: &[u8]) -> Vec<Range<usize>> {
    let extent = |(at, word): (usize, &[u8])| {
        let here = Reader { source, code, at };
        let before = source[..at].trim_ascii_end().len();
        match word {
            b"LOOPMON_IV" => Some(at..here.past("LOOPMON_IV")?.past_arguments()?.past(",")?.past_space().at),
            b"LOOPMON_CALL" => {
                Some(before..here.past("LOOPMON_CALL")?.past_arguments()?.past(";")?.past(TAG)?.at)
            }
            b"include" => {
                let start = at.checked_sub(1)?;
                let end = Reader { at: start, ..here }.past(INCLUDE)?.past(TAG)?;
                let past_line = || {
                    let number = end.past("#line ")?;
                    let digits = source[number.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
                    Reader { at: number.at + digits, ..here }.past(TAG)?.past_line_end()
                };
                Some(start..past_line().unwrap_or(end).at)
            }
            _ if word != RUST_CRATE.as_bytes() || !source[..before].ends_with(b"{") => None,
            _ => match here.past_rust_marker("loopmon_call!") {
                Some(end) => Some(before..end.past(TAG)?.at),
                None => {
                    let next = |reader: &Reader<'_>| {
                        reader.past_rust_marker("loopmon_iv!").map(|end| Reader { at: end.at, ..here })
                    };
                    let last = std::iter::successors(next(&here), next).last()?;
                    Some(before - 1..last.past("true")?.past("}")?.past("&&")?.past_space().at)
                }
            },
        }
    };
    words(code).filter_map(extent).collect()
}

/// Returns their offsets. The grammars of C and C++ would take a comparison's sign for an error.
pub fn hide_markers(masked: &mut Masked) -> Vec<usize> {
    let code = &masked.code;
    let extent = |(at, word): (usize, &[u8])| match word {
        b"LOOPMON_IV" | b"LOOPMON_CALL" => {
            Some(at..Reader { source: code, code, at: at + word.len() }.past_arguments()?.at)
        }
        b"loopmon_iv" | b"loopmon_call" => code[at + word.len()..].starts_with(b"!").then_some(at..at),
        _ => None,
    };
    let found: Vec<_> = words(code).filter_map(extent).collect();
    found.iter().for_each(|marker| masked.hide(marker.clone()));
    found.into_iter().map(|marker| marker.start).collect()
}
