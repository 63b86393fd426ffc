//! Copies of the source in which comments, literals and large tables are spaces, so that every offset and line stays.

use std::ops::Range;

use crate::{Language, tables};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone)]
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
        tables::hide(&mut masked, language);
        masked
    }

    pub fn hide(&mut self, range: Range<usize>) {
        blank(&mut self.text[range.clone()]);
        blank(&mut self.code[range]);
    }

    /// By hand, so that a table is hidden before the grammar spends its time on it.
    fn mask_rust(&mut self, source: &[u8]) {
        let mut at = 0;
        while at < source.len() {
            let rest = &source[at..];
            let (length, is_literal) = match rest {
                [b'/', b'/', ..] => (rest.iter().take_while(|&&byte| byte != b'\n').count(), false),
                [b'/', b'*', ..] => (nested_comment(rest), false),
                [b'"', ..] => (rust_quoted(rest), true),
                [b'\'', ..] if !is_lifetime(rest) => (rust_quoted(rest), true),
                [b'r', ..] | [b'b' | b'c', b'r', ..] if let Some(length) = rust_raw_string(rest) => {
                    (length, true)
                }
                _ => {
                    at += word_length(rest).max(1);
                    continue;
                }
            };
            if is_literal {
                blank(&mut self.code[at..at + length])
            } else {
                self.hide(at..at + length)
            }
            at += length;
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
                _ => word_length(rest).max(1),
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
    for byte in bytes {
        if *byte != b'\n' {
            *byte = b' ';
        }
    }
}

pub fn is_word(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | 0x80..)
}

pub fn is_loop_keyword(word: &[u8], language: Language) -> bool {
    matches!(word, b"for" | b"while") || word == if language == Language::Rust { &b"loop"[..] } else { b"do" }
}

fn word_length(text: &[u8]) -> usize {
    let mut length = 0;
    while length < text.len() && is_word(text[length]) {
        length += 1;
    }
    length
}

pub fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len()).position(|window| window == part)
}

/// Names and numbers, each with its offset.
pub fn words(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < text.len() && !is_word(text[at]) {
            at += 1;
        }
        let start = at;
        at += word_length(&text[at..]);
        (at > start).then(|| (start, &text[start..at]))
    })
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

fn nested_comment(text: &[u8]) -> usize {
    let (mut at, mut depth) = (2, 1);
    while at < text.len() && depth > 0 {
        (at, depth) = match text[at..] {
            [b'/', b'*', ..] => (at + 2, depth + 1),
            [b'*', b'/', ..] => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    at
}

/// Or a loop's label. Unlike a character, it has no closing apostrophe.
fn is_lifetime(text: &[u8]) -> bool {
    let name = word_length(&text[1..]);
    name > 0 && text.get(1 + name) != Some(&b'\'')
}

/// Unlike C's, it may span lines.
fn rust_quoted(text: &[u8]) -> usize {
    let mut at = 1;
    while at < text.len() && text[at] != text[0] {
        at += 1 + usize::from(text[at] == b'\\');
    }
    text.len().min(at + 1)
}

fn rust_raw_string(text: &[u8]) -> Option<usize> {
    let prefix = if text[0] == b'r' { 1 } else { 2 };
    let open = prefix + text[prefix..].iter().take_while(|&&byte| byte == b'#').count();
    let (inside, close) = (text[open..].strip_prefix(b"\"")?, [b"\"", &text[prefix..open]].concat());
    Some(find(inside, &close).map_or(text.len(), |length| open + 1 + length + close.len()))
}
