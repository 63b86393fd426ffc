//! One model of a composite service, for its time bounds, its properties and its hidden faults.
//!
//! It reads and writes text, and touches no file.

mod bounds;
mod calls;
mod check;
mod diagnose;
mod file;
mod flow;
#[cfg(feature = "formats")]
mod formats;
mod graph;
mod scanner;
mod semantics;

use std::collections::BTreeMap;
use std::time::Duration;

pub use bounds::{Bound, Bounds, Part, Source};
pub use check::{Finding, Outcome, check, check_replacement, diagnosability};
pub use diagnose::{Answer, Diagnoser, Diagnosis, Instance};
pub use flow::{Flow, Name, StepKind};
#[cfg(feature = "formats")]
pub use formats::{Imported, Notation, draw, export, import};

use self::check::Property;

#[derive(Debug, Default)]
pub struct Model {
    pub flows: BTreeMap<Name, Flow>,
    pub times: BTreeMap<Name, Duration>,
    /// The names that each provides.
    pub services: BTreeMap<Name, Vec<Name>>,
    properties: Vec<(String, Property)>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("line {line}, column {column}: {message}")]
    At { line: usize, column: usize, message: String },
    #[error("{0}")]
    Unknown(String),
    #[error("flows invoke each other, so a run has no end: {}", .0.join(" → "))]
    Recursive(Vec<Name>),
    #[error("{0}")]
    TooLarge(String),
}

impl Error {
    fn at(text: &str, offset: usize, message: impl ToString) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let column = 1 + before.chars().rev().take_while(|&letter| letter != '\n').count();
        Self::At { line: 1 + before.matches('\n').count(), column, message: message.to_string() }
    }
}

impl Model {
    pub fn flow(&self, name: &str) -> Result<&Flow, Error> {
        self.flows.get(name).ok_or_else(|| Error::Unknown(unknown("flow", name, self.flows.keys())))
    }
}

/// Says that there is no such thing, and suggests a near name.
pub fn unknown(kind: &str, name: &str, known: impl IntoIterator<Item: AsRef<str>>) -> String {
    let distance = |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.into_iter().min_by_key(|other| distance(other.as_ref()));
    match nearest.filter(|other| distance(other.as_ref()) <= name.len().div_ceil(3)) {
        Some(near) => format!("there is no {kind} `{name}`; did you mean `{}`?", near.as_ref()),
        None => format!("there is no {kind} `{name}`"),
    }
}
