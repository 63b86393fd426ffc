//! Looks up what a reader found of a call's variables.

use loopmon_core::model::Number;
use loopmon_runtimes::{Kind, Variable};

use crate::harness::{Running, Sighting};

/// Of the innermost call of that function.
pub fn variables_of<'a>(seen: &'a Sighting, function: &str) -> &'a [Variable] {
    &seen.sample.variables[seen.depth_of(function).unwrap()].1
}

/// `path` is a variable's name, and then those of its fields, with dots between.
pub fn kind_at(variables: &[Variable], path: &str) -> Option<Kind> {
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    let value = &variables.iter().find(|variable| variable.name == name)?.value;
    rest.map_or_else(|| Some(value.kind.clone()), |rest| kind_at(&value.fields, rest))
}

/// The name, position and length of each.
pub fn cursors(variables: &[Variable]) -> Vec<(&str, u64, Option<u64>)> {
    let mut cursors: Vec<_> = (variables.iter())
        .filter_map(|variable| match variable.value.kind {
            Kind::Cursor { position, length } => Some((variable.name.as_str(), position, length)),
            _ => None,
        })
        .collect();
    cursors.sort_unstable();
    cursors
}

pub fn text_of(running: &Running, seen: &Sighting, variables: &[Variable], name: &str) -> Option<String> {
    running.reader.text(&variables.iter().find(|variable| variable.name == name)?.value, &seen.sample.memory)
}

pub fn integer(value: i128) -> Option<Kind> {
    Some(Kind::Number(Number::Integer(value)))
}

pub fn functions(seen: &Sighting) -> Vec<&str> {
    seen.places.iter().filter_map(|(frame, _)| frame.function.as_deref()).collect()
}
