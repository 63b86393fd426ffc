//! Just enough of the C preprocessor to give the grammar text that it can parse.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::Language;
use crate::macros::Macros;
use crate::mask::{Masked, is_word, logical_line, words};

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

/// The ways in which a file's `#if`s can go.
pub struct Configurations {
    /// The file with every branch and every macro, but without its directives and what `#if 0` leaves out.
    pub written: Masked,
    /// The branches of each `#if`.
    conditionals: Vec<Vec<Range<usize>>>,
    /// The uses of macros that only decorate a declaration.
    decorations: Vec<Range<usize>>,
}

struct Branch {
    text: Range<usize>,
    is_dead: bool,
}

impl Configurations {
    pub fn of(masked: &Masked, macros: &Macros) -> Self {
        let (mut written, directives) = (masked.clone(), directives(&masked.code));
        directives.iter().for_each(|directive| written.hide(directive.range.clone()));
        let mut conditionals = Vec::new();
        for mut branches in branches_of(directives) {
            branches.extract_if(.., |branch| branch.is_dead).for_each(|dead| written.hide(dead.text));
            conditionals.push(branches.into_iter().map(|branch| branch.text).collect());
        }
        let names = macros.decorations();
        let uses = words(&written.code).filter(|(_, word)| names.contains(word));
        Self { decorations: uses.map(|(at, word)| at..at + word.len()).collect(), written, conditionals }
    }

    /// The file without decorations, and with one branch of each `#if`: the first that holds one of these offsets, or
    /// else the first of all.
    pub fn reaching(&self, wanted: &BTreeSet<usize>) -> Masked {
        let mut chosen = self.written.clone();
        self.decorations.iter().for_each(|word| chosen.hide(word.clone()));
        for branches in &self.conditionals {
            let kept =
                branches.iter().position(|branch| wanted.range(branch.clone()).next().is_some()).unwrap_or(0);
            let others = branches.iter().enumerate().filter(|&(index, _)| index != kept);
            others.for_each(|(_, other)| chosen.hide(other.clone()));
        }
        chosen
    }
}

fn branches_of(directives: Vec<Directive>) -> Vec<Vec<Branch>> {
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
    conditionals
}
