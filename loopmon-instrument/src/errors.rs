//! Tells a file that does not parse from one that the grammar cannot follow, for want of a preprocessor.

use std::ops::Range;

use tree_sitter::Node;

use crate::mask::words;
use crate::syntax::{File, Syntax, is_shouted, one_line};
use crate::{Error, Language};

/// Of those before an error's statement that are not empty.
const LINES_OF_CONTEXT: usize = 2;

pub fn check(root: Syntax) -> Result<(), Error> {
    let (file, mut pending, mut is_lost) = (root.file, vec![root.node], false);
    while let Some(node) = pending.pop() {
        let inner: Vec<_> = node.children(&mut node.walk()).filter(Node::has_error).collect();
        let is_wide = node.end_position().row > node.start_position().row + 2 && !inner.is_empty();
        if !node.is_missing() && (is_wide || !node.is_error()) {
            pending.extend(inner.into_iter().rev());
            continue;
        }
        let lines = widened(file.text, node.byte_range(), b'\n');
        let is_brace = node.kind() == "}" || file.text[node.byte_range()].trim_ascii() == b"}";
        // After an error that is excused, the grammar may have lost count of the braces.
        is_lost = is_brace && is_lost
            || !is_brace && file.language != Language::Rust && is_excused(file, lines.clone());
        if !is_lost {
            let near = one_line(&file.text[lines]).chars().take(60).collect();
            return Err(Error::Syntax { line: node.start_position().row + 1, near });
        }
    }
    Ok(())
}

/// A macro, or the end of a branch of an `#if`, stands in its statement or just before.
fn is_excused(file: &File, lines: Range<usize>) -> bool {
    let mut context = widened(file.text, lines, b';');
    for _ in 0..LINES_OF_CONTEXT {
        let end = file.text[..context.start].trim_ascii_end().len();
        context.start = widened(file.text, end..end, b'\n').start;
    }
    let text = &file.text[context.clone()];
    let may_be_macro = |(at, word): (usize, &[u8])| {
        let starts_line = text[widened(text, at..at, b'\n').start..at].trim_ascii().is_empty();
        let is_shouted = is_shouted(word) && (starts_line || text[at + word.len()..].starts_with(b"("));
        let is_standard = word.starts_with(b"__") || [&b"va_arg"[..], b"offsetof"].contains(&word);
        is_shouted || is_standard || file.macros.defines(word) && !file.macros.is_constant(word)
    };
    let ends_branch =
        |line: &[u8]| [&b"#el"[..], b"#endif"].iter().any(|start| line.trim_ascii().starts_with(start));
    words(text).any(may_be_macro) || file.source[context].split(|&byte| byte == b'\n').any(ends_branch)
}

/// Out to the nearest such byte on each side.
fn widened(text: &[u8], range: Range<usize>, stop: u8) -> Range<usize> {
    let start = text[..range.start].iter().rposition(|&byte| byte == stop).unwrap_or(0);
    start..range.end + text[range.end..].iter().take_while(|&&byte| byte != stop).count()
}
