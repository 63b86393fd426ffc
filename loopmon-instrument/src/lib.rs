//! Finds the loops of C, C++ and Rust source, and puts loopmon's markers into them.
//!
//! Text is only ever inserted, and no line changes its number. It works on bytes, so any encoding that
//! extends ASCII is kept.

mod call;
mod condition;
mod countable;
mod errors;
mod existing;
mod loops;
mod macros;
mod markers;
mod mask;
mod operand;
mod outline;
mod preprocess;
mod reading;
mod repair;
mod scope;
mod syntax;
mod tables;

use std::collections::BTreeMap;
use std::path::Path;

pub use preprocess::local_includes;
use serde::Serialize;

use self::loops::Survey;
use self::macros::Macros;
use self::mask::Masked;
use self::reading::Reader;

/// Well past any code that people write, and well short of the stack's end.
const DEEPEST_NESTING: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cpp,
    Rust,
}

impl Language {
    /// A `.h` file is taken for C++, whose rules are the stricter.
    pub fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?;
        match extension.to_ascii_lowercase().as_str() {
            "c" if extension == "c" => Some(Self::C),
            "c" | "cc" | "cpp" | "cxx" | "c++" | "h" | "hh" | "hpp" | "hxx" | "h++" => Some(Self::Cpp),
            "rs" => Some(Self::Rust),
            _ => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("line {line}: it does not parse near `{near}`")]
    Syntax { line: usize, near: String },
    #[error("line {line}: it is nested more than {DEEPEST_NESTING} deep")]
    TooDeep { line: usize },
    #[error("it holds NUL bytes; save it as UTF-8")]
    Binary,
    #[error("its lines end in a bare carriage return; save it with LF or CRLF")]
    CarriageReturns,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Loop {
    pub line: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// `for`, `while`, `do` or `loop`.
    pub kind: &'static str,
    pub condition: String,
    /// Its iteration variables, marked or not.
    pub variables: Vec<String>,
    /// The number of its rounds is fixed when it starts.
    pub countable: bool,
    /// The comparisons that get a marker.
    pub markers: Vec<String>,
    /// Its function gets `LOOPMON_CALL`.
    pub timed: bool,
    /// What is left out, and why.
    pub skipped: Vec<String>,
}

/// A place where loops may have been missed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unparsed {
    pub line: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    pub reason: String,
}

#[derive(Default)]
pub struct Instrumented {
    pub source: Vec<u8>,
    pub loops: Vec<Loop>,
    pub unparsed: Vec<Unparsed>,
}

/// `headers` are the texts of the files that it includes, for their macros. Markers of an earlier pass are
/// made anew, so a second pass changes nothing.
pub fn instrument(source: &[u8], language: Language, headers: &[Vec<u8>]) -> Result<Instrumented, Error> {
    let source = remove(source, language)?;
    if !source.contains(&b'\n') && source.trim_ascii_end().contains(&b'\r') {
        return Err(Error::CarriageReturns);
    }
    let mut masked = Masked::new(&source, language);
    let by_hand = existing::hide_markers(&mut masked);
    let macros = Macros::of(&masked, headers, language);

    let (Survey { loops, mut insertions, .. }, unparsed) =
        Reader::new(&source, language, &macros, &by_hand).read(&masked)?;
    if language != Language::Rust
        && let Some(&first) = insertions.keys().next()
    {
        let (at, include) = markers::include(&source, &masked, first);
        insertions.entry(at).or_default().insert_str(0, &include);
    }
    Ok(Instrumented { source: insert(&source, &insertions), loops: loops.into_values().collect(), unparsed })
}

/// Takes out what [`instrument`] put in. Markers that were written by hand stay.
pub fn remove(source: &[u8], language: Language) -> Result<Vec<u8>, Error> {
    if source.contains(&0) {
        return Err(Error::Binary);
    }
    if !markers::may_be_in(source) {
        return Ok(source.into());
    }
    let (mut kept, mut from) = (Vec::new(), 0);
    for inserted in existing::inserted(source, &Masked::new(source, language).code) {
        kept.extend(&source[from..inserted.start.max(from)]);
        from = inserted.end;
    }
    kept.extend(&source[from..]);
    Ok(kept)
}

fn insert(source: &[u8], insertions: &BTreeMap<usize, String>) -> Vec<u8> {
    let (mut result, mut from) = (Vec::new(), 0);
    for (&at, text) in insertions {
        result.extend(&source[std::mem::replace(&mut from, at)..at]);
        result.extend(text.bytes());
    }
    result.extend(&source[from..]);
    result
}
