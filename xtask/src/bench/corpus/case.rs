//! The cases and their labels, as `tests/corpus/tools/corpus.py` lists and builds them.

use std::process::Command;

use anyhow::Result;
use loopmon_tests::as_owner;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::shell;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// The cases to study while changing loopmon
    Development,
    /// The cases to run only when a change is finished
    HeldOut,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Side {
    /// Endless loops
    Hangs,
    /// Healthy programs at work
    Healthy,
    /// Threads or processes that wait for each other
    Deadlocks,
    /// Healthy programs that wait or contend
    Idle,
}

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    pub part: Part,
    pub language: String,
    pub kind: String,
    /// Every endless loop has one, and no other case.
    pub holder: Option<Holder>,
    /// Whether its waits are a deadlock. None for an endless loop or a healthy run.
    pub deadlocks: Option<bool>,
    /// It prints `ready` once its libraries are loaded.
    #[serde(default)]
    pub says_ready: bool,
    /// It is healthy, and waits for a thread, a handler or a file.
    #[serde(default)]
    pub may_poll: bool,
}

/// The function with the endless loop, as far as it is known.
#[derive(Deserialize)]
pub struct Holder {
    function: Option<String>,
    file: Option<String>,
    /// The function's first line and its last.
    lines: Option<(u64, u64)>,
    #[serde(rename = "loop")]
    loop_line: Option<u64>,
}

pub fn all() -> Result<Vec<Case>> {
    ask(&["list"])
}

fn ask<T: DeserializeOwned>(arguments: &[&str]) -> Result<T> {
    let tool = shell::workspace().join("tests/corpus/tools/corpus.py");
    let answer = shell::read(as_owner(Command::new("python3").arg("-B").arg(tool).args(arguments)))?;
    Ok(serde_json::from_str(&answer)?)
}

impl Case {
    pub fn side(&self) -> Side {
        match self.deadlocks {
            Some(true) => Side::Deadlocks,
            Some(false) => Side::Idle,
            None if self.holder.is_some() => Side::Hangs,
            None => Side::Healthy,
        }
    }

    /// Downloads and builds it if that is still to do, and returns the words that start it.
    pub fn prepare(&self) -> Result<Vec<String>> {
        ask(&["prepare", &self.name])
    }

    /// Where it hangs.
    pub fn place(&self) -> String {
        match &self.holder {
            Some(Holder { function: Some(function), file: Some(file), loop_line: Some(line), .. }) => {
                format!("{function} at {file}:{line}")
            }
            Some(Holder { function: Some(function), .. }) => function.clone(),
            _ => String::new(),
        }
    }
}

impl Holder {
    /// Whether a report's `loop` has this function's name or one of its lines. None without a label.
    pub fn is(&self, frame: &Value) -> Option<bool> {
        let function = self.function.as_deref()?;
        let has_name = frame["function"].as_str().and_then(bare_name).is_some_and(|name| name == function);
        let file = frame["file"].as_str().and_then(|path| path.rsplit('/').next());
        let has_line = self
            .lines
            .zip(frame["line"].as_u64())
            .is_some_and(|((first, last), line)| (first..=last).contains(&line));
        Some(has_name || (has_line && file == self.file.as_deref()))
    }
}

/// A function's name without its scope, its brackets, or what a compiler adds for a part or a copy of it.
fn bare_name(function: &str) -> Option<String> {
    let mut depth = 0_usize;
    let outside = function.chars().map(|letter| {
        depth += usize::from("<([{".contains(letter));
        let kept = if depth == 0 { letter } else { ' ' };
        depth = depth.saturating_sub(usize::from(">)]}".contains(letter)));
        kept
    });
    let is_added = |word: &str| {
        ["", "func", "const", "constprop", "isra", "part", "cold"]
            .contains(&word.trim_end_matches(|letter: char| letter.is_ascii_digit()))
    };
    let outside: String = outside.collect();
    let mut words = outside.rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.find(|word| !is_added(word)).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_holder_is_known_by_its_own_name_or_by_its_lines() {
        let label = json!({"function": "parse", "file": "lexer.js", "lines": [10, 20]});
        let holder: Holder = serde_json::from_value(label).unwrap();
        for name in
            ["Lexer#parse", "a/b.(*Lexer).parse.func1", "parse.isra.0", "Lexer<a::B>::parse(char) const"]
        {
            assert_eq!(holder.is(&json!({"function": name})), Some(true), "{name}");
        }
        for name in ["parse::skip", "parse_all", "run<parse>"] {
            assert_eq!(holder.is(&json!({"function": name})), Some(false), "{name}");
        }
        assert_eq!(holder.is(&json!({"file": "/a/lexer.js", "line": 20})), Some(true));
        assert_eq!(holder.is(&json!({"file": "/a/lexer.js", "line": 21})), Some(false));
        assert_eq!(holder.is(&json!({"file": "/a/other.js", "line": 15})), Some(false));
        assert_eq!(holder.is(&Value::Null), Some(false));
    }
}
