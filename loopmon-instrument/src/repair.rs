//! Parses one function of C or C++, hiding each macro that the grammar cannot follow.
//!
//! Which macro is in the way is found by trial, so it need not be defined anywhere that loopmon can read.

use std::ops::Range;

use tree_sitter::Tree;

use crate::macros::Macros;
use crate::mask::{blank, words};
use crate::syntax::{Lines, parse_part};
use crate::{Language, errors};

/// For one function. Each trial parses it again.
const MOST_TRIALS: usize = 300;
const MOST_PARSED_BYTES: usize = 2 << 20;
/// For one error.
const MOST_SUSPECTS: usize = 8;
/// A macro can have one of these names too, as where a header does without exceptions.
const KEYWORDS: [&[u8]; 10] =
    [b"if", b"else", b"for", b"while", b"do", b"switch", b"try", b"catch", b"constexpr", b"noexcept"];

pub struct Repair<'a> {
    /// What is parsed. The macros that are hidden stay hidden in it.
    pub text: &'a mut [u8],
    /// The same without literals.
    pub code: &'a [u8],
    pub range: Range<usize>,
    pub language: Language,
    pub macros: &'a Macros,
    pub lines: &'a Lines,
}

impl Repair<'_> {
    /// The tree with the fewest errors that the trials found.
    pub fn parse(mut self) -> Tree {
        self.hide_old_style_pointer();
        let mut tree = self.parse_as_it_is();
        if tree.root_node().has_error() {
            for needless in self.block_openers().into_iter().chain(self.template_header()) {
                blank(&mut self.text[needless]);
            }
            tree = self.parse_as_it_is();
        }
        let (mut trials, mut given_up) = (MOST_TRIALS.min(MOST_PARSED_BYTES / self.range.len().max(1)), 0);
        while let Some(spot) = errors::spots(tree.root_node()).get(given_up).map(|spot| spot.byte_range()) {
            let (mut least, mut best) = (errors::weight(tree.root_node()), None);
            for hidden in self.suspects(spot) {
                if trials == 0 || least == 0 {
                    break;
                }
                trials -= 1;
                let trial = self.parse_without(hidden.clone());
                let weight = errors::weight(trial.root_node());
                if weight < least {
                    (least, best) = (weight, Some((hidden, trial)));
                }
            }
            match best {
                Some((hidden, better)) => {
                    blank(&mut self.text[hidden]);
                    tree = better;
                }
                None if trials == 0 || given_up == MOST_TRIALS => break,
                None => given_up += 1,
            }
        }
        tree
    }

    fn parse_as_it_is(&self) -> Tree {
        parse_part(self.text, self.range.clone(), self.lines, self.language)
    }

    fn parse_without(&mut self, hidden: Range<usize>) -> Tree {
        let kept = self.text[hidden.clone()].to_vec();
        blank(&mut self.text[hidden.clone()]);
        let tree = self.parse_as_it_is();
        self.text[hidden].copy_from_slice(&kept);
        tree
    }

    /// The grammar takes an old-style definition that returns a pointer for a declaration and a stray block.
    fn hide_old_style_pointer(&mut self) {
        let Some(body) = self.range.clone().find(|&at| self.code[at] == b'{') else { return };
        if self.code[self.range.start..body].contains(&b';') {
            let result = self.text[self.range.start..body].iter_mut().take_while(|byte| **byte != b'(');
            result.filter(|byte| **byte == b'*').for_each(|star| *star = b' ');
        }
    }

    /// The `template <…>` before a function. No marker depends on it, and the grammar lacks some of its forms.
    fn template_header(&self) -> Option<Range<usize>> {
        let head = self.code[self.range.clone()].split(|&byte| byte == b'{').next()?;
        let (start, _) = words(head).find(|(_, word)| *word == b"template")?;
        let (mut angles, mut parentheses) = (0, 0);
        let length = head[start..].iter().position(|&byte| {
            parentheses += i32::from(byte == b'(') - i32::from(byte == b')');
            angles += if parentheses == 0 { i32::from(byte == b'<') - i32::from(byte == b'>') } else { 0 };
            byte == b'>' && angles == 0
        })?;
        Some(self.range.start + start..self.range.start + start + length + 1)
    }

    /// The macros that stand for a keyword before a block, such as `TRY {` or `for_each(item, list) {`. No trial is
    /// needed, since nothing else starts a statement in that way, and one could not tell which of two to hide first.
    fn block_openers(&self) -> Vec<Range<usize>> {
        let code = self.code;
        let body = self.range.clone().find(|&at| code[at] == b'{').unwrap_or(self.range.end);
        let opener = |(at, word): (usize, &[u8])| {
            let name = body + at..body + at + word.len();
            let arguments = self.arguments_after(name.end);
            let end = arguments.as_ref().map_or(name.end, |arguments| arguments.end);
            let is_macro = !KEYWORDS.contains(&word) && (arguments.is_some() || self.macros.may_be_one(word));
            let starts_statement =
                code[..name.start].trim_ascii_end().last().is_some_and(|byte| b";{}".contains(byte));
            (is_macro && starts_statement && code[end..].trim_ascii_start().starts_with(b"{"))
                .then_some(name.start..end)
        };
        words(&code[body..self.range.end]).filter_map(opener).collect()
    }

    /// What might be hidden in the statement around an error, nearest first: a macro, or only its arguments.
    fn suspects(&self, spot: Range<usize>) -> Vec<Range<usize>> {
        let (code, unit) = (self.code, &self.range);
        let is_stop = |&at: &usize| b";{}".contains(&code[at]);
        let start = (unit.start..spot.start).rfind(is_stop).map_or(unit.start, |stop| stop + 1);
        let end = (spot.end..unit.end).find(is_stop).unwrap_or(unit.end).max(start);
        // Before the parameters, even a word in small letters can stand for `static` or an attribute.
        let head_end = unit.clone().find(|&at| b"({".contains(&code[at])).unwrap_or(unit.start);
        let mut found = Vec::new();
        for (at, word) in words(&code[start..end]) {
            let name = start + at..start + at + word.len();
            let arguments = self.arguments_after(name.end);
            let opens_block =
                arguments.as_ref().is_some_and(|it| code[it.end..].trim_ascii_start().starts_with(b"{"));
            let is_unusual = if name.start < head_end { arguments.is_none() } else { opens_block };
            let is_hidden = self.text[name.start] == b' ';
            if !is_hidden && !KEYWORDS.contains(&word) && (self.macros.may_be_one(word) || is_unusual) {
                found.push((name, arguments));
            }
        }
        found.sort_by_key(|(name, _)| {
            spot.start.saturating_sub(name.end).max(name.start.saturating_sub(spot.end))
        });
        let ways = |(name, arguments): (Range<usize>, Option<Range<usize>>)| match arguments {
            Some(arguments) => vec![arguments.start + 1..arguments.end - 1, name.start..arguments.end],
            None => vec![name],
        };
        found.into_iter().take(MOST_SUSPECTS).flat_map(ways).collect()
    }

    /// With their parentheses.
    fn arguments_after(&self, name_end: usize) -> Option<Range<usize>> {
        let rest = self.code[name_end..self.range.end].trim_ascii_start();
        let (start, mut depth) = (self.range.end - rest.len(), 1);
        let length = rest.strip_prefix(b"(")?.iter().position(|byte| {
            depth += i32::from(*byte == b'(') - i32::from(*byte == b')');
            depth == 0
        })?;
        Some(start..start + length + 2)
    }
}
