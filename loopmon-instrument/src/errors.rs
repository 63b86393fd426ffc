//! Finds where a tree does not parse, and tells a mistake from what the grammar cannot follow without a preprocessor.

use std::ops::Range;

use tree_sitter::Node;

use crate::Language;
use crate::mask::words;
use crate::syntax::{File, Syntax, is_shouted, one_line, walk};

/// Of those before an error's statement that are not empty.
const LINES_OF_CONTEXT: usize = 2;
const LONGEST_QUOTE: usize = 60;
/// What any error weighs, besides its length.
const LEAST_WEIGHT: usize = 20;

/// In the order of the text. An error of many lines is stood for by those inside it.
pub fn spots(root: Node<'_>) -> Vec<Node<'_>> {
    errors_in(root, |error| error.end_position().row > error.start_position().row + 2)
}

/// 0 for a tree that parses, and more the more of it does not. A body that has lost its function, or its
/// parameters, counts too: the grammar accepts both.
pub fn weight(root: Node) -> usize {
    let lacks_parameters =
        |declarator: Node| !walk(declarator).any(|(inner, _)| inner.kind() == "parameter_list");
    let is_headless = |top: &Node| match top.kind() {
        "function_definition" => top.child_by_field_name("declarator").is_none_or(lacks_parameters),
        kind => kind == "compound_statement",
    };
    let bodies: Vec<_> = root.children(&mut root.walk()).filter(is_headless).collect();
    errors_in(root, |_| false)
        .iter()
        .chain(&bodies)
        .map(|error| LEAST_WEIGHT + error.byte_range().len())
        .sum()
}

fn errors_in(root: Node<'_>, looks_inside: fn(Node) -> bool) -> Vec<Node<'_>> {
    let (mut found, mut pending) = (Vec::new(), Vec::from_iter(root.has_error().then_some(root)));
    while let Some(node) = pending.pop() {
        let inner: Vec<_> = node.children(&mut node.walk()).filter(Node::has_error).collect();
        if inner.is_empty() || node.is_error() && !looks_inside(node) {
            found.push(node);
        } else {
            pending.extend(inner.into_iter().rev());
        }
    }
    found
}

/// The errors that no macro explains.
pub fn mistakes(root: Syntax<'_>) -> Vec<Node<'_>> {
    let (file, mut is_lost) = (root.file, false);
    let is_mistake = |spot: &Node| {
        let is_brace = spot.kind() == "}" || file.text[spot.byte_range()].trim_ascii() == b"}";
        // After an error that is excused, the grammar may have lost count of the braces.
        is_lost = is_brace && is_lost
            || !is_brace && file.language != Language::Rust && is_excused(file, spot.byte_range());
        !is_lost
    };
    spots(root.node).into_iter().filter(is_mistake).collect()
}

/// The start of the line at this offset, to show to the user.
pub fn quote(text: &[u8], at: usize) -> String {
    one_line(&text[widened(text, at..at, b'\n')]).chars().take(LONGEST_QUOTE).collect()
}

/// A macro, or the end of a branch of an `#if`, stands in its statement or just before.
fn is_excused(file: &File, spot: Range<usize>) -> bool {
    let mut context = widened(file.text, widened(file.text, spot, b'\n'), b';');
    for _ in 0..LINES_OF_CONTEXT {
        let end = file.text[..context.start].trim_ascii_end().len();
        context.start = widened(file.text, end..end, b'\n').start;
    }
    let text = &file.written[context.clone()];
    let may_be_macro = |(at, word): (usize, &[u8])| {
        let starts_line = || text[widened(text, at..at, b'\n').start..at].trim_ascii().is_empty();
        let is_plain_constant = match file.macros.defines(word) {
            true => file.macros.is_constant(word),
            false => is_shouted(word) && !text[at + word.len()..].starts_with(b"(") && !starts_line(),
        };
        file.macros.may_be_one(word) && !is_plain_constant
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
