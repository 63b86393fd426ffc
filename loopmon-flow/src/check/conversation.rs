//! Conversation properties: which steps happen together in a complete run, in whatever order.

use std::collections::BTreeSet;

use super::Finding;
use crate::graph::{Graph, Step, shortest_path, written};
use crate::{Error, Name};

/// Chen's five forms, in his order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantifier {
    /// Some run has all of them.
    May,
    /// Every run has all of them.
    Must,
    /// No run has all of them.
    Apart,
    /// No run has any of them.
    Never,
    /// Some run has none of them.
    Avoids,
}

impl Quantifier {
    pub fn named(word: &str) -> Option<Self> {
        let all = [
            ("may", Self::May),
            ("must", Self::Must),
            ("apart", Self::Apart),
            ("never", Self::Never),
            ("avoids", Self::Avoids),
        ];
        all.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, quantifier)| quantifier)
    }
}

pub fn check(graph: &mut Graph, quantifier: Quantifier, names: &BTreeSet<Name>) -> Result<Finding, Error> {
    let is_sought = |seen: &BTreeSet<Name>| match quantifier {
        Quantifier::May | Quantifier::Apart => seen == names,
        Quantifier::Must => seen != names,
        Quantifier::Never => !seen.is_empty(),
        Quantifier::Avoids => seen.is_empty(),
    };
    let run = shortest_path((Graph::START, BTreeSet::new()), |(state, seen)| {
        if graph.is_end(*state) && is_sought(seen) {
            return Ok(Step::Goal);
        }
        let edges = graph.edges(*state)?;
        let moves = edges.iter().map(|(label, next)| {
            let named = label.iter().map(|(_, name)| name).filter(|name| names.contains(*name));
            (label.clone(), (*next, seen.iter().chain(named).cloned().collect()))
        });
        Ok(Step::Onward(moves.collect()))
    })?;
    Ok(match (quantifier, run.map(|(labels, _)| written(&labels))) {
        (Quantifier::May, None) => Finding::fails("no run has them all", None),
        (Quantifier::Avoids, None) => Finding::fails("every run has one of them", None),
        (Quantifier::May | Quantifier::Avoids, _) | (_, None) => Finding::holds(),
        (_, run) => Finding::fails("this run breaks it", run),
    })
}
