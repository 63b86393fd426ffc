//! A flow's states, found as they are needed, and searches through them.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::rc::Rc;

use crate::calls::Calls;
use crate::semantics::{CallsSeen, Label, Rest, Semantics};
use crate::{Error, Flow, Model, Name, StepKind};

const MOST_STATES: usize = 200_000;
/// The sizes of the states that moves lead to, added up. It bounds time and memory where states are wide.
const MOST_WORK: usize = 15_000_000;
/// Of one state. What a loop owes, or has sent, can pile up without end.
const LARGEST_STATE: usize = 3000;

pub type State = usize;
pub type Edge = (Label, State);
type Edges = Rc<[Edge]>;

pub struct Graph<'a> {
    root: Name,
    semantics: Semantics<'a>,
    states: Vec<(Rc<Rest<'a>>, Option<Edges>)>,
    numbers: HashMap<Rc<Rest<'a>>, State>,
    work: usize,
}

impl<'a> Graph<'a> {
    pub const START: State = 0;

    pub fn new(model: &'a Model, root: &str, calls_seen: CallsSeen) -> Result<Self, Error> {
        Self::expanding(model, root, calls_seen, |_| true)
    }

    /// The other calls are plain steps.
    pub fn expanding(
        model: &'a Model,
        root: &str,
        calls_seen: CallsSeen,
        expands: impl Fn(&str) -> bool + 'a,
    ) -> Result<Self, Error> {
        Calls::where_step(model, |kind, name| kind != StepKind::Fault && expands(name))
            .callees_first(root)?;
        let callee = Box::new(move |name: &str| model.flows.get(name).filter(|_| expands(name)));
        let start = Rc::new(Rest::start(model.flow(root)?));
        let (states, numbers) = (vec![(start.clone(), None)], HashMap::from([(start, Self::START)]));
        Ok(Self { root: root.into(), semantics: Semantics { callee, calls_seen }, states, numbers, work: 0 })
    }

    pub fn is_end(&self, state: State) -> bool {
        *self.states[state].0 == Rest::Done
    }

    pub fn edges(&mut self, state: State) -> Result<Rc<[Edge]>, Error> {
        if let Some(known) = &self.states[state].1 {
            return Ok(known.clone());
        }
        let mut edges = Vec::new();
        for step in self.semantics.next(&self.states[state].0) {
            let size = step.rest.size();
            self.work += size;
            if self.states.len() > MOST_STATES || self.work > MOST_WORK || size > LARGEST_STATE {
                return Err(self.too_large());
            }
            let next = *self.numbers.entry(step.rest.into()).or_insert_with_key(|rest| {
                self.states.push((rest.clone(), None));
                self.states.len() - 1
            });
            edges.push((step.label, next));
        }
        Ok(self.states[state].1.insert(edges.into()).clone())
    }

    /// By state.
    pub fn all_edges(&mut self) -> Result<Vec<Rc<[Edge]>>, Error> {
        let mut all = Vec::new();
        while all.len() < self.states.len() {
            all.push(self.edges(all.len())?);
        }
        Ok(all)
    }

    pub fn too_large(&self) -> Error {
        Error::TooLarge(format!(
            "`{}` has too many states: the limit is 200,000, or fewer if they are large; check its parts one by one",
            self.root
        ))
    }
}

/// The moves of the shortest path to a goal, and that goal.
pub fn shortest_path<N: Clone + Eq + Hash, M: Clone>(
    start: N,
    mut next: impl FnMut(&N) -> Result<Step<M, N>, Error>,
) -> Result<Option<(Vec<M>, N)>, Error> {
    let (mut ways, mut pending) = (HashMap::from([(start.clone(), None::<(M, N)>)]), VecDeque::from([start]));
    while let Some(node) = pending.pop_front() {
        let Step::Onward(moves) = next(&node)? else {
            let back = std::iter::successors(ways[&node].as_ref(), |(_, before)| ways[before].as_ref());
            let mut path: Vec<M> = back.map(|(step, _)| step.clone()).collect();
            path.reverse();
            return Ok(Some((path, node)));
        };
        for (step, after) in moves {
            if let Entry::Vacant(unseen) = ways.entry(after.clone()) {
                unseen.insert(Some((step, node.clone())));
                pending.push_back(after);
            }
        }
        if ways.len() > 5 * MOST_STATES {
            return Err(Error::TooLarge(
                "the search passed its limit of 1,000,000 combinations of states".into(),
            ));
        }
    }
    Ok(None)
}

pub enum Step<M, N> {
    Goal,
    Onward(Vec<(M, N)>),
}

/// The name, if others can see the step.
pub fn observed(label: &Label) -> Option<&Name> {
    label
        .as_ref()
        .filter(|(kind, _)| matches!(kind, StepKind::Observable | StepKind::Send))
        .map(|(_, name)| name)
}

pub fn fault(label: &Label) -> Option<&Name> {
    label.as_ref().filter(|(kind, _)| *kind == StepKind::Fault).map(|(_, name)| name)
}

/// As a flow file writes them.
pub fn written<'l>(labels: impl IntoIterator<Item = &'l Label>) -> Vec<String> {
    labels.into_iter().flatten().map(|(kind, name)| Flow::Step(*kind, name.clone()).to_string()).collect()
}
