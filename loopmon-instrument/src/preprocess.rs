//! Just enough of the C preprocessor to give the grammar text that it can parse.

use std::ops::Range;

use crate::Language;
use crate::macros::Macros;
use crate::mask::{Masked, blank, is_word, logical_line, words};

/// Later branches of an `#if` go unseen.
const MOST_CONFIGURATIONS: usize = 4;

pub struct Directive<'a> {
    pub range: Range<usize>,
    pub name: &'a [u8],
    pub rest: &'a [u8],
}

pub fn directives(code: &[u8]) -> Vec<Directive<'_>> {
    let (mut found, mut start) = (Vec::new(), 0);
    while start < code.len() {
        let line = logical_line(&code[start..]);
        if let Some(body) = line.trim_ascii_start().strip_prefix(b"#").map(<[u8]>::trim_ascii) {
            let (name, rest) = body.split_at(body.iter().take_while(|&&byte| is_word(byte)).count());
            found.push(Directive { range: start..start + line.len(), name, rest: rest.trim_ascii_start() });
        }
        start += line.len() + 1;
    }
    found
}

/// The names in its `#include "…"` lines.
pub fn local_includes(source: &[u8]) -> Vec<String> {
    let masked = Masked::new(source, Language::C);
    let includes = directives(&masked.code).into_iter().filter(|directive| directive.name == b"include");
    let name = |range| Some(String::from_utf8_lossy(&masked.text[range]).split('"').nth(1)?.to_owned());
    includes.filter_map(|directive| name(directive.range)).collect()
}

/// The text with the first branch of every `#if`, then with the second where there is one, and so on.
/// Directives, and macros that only decorate a declaration, are blank.
pub fn configurations(masked: &Masked, macros: &Macros, language: Language) -> Vec<Vec<u8>> {
    let mut common = masked.text.clone();
    if language == Language::Rust {
        return vec![common];
    }
    let directives = directives(&masked.code);
    directives.iter().for_each(|directive| blank(&mut common[directive.range.clone()]));
    for (at, word) in words(&masked.code).filter(|(_, word)| macros.only_decorates(word)) {
        blank(&mut common[at..at + word.len()]);
    }
    let (mut conditionals, mut open) = (Vec::new(), Vec::<Vec<Branch>>::new());
    for Directive { range, name, rest } in directives {
        let branch = Branch { text: range.end..range.end, is_dead: rest == b"0" };
        match name {
            b"if" | b"ifdef" | b"ifndef" => open.push(vec![branch]),
            b"elif" | b"elifdef" | b"elifndef" | b"else" | b"endif" => {
                let Some(mut branches) = open.pop() else { continue };
                branches.last_mut().expect("it opened with one").text.end = range.start;
                if name == b"endif" {
                    conditionals.push(branches);
                } else {
                    branches.push(branch);
                    open.push(branches);
                }
            }
            _ => {}
        }
    }
    for branches in &mut conditionals {
        branches.extract_if(.., |branch| branch.is_dead).for_each(|dead| blank(&mut common[dead.text]));
    }
    let configuration = |choice: usize| {
        let mut text = common.clone();
        for branches in &conditionals {
            let others =
                branches.iter().enumerate().filter(|&(index, _)| index != choice.min(branches.len() - 1));
            others.for_each(|(_, other)| blank(&mut text[other.text.clone()]));
        }
        text
    };
    let most_branches = conditionals.iter().map(Vec::len).max().unwrap_or(0);
    (0..most_branches.clamp(1, MOST_CONFIGURATIONS)).map(configuration).collect()
}

struct Branch {
    text: Range<usize>,
    is_dead: bool,
}
