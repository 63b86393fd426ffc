//! The text that is inserted.
//!
//! A variable's marker goes before its condition, where it also sees the value that ends the loop. In the
//! body, a short list that is walked again and again would look like a ring.

use crate::Language;
use crate::mask::{BYTE_ORDER_MARK, Masked};
use crate::preprocess::directives;

/// Tells what was inserted from what was written by hand.
pub const TAG: &str = "/* loopmon */";
pub const INCLUDE: &str = "#include \"loopmon.h\"";
pub const RUST_CRATE: &str = "loopmon_markers";

/// A quick test, which spares a file without markers from being read for them.
pub fn may_be_in(source: &[u8]) -> bool {
    let text = String::from_utf8_lossy(source);
    text.contains("LOOPMON") || text.contains("loopmon")
}

pub fn variables(comparisons: &[[String; 3]], language: Language) -> String {
    let each = comparisons.iter().map(|comparison| comparison.join(", "));
    match language {
        Language::Rust => {
            let markers: String =
                each.map(|arguments| format!("{RUST_CRATE}::loopmon_iv!({arguments}); ")).collect();
            format!("{{ {markers}true }} && ")
        }
        _ => each.map(|arguments| format!("LOOPMON_IV({arguments}), ")).collect(),
    }
}

pub fn call(arguments: &[String], language: Language) -> String {
    let name =
        if language == Language::Rust { &format!("{RUST_CRATE}::loopmon_call!") } else { "LOOPMON_CALL" };
    format!(" {name}({}); {TAG}", arguments.join(", "))
}

/// On an empty line among the directives that open the file. Failing that, on a new one with `#line`.
pub fn include(source: &[u8], masked: &Masked, before: usize) -> (usize, String) {
    let start = if source.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    let (mut depth, mut from, mut gaps) = (0, start, Vec::new());
    let ends = directives(&masked.code).into_iter().map(|directive| (directive.range, directive.name));
    for (range, name) in ends.chain([(before..before, &b""[..])]) {
        let gap = from..range.start.max(from).min(before);
        let code = masked.code[gap.clone()].iter().position(|byte| !byte.is_ascii_whitespace());
        if depth == 0 {
            gaps.push(gap.start..code.map_or(gap.end, |length| gap.start + length));
        }
        if code.is_some() {
            break;
        }
        depth += i32::from(name.starts_with(b"if")) - i32::from(name == b"endif");
        from = range.end;
    }
    // The last, so that the header sees the file's own settings. A comment has no line ends in `code`.
    let is_line_start = |at: usize| at == start || masked.code[at - 1] == b'\n';
    let mut line_starts =
        gaps.iter().rev().flat_map(|gap| gap.start..=gap.end).filter(|&at| is_line_start(at));
    let is_empty = |&at: &usize| [&b"\n"[..], b"\r\n"].iter().any(|end| source[at..].starts_with(end));
    if let Some(at) = line_starts.clone().find(is_empty) {
        return (at, format!("{INCLUDE} {TAG}"));
    }
    let at = line_starts.next().unwrap_or(start);
    let line = 1 + source[..at].iter().filter(|&&byte| byte == b'\n').count();
    let first_line = source.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
    let end = if first_line.ends_with(b"\r\n") { "\r\n" } else { "\n" };
    (at, format!("{INCLUDE} {TAG}{end}#line {line} {TAG}{end}"))
}
