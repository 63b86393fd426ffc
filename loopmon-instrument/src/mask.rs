//! Copies of the source in which comments and literals are spaces, so that every offset and line stays.

use std::ops::Range;

use crate::{Language, syntax};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Masked {
    /// Without comments.
    pub text: Vec<u8>,
    /// Without the insides of string and character literals either.
    pub code: Vec<u8>,
}

impl Masked {
    pub fn new(source: &[u8], language: Language) -> Self {
        let mut masked = Self { text: source.to_vec(), code: source.to_vec() };
        if source.starts_with(BYTE_ORDER_MARK) {
            masked.hide(0..BYTE_ORDER_MARK.len());
        }
        if language == Language::Rust {
            masked.mask_rust(source)
        } else {
            masked.mask_c(source)
        }
        masked
    }

    pub fn hide(&mut self, range: Range<usize>) {
        blank(&mut self.text[range.clone()]);
        blank(&mut self.code[range]);
    }

    fn mask_rust(&mut self, source: &[u8]) {
        for (node, _) in syntax::walk(syntax::parse(source, Language::Rust).root_node()) {
            match node.kind() {
                "line_comment" | "block_comment" => self.hide(node.byte_range()),
                "string_literal" | "raw_string_literal" | "char_literal" => {
                    blank(&mut self.code[node.byte_range()])
                }
                _ => {}
            }
        }
    }

    /// By hand, since the grammar does not look into directives.
    fn mask_c(&mut self, source: &[u8]) {
        let mut at = 0;
        while at < source.len() {
            let rest = &source[at..];
            let length = match rest {
                [b'/', b'*', inner @ ..] => find(inner, b"*/").map_or(rest.len(), |end| end + 4),
                [b'/', b'/', ..] => logical_line(rest).len(),
                [b'"', ..] if source[..at].ends_with(b"R") => {
                    raw_string(rest).unwrap_or_else(|| quoted(rest))
                }
                [b'"' | b'\'', ..] => quoted(rest),
                // A number may hold apostrophes.
                [b'0'..=b'9', ..] => rest.iter().take_while(|&&byte| is_word(byte) || byte == b'\'').count(),
                _ => rest.iter().take_while(|&&byte| is_word(byte)).count().max(1),
            };
            match rest {
                [b'/', b'*' | b'/', ..] => {
                    self.hide(at..at + length);
                    // A directive goes on past a line end inside a comment.
                    self.code[at..at + length].fill(b' ');
                }
                [b'"' | b'\'', ..] if length > 1 => self.code[at + 1..at + length - 1].fill(b' '),
                _ => {}
            }
            at += length;
        }
    }
}

pub fn blank(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
}

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

pub fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len()).position(|window| window == part)
}

/// Names and numbers, each with its offset.
pub fn words(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let pieces = text.split(|&byte| !is_word(byte));
    let placed =
        pieces.scan(0, |next, piece| Some((std::mem::replace(next, *next + piece.len() + 1), piece)));
    placed.filter(|(_, word)| !word.is_empty())
}

/// Up to the first line end that no backslash precedes.
pub fn logical_line(text: &[u8]) -> &[u8] {
    let is_end =
        |&at: &usize| text[at] == b'\n' && !text[..at].ends_with(b"\\") && !text[..at].ends_with(b"\\\r");
    &text[..(0..text.len()).find(is_end).unwrap_or(text.len())]
}

/// A lone quote, as in `#error can't`, has the length 1.
fn quoted(text: &[u8]) -> usize {
    let mut at = 1;
    while at < text.len() && text[at] != text[0] && text[at] != b'\n' {
        at += if text[at..].starts_with(b"\\\r\n") { 3 } else { 1 + usize::from(text[at] == b'\\') };
    }
    if text.get(at) == Some(&text[0]) { at + 1 } else { 1 }
}

fn raw_string(text: &[u8]) -> Option<usize> {
    const LONGEST_DELIMITER: usize = 16;
    let open = text.iter().take(LONGEST_DELIMITER + 2).position(|&byte| byte == b'(')?;
    let delimiter = Some(&text[1..open]).filter(|delimiter| !delimiter.contains(&b'"'))?;
    let close = [b")", delimiter, b"\""].concat();
    Some(find(text, &close)? + close.len())
}
