//! Makes hostile text safe for a terminal.
//!
//! A process chooses its own name, symbols and file names. Printed raw, they could move the
//! cursor, forge a line of output, or reorder the text around them.

use std::fmt::{self, Write};

/// Displays text with each dangerous character spelled out, as `\n` or `\u{1b}`.
pub struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0
            .chars()
            .try_for_each(|c| if is_dangerous(c) { c.escape_default().fmt(f) } else { f.write_char(c) })
    }
}

/// Escapes the dangerous characters that compact JSON may hold raw. It parses to the same value.
pub fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_dangerous(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

fn is_dangerous(c: char) -> bool {
    let bidi =
        matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let line_break = matches!(c, '\u{2028}' | '\u{2029}');
    // Control characters are C0, DEL and C1.
    c.is_control() || bidi || line_break
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\r\n\x7f\u{9b}\u{202e}\u{2066}\u{2028}z";

    #[test]
    fn dangerous_characters_are_spelled_out_and_others_kept() {
        assert_eq!(Escaped(HOSTILE).to_string(), r"a\u{1b}[2J\r\n\u{7f}\u{9b}\u{202e}\u{2066}\u{2028}z");
        assert_eq!(Escaped("größe<'a> \"数\" →").to_string(), "größe<'a> \"数\" →");
    }

    #[test]
    fn escaped_json_is_printable_and_means_the_same() {
        let json = escape_json(&serde_json::to_string(HOSTILE).unwrap());
        assert!(json.bytes().all(|byte| byte.is_ascii_graphic()), "{json:?}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
