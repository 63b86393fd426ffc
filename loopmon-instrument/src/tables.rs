//! Hides large tables of data, which hold no loop and would take most of the time.

use std::ops::Range;

use crate::Language;
use crate::mask::{Masked, is_loop_keyword, is_word};

/// A smaller one costs little, and stays as it is written.
const SHORTEST_TABLE: usize = 4096;

/// A table is the braces after `=` in C and C++, and any square brackets in Rust. The brackets themselves stay.
pub fn hide(masked: &mut Masked, language: Language) {
    for table in find(&masked.code, language) {
        masked.hide(table);
    }
}

fn find(code: &[u8], language: Language) -> Vec<Range<usize>> {
    let (opener, closer) = if language == Language::Rust { (b'[', b']') } else { (b'{', b'}') };
    let (mut tables, mut open) = (Vec::<Range<usize>>::new(), Vec::new());
    // The end of the last thing that a table must not hold: a loop, or a piece of a directive.
    let (mut at, mut barrier) = (0, 0);
    while at < code.len() {
        let (start, byte) = (at, code[at]);
        at += 1;
        if is_word(byte) {
            while at < code.len() && is_word(code[at]) {
                at += 1;
            }
            if !byte.is_ascii_digit() && is_loop_keyword(&code[start..at], language) {
                barrier = at;
            }
        } else if byte == b'#' || byte == b'\\' {
            barrier = at;
        } else if byte == opener {
            open.push(at);
        } else if byte == closer
            && let Some(inside) = open.pop()
            && inside >= barrier
            && start - inside >= SHORTEST_TABLE
            && (language == Language::Rust || code[..inside - 1].trim_ascii_end().ends_with(b"="))
        {
            tables.truncate(tables.partition_point(|earlier| earlier.start < inside));
            tables.push(inside..start);
        }
    }
    tables
}
