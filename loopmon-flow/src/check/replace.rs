//! Whether one service can replace another: it provides no less, and asks nothing new of the others.

use std::collections::BTreeSet;

use super::Finding;
use crate::graph::{Graph, State, Step, observed, shortest_path, written};
use crate::semantics::{CallsSeen, Label};
use crate::{Error, Model, Name};

/// For each service of `old`. A file with no services is one, which provides its flows.
pub fn check_replacement(new: &Model, old: &Model) -> Vec<Finding> {
    let flows = |model: &Model| model.flows.keys().cloned().collect::<Vec<_>>();
    let whole = [("every flow".into(), flows(old))].into();
    let check = |(service, before): (&Name, &Vec<Name>)| {
        let after =
            if old.services.is_empty() { Some(flows(new)) } else { new.services.get(service).cloned() };
        Finding::of("replaces", service, check_service((new, &after.unwrap_or_default()), (old, before)))
    };
    if old.services.is_empty() { &whole } else { &old.services }.iter().map(check).collect()
}

pub fn check_flow(model: &Model, new: &str, old: &str) -> Result<Finding, Error> {
    let own: Vec<Name> = model.flows.keys().cloned().collect();
    refines(Outside::new(model, new, &own)?, Outside::new(model, old, &own)?)
}

fn check_service(
    (new, after): (&Model, &[Name]),
    (old, before): (&Model, &[Name]),
) -> Result<Finding, Error> {
    for name in before {
        if !after.contains(name) {
            return Ok(Finding::fails(format!("it no longer provides `{name}`"), None));
        }
        let finding = refines(Outside::new(new, name, after)?, Outside::new(old, name, before)?)?;
        if finding.counterexample.is_some() {
            return Ok(Finding { detail: format!("in `{name}`, {}", finding.detail), ..finding });
        }
    }
    Ok(Finding::holds())
}

/// A flow as other services see it: only its calls to them.
struct Outside<'a> {
    /// `None` for a name with no flow, which calls nothing.
    graph: Option<Graph<'a>>,
    own: &'a [Name],
}

impl<'a> Outside<'a> {
    fn new(model: &'a Model, flow: &str, own: &'a [Name]) -> Result<Self, Error> {
        let is_own = move |name: &str| {
            let provides = |names: &[Name]| names.iter().any(|provided| **provided == *name);
            provides(own) || !model.services.values().any(|names| provides(names))
        };
        let graph =
            model.flows.contains_key(flow).then(|| Graph::expanding(model, flow, CallsSeen::Never, is_own));
        Ok(Self { graph: graph.transpose()?, own })
    }

    fn is_end(&self, state: State) -> bool {
        self.graph.as_ref().is_none_or(|graph| graph.is_end(state))
    }

    fn edges(&mut self, state: State) -> Result<Vec<(Label, State)>, Error> {
        let edges = self.graph.as_mut().map(|graph| graph.edges(state)).transpose()?.unwrap_or_default();
        let seen = |label: &Label| {
            label.clone().filter(|_| observed(label).is_some_and(|name| !self.own.contains(name)))
        };
        Ok(edges.iter().map(|(label, next)| (seen(label), *next)).collect())
    }

    /// Where it can be after that step, and after any that are not seen.
    fn after(&mut self, states: &BTreeSet<State>, step: &Label) -> Result<BTreeSet<State>, Error> {
        let (mut reached, mut pending) = (BTreeSet::new(), Vec::new());
        for &state in states {
            match step {
                None => pending.push(state),
                _ => pending.extend(
                    self.edges(state)?.into_iter().filter(|(label, _)| label == step).map(|(_, next)| next),
                ),
            }
        }
        while let Some(state) = pending.pop() {
            if reached.insert(state) {
                pending.extend(
                    self.edges(state)?.into_iter().filter(|(label, _)| label.is_none()).map(|(_, next)| next),
                );
            }
        }
        Ok(reached)
    }
}

/// Every complete run of the new one is one that the old could have made.
fn refines(mut new: Outside, mut old: Outside) -> Result<Finding, Error> {
    const MOST_WORK: usize = 5_000_000;
    let (start, mut work) = (old.after(&[Graph::START].into(), &None)?, 0);
    let run = shortest_path((Graph::START, start), |(state, olds)| {
        if olds.is_empty() || new.is_end(*state) && !olds.iter().any(|&state| old.is_end(state)) {
            return Ok(Step::Goal);
        }
        let edges = new.edges(*state)?;
        work += edges.len() * olds.len();
        if let Some(graph) = old.graph.as_ref().filter(|_| work > MOST_WORK) {
            return Err(graph.too_large());
        }
        let moves =
            edges.into_iter().map(|(label, next)| Ok((label.clone(), (next, old.after(olds, &label)?))));
        moves.collect::<Result<_, _>>().map(Step::Onward)
    })?;
    Ok(run.map_or(Finding::holds(), |(labels, (_, olds))| {
        let why = if olds.is_empty() {
            "the old one never makes these calls"
        } else {
            "the old one never stops after only these calls"
        };
        Finding::fails(why, Some(written(&labels)))
    }))
}
