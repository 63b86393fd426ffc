//! A formula of ASCTL, Chen's logic of action sets, and its text.

use std::collections::BTreeSet;

use crate::scanner::{Mistake, Scanner};
use crate::{Name, unknown};

const NOT: [&str; 2] = ["!", "¬"];
const AND: [&str; 3] = ["&&", "&", "∧"];
const OR: [&str; 3] = ["||", "|", "∨"];
const WORDS: [&str; 17] = [
    "true",
    "false",
    "E",
    "A",
    "EF",
    "AF",
    "EG",
    "AG",
    "EX",
    "AX",
    "may",
    "must",
    "apart",
    "never",
    "avoids",
    "replaces",
    "diagnosable",
];

/// The steps that are named, or else all the others.
#[derive(Clone, Debug)]
pub struct Steps {
    pub names: BTreeSet<Name>,
    pub is_complement: bool,
}

#[derive(Clone, Debug)]
pub enum Formula {
    Not(Box<Formula>),
    /// With no parts, it is true.
    And(Vec<Formula>),
    Until(Box<Until>),
}

/// `before` holds and `way` happens, until a step of `end` leads to a state of `after`.
#[derive(Clone, Debug)]
pub struct Until {
    pub on_every_path: bool,
    /// The end need never come.
    pub is_weak: bool,
    pub before: Formula,
    pub way: Steps,
    pub end: Steps,
    pub after: Formula,
}

impl Steps {
    const ANY: Self = Self { names: BTreeSet::new(), is_complement: true };
    const NONE: Self = Self { names: BTreeSet::new(), is_complement: false };

    pub fn has(&self, name: &Name) -> bool {
        self.names.contains(name) != self.is_complement
    }

    fn not(self) -> Self {
        Self { is_complement: !self.is_complement, ..self }
    }

    fn or(self, other: Self) -> Self {
        let is_complement = self.is_complement || other.is_complement;
        let named = self
            .names
            .union(&other.names)
            .filter(|name| (self.has(name) || other.has(name)) != is_complement);
        Self { names: named.cloned().collect(), is_complement }
    }

    /// With its braces. A comma means "or".
    fn parse(scanner: &mut Scanner, known: &BTreeSet<Name>) -> Result<Self, Mistake> {
        let close = if scanner.takes(&["("]) { ")" } else { scanner.expect("{").map(|()| "}")? };
        let (mut any, mut all) = (Self::NONE, Self::ANY);
        while !scanner.takes(&[close]) {
            all = all.not().or(scanner.nested(|scanner| Self::parse_factor(scanner, known))?.not()).not();
            if scanner.takes(&OR) || scanner.takes(&[","]) || scanner.sees(close) {
                any = any.or(std::mem::replace(&mut all, Self::ANY));
            } else if !scanner.takes(&AND) || scanner.sees(close) {
                return Err(scanner.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(any)
    }

    fn parse_factor(scanner: &mut Scanner, known: &BTreeSet<Name>) -> Result<Self, Mistake> {
        match scanner.next_word() {
            _ if scanner.takes(&NOT) => {
                Ok(scanner.nested(|scanner| Self::parse_factor(scanner, known))?.not())
            }
            _ if scanner.sees("{") || scanner.sees("(") => Self::parse(scanner, known),
            "true" => scanner.word().map(|_| Self::ANY),
            "false" => scanner.word().map(|_| Self::NONE),
            _ => Ok(Self { names: [name(scanner, known)?].into(), is_complement: false }),
        }
    }
}

fn name(scanner: &mut Scanner, known: &BTreeSet<Name>) -> Result<Name, Mistake> {
    let (offset, word) = (scanner.offset(), scanner.word()?);
    known.get(word).cloned().ok_or_else(|| Mistake { offset, message: unknown("step", word, known) })
}

/// `{a, b}`
pub fn names(scanner: &mut Scanner, known: &BTreeSet<Name>) -> Result<BTreeSet<Name>, Mistake> {
    scanner.expect("{")?;
    Ok(scanner.list("}", |scanner| name(scanner, known))?.into_iter().collect())
}

impl Formula {
    const TRUE: Self = Self::And(Vec::new());

    fn not(self) -> Self {
        Self::Not(self.into())
    }

    pub fn parse(scanner: &mut Scanner, known: &BTreeSet<Name>) -> Result<Self, Mistake> {
        let mut failing = Vec::new();
        while failing.is_empty() || scanner.takes(&OR) {
            let mut all = Vec::new();
            while all.is_empty() || scanner.takes(&AND) {
                all.push(Self::parse_factor(scanner, known)?);
            }
            failing.push(Self::And(all).not());
        }
        Ok(Self::And(failing).not())
    }

    fn parse_factor(scanner: &mut Scanner, known: &BTreeSet<Name>) -> Result<Self, Mistake> {
        scanner.nested(|scanner| {
            if scanner.takes(&NOT) {
                return Ok(Self::parse_factor(scanner, known)?.not());
            }
            if scanner.takes(&["("]) {
                return Self::parse(scanner, known).and_then(|inner| scanner.expect(")").map(|()| inner));
            }
            let (offset, no_formula) = (scanner.offset(), scanner.expected("a formula"));
            let word = scanner.word().map_err(|_| no_formula)?;
            let operator = word.to_uppercase();
            let on_every_path = operator.starts_with('A');
            let until = |is_weak, (before, way), (after, end)| {
                Ok(Self::Until(Until { on_every_path, is_weak, before, way, end, after }.into()))
            };
            match operator.as_str() {
                "TRUE" => Ok(Self::TRUE),
                "FALSE" => Ok(Self::TRUE.not()),
                "EF" | "AF" if !scanner.sees("{") => {
                    let (now, _) = Self::parse_side(scanner, known)?;
                    Ok(Self::And(vec![
                        now.clone().not(),
                        until(false, (Self::TRUE, Steps::ANY), (now, Steps::ANY))?.not(),
                    ])
                    .not())
                }
                "EF" | "AF" => until(false, (Self::TRUE, Steps::ANY), Self::parse_side(scanner, known)?),
                "EX" | "AX" => until(false, (Self::TRUE, Steps::NONE), Self::parse_side(scanner, known)?),
                "EG" | "AG" => until(true, Self::parse_side(scanner, known)?, (Self::TRUE, Steps::NONE)),
                "E" | "A" => {
                    let left = scanner.expect("[").and_then(|()| Self::parse_side(scanner, known))?;
                    let is_weak = scanner.takes(&["W"]);
                    if !is_weak && !scanner.takes(&["U"]) {
                        return Err(scanner.expected("`U` or `W`"));
                    }
                    let right = Self::parse_side(scanner, known)?;
                    scanner.expect("]").and_then(|()| until(is_weak, left, right))
                }
                _ => Err(Mistake { offset, message: unknown("operator", word, WORDS) }),
            }
        })
    }

    /// A formula and steps in braces, in either order. One of them may be left out.
    fn parse_side(scanner: &mut Scanner, known: &BTreeSet<Name>) -> Result<(Self, Steps), Mistake> {
        let steps =
            |scanner: &mut Scanner| scanner.sees("{").then(|| Steps::parse(scanner, known)).transpose();
        let first = steps(scanner)?;
        let has_formula = first.is_none()
            || !["", "U", "W"].contains(&scanner.next_word())
            || NOT.iter().chain(&["("]).any(|sign| scanner.sees(sign));
        let formula = if has_formula { Self::parse_factor(scanner, known)? } else { Self::TRUE };
        Ok((formula, if first.is_some() { first } else { steps(scanner)? }.unwrap_or(Steps::ANY)))
    }
}
