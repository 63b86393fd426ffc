//! Alodib's diagnoser: what the observable events so far say of the hidden faults.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::graph::{Graph, State, fault, observed};
use crate::semantics::CallsSeen;
use crate::{Error, Model, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Diagnosis {
    Normal,
    Possible,
    Failed,
    /// No run shows these events.
    Unexpected,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Answer {
    pub diagnosis: Diagnosis,
    /// Those that may have happened.
    pub faults: Vec<String>,
    /// Those of them that certainly did.
    pub certain: Vec<String>,
    /// The run may end here.
    pub may_end: bool,
}

/// What holds of the runs that lead to one state.
#[derive(Clone, Default, PartialEq, Eq)]
struct Past {
    in_some: BTreeSet<Name>,
    in_all: BTreeSet<Name>,
    all_failed: bool,
}

type Belief = BTreeMap<State, Past>;

/// One run that is being followed: a belief for each way in which calls may be reported.
#[derive(Clone)]
pub struct Instance(Vec<Belief>);

pub struct Diagnoser<'a> {
    /// The first that explains the events is believed.
    graphs: Vec<Graph<'a>>,
    start: Instance,
}

impl<'a> Diagnoser<'a> {
    pub fn new(model: &'a Model, root: &str) -> Result<Self, Error> {
        let has_calls = model.flow(root)?.steps().any(|(_, name)| model.flows.contains_key(name));
        let ways = [CallsSeen::AtStart, CallsSeen::AtReturn, CallsSeen::Never]
            .into_iter()
            .take(if has_calls { 3 } else { 1 });
        let mut graphs = ways.map(|way| Graph::new(model, root, way)).collect::<Result<Vec<_>, _>>()?;
        let start =
            graphs.iter_mut().map(|graph| unobservable_reach(graph, vec![(Graph::START, Past::default())]));
        Ok(Self { start: Instance(start.collect::<Result<_, _>>()?), graphs })
    }

    pub fn start(&self) -> Instance {
        self.start.clone()
    }

    pub fn after(&mut self, instance: &Instance, event: &str) -> Result<Instance, Error> {
        let step = |(graph, belief): (&mut Graph, &Belief)| {
            let mut reached = Vec::new();
            for (&state, past) in belief {
                let edges = graph.edges(state)?;
                let matching =
                    edges.iter().filter(|(label, _)| observed(label).is_some_and(|name| **name == *event));
                reached.extend(matching.map(|&(_, next)| (next, past.clone())));
            }
            unobservable_reach(graph, reached)
        };
        self.graphs.iter_mut().zip(&instance.0).map(step).collect::<Result<_, _>>().map(Instance)
    }

    /// With `has_ended`, only complete runs count.
    pub fn answer(&self, instance: &Instance, has_ended: bool) -> Answer {
        let beliefs = || self.graphs.iter().zip(&instance.0);
        let past = beliefs().find_map(|(graph, belief)| {
            let states = belief.iter().filter(|&(&state, _)| !has_ended || graph.is_end(state));
            states.map(|(_, past)| past.clone()).reduce(|all, past| all.joined(&past))
        });
        let diagnosis = match &past {
            None => Diagnosis::Unexpected,
            Some(past) if past.all_failed => Diagnosis::Failed,
            Some(past) if past.in_some.is_empty() => Diagnosis::Normal,
            Some(_) => Diagnosis::Possible,
        };
        let Past { in_some, in_all, .. } = past.unwrap_or_default();
        let [faults, certain] = [in_some, in_all].map(|names| names.iter().map(Name::to_string).collect());
        let may_end = beliefs().any(|(graph, belief)| belief.keys().any(|&state| graph.is_end(state)));
        Answer { diagnosis, faults, certain, may_end }
    }

    /// The events that could come next.
    pub fn expected(&mut self, instance: &Instance) -> Result<BTreeSet<Name>, Error> {
        let mut events = BTreeSet::new();
        for (graph, belief) in self.graphs.iter_mut().zip(&instance.0) {
            for &state in belief.keys() {
                events.extend(graph.edges(state)?.iter().filter_map(|(label, _)| observed(label)).cloned());
            }
        }
        Ok(events)
    }
}

impl Past {
    fn joined(&self, other: &Self) -> Self {
        let all_failed = self.all_failed && other.all_failed;
        Self { in_some: &self.in_some | &other.in_some, in_all: &self.in_all & &other.in_all, all_failed }
    }

    fn with(&self, fault: Option<&Name>) -> Self {
        let mut past = self.clone();
        past.in_some.extend(fault.cloned());
        past.in_all.extend(fault.cloned());
        past.all_failed |= fault.is_some();
        past
    }
}

fn unobservable_reach(graph: &mut Graph, mut pending: Vec<(State, Past)>) -> Result<Belief, Error> {
    let mut belief = Belief::new();
    while let Some((state, past)) = pending.pop() {
        let past = belief.get(&state).map_or(past.clone(), |known| known.joined(&past));
        if belief.insert(state, past.clone()).as_ref() != Some(&past) {
            let edges = graph.edges(state)?;
            let unseen = edges.iter().filter(|(label, _)| observed(label).is_none());
            pending.extend(unseen.map(|(label, next)| (*next, past.with(fault(label)))));
        }
    }
    Ok(belief)
}
