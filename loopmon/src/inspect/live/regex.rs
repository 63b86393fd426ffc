//! Notices a thread that stays within one match of a regular expression.

use super::Sample;
use crate::model::{HoldingCall, Regex};

/// How the functions or the files of the engines that backtrack begin, where their frames can be named.
const ENGINES: [&str; 8] = [
    "java.util.regex.",
    "org.joni.",
    "System.Text.RegularExpressions.",
    "std::__detail::_Executor",
    "libpcre",
    "pcre2_",
    "libonig",
    "fancy_regex::vm",
];

fn is_engines(name: &str) -> bool {
    ENGINES.iter().any(|start| name.starts_with(start))
}

pub fn throughout(samples: &[Sample], holder: Option<&HoldingCall>) -> Option<Regex> {
    let matches: Vec<_> = samples.iter().filter_map(|sample| sample.regex.as_ref()).collect();
    if holder.is_none_or(|holder| holder.is_still) && 2 * matches.len() > samples.len() {
        let is_one = matches.iter().all(|found| found.subject_length == matches[0].subject_length);
        return is_one.then(|| Regex { subject_length: matches[0].subject_length });
    }
    let is_inside = match holder {
        Some(holder) => holder.place.function.iter().chain(&holder.place.module).any(|name| is_engines(name)),
        // Its recursion is deeper than a sample reaches.
        None => {
            !samples.is_empty()
                && samples
                    .iter()
                    .all(|sample| sample.calls.first().is_some_and(|(_, code)| is_engines(&code.function)))
        }
    };
    is_inside.then(Regex::default)
}
