//! Decides an ASCTL formula by fixed points, and finds the run that shows why it fails.

use std::collections::HashMap;
use std::rc::Rc;

use super::Finding;
use super::formula::{Formula, Until};
use crate::Error;
use crate::graph::{Edge, Graph, State, Step, observed, shortest_path, written};
use crate::semantics::Label;

/// A state with no edge is the end of a run.
struct Checker {
    edges: Vec<Rc<[Edge]>>,
    sources: Vec<Vec<State>>,
    /// Where each part of the formula holds.
    truths: HashMap<*const Formula, Rc<[bool]>>,
}

/// One `Until`, with its parts decided.
struct Path<'f> {
    until: &'f Until,
    before: Rc<[bool]>,
    after: Rc<[bool]>,
}

#[derive(Default)]
struct Run {
    steps: Vec<Label>,
    repeating: Option<Vec<Label>>,
}

pub fn check(graph: &mut Graph, formula: &Formula) -> Result<Finding, Error> {
    let edges = graph.all_edges()?;
    let mut sources = vec![Vec::new(); edges.len()];
    for (state, out) in edges.iter().enumerate() {
        out.iter().for_each(|&(_, next)| sources[next].push(state));
    }
    let mut checker = Checker { edges, sources, truths: HashMap::new() };
    if checker.truth(formula)[Graph::START] {
        return Ok(Finding::holds());
    }
    Ok(match checker.show(formula, Graph::START)? {
        Some(Run { steps, repeating }) => {
            let (mut steps, mut repeating) = (written(&steps), repeating.map(|cycle| written(&cycle)));
            // So that the cycle starts where a reader would start it.
            while let Some(cycle) =
                repeating.as_mut().filter(|cycle| !cycle.is_empty() && cycle.last() == steps.last())
            {
                cycle.rotate_right(1);
                steps.pop();
            }
            Finding { repeating, ..Finding::fails("this run breaks it", Some(steps)) }
        }
        None => Finding::fails("no run does that", None),
    })
}

impl Path<'_> {
    /// An unobservable step counts only where the formula names it.
    fn name<'l>(&self, label: &'l Label) -> Option<&'l crate::Name> {
        let is_named = |name: &&crate::Name| {
            self.until.way.names.contains(*name) || self.until.end.names.contains(*name)
        };
        observed(label).or_else(|| label.as_ref().map(|(_, name)| name).filter(is_named))
    }

    fn goes_on(&self, (label, _): &Edge) -> bool {
        self.name(label).is_none_or(|name| self.until.way.has(name))
    }

    fn ends(&self, (label, next): &Edge) -> bool {
        self.name(label).is_some_and(|name| self.until.end.has(name)) && self.after[*next]
    }

    /// Given what is known of the next states.
    fn holds(&self, state: State, edges: &[Edge], truth: &[bool]) -> bool {
        let mut fits = edges.iter().map(|edge| self.ends(edge) || self.goes_on(edge) && truth[edge.1]);
        self.before[state]
            && match edges {
                [] => self.until.is_weak,
                _ if self.until.on_every_path => fits.all(|fits| fits),
                _ => fits.any(|fits| fits),
            }
    }
}

impl Checker {
    fn path<'f>(&mut self, until: &'f Until) -> Path<'f> {
        Path { until, before: self.truth(&until.before), after: self.truth(&until.after) }
    }

    fn truth(&mut self, formula: &Formula) -> Rc<[bool]> {
        if let Some(known) = self.truths.get(&std::ptr::from_ref(formula)) {
            return known.clone();
        }
        let states = 0..self.edges.len();
        let truth: Rc<[bool]> = match formula {
            Formula::Not(inner) => self.truth(inner).iter().map(|holds| !holds).collect(),
            Formula::And(parts) => {
                let parts: Vec<_> = parts.iter().map(|part| self.truth(part)).collect();
                states.map(|state| parts.iter().all(|part| part[state])).collect()
            }
            // The least fixed point, or for the weak form the greatest.
            Formula::Until(until) => {
                let (path, mut truth, mut pending) =
                    (self.path(until), vec![until.is_weak; states.len()], Vec::from_iter(states));
                while let Some(state) = pending.pop() {
                    if truth[state] == until.is_weak
                        && path.holds(state, &self.edges[state], &truth) != until.is_weak
                    {
                        truth[state] = !until.is_weak;
                        pending.extend(&self.sources[state]);
                    }
                }
                truth.into()
            }
        };
        self.truths.insert(formula, truth.clone());
        truth
    }

    /// A run from the state that shows why the formula has the value that it has, if one run can.
    fn show(&mut self, formula: &Formula, state: State) -> Result<Option<Run>, Error> {
        let truth = self.truth(formula);
        match formula {
            Formula::Not(inner) => self.show(inner, state),
            Formula::And(parts) => {
                for part in parts {
                    if self.truth(part)[state] == truth[state]
                        && let Some(run) = self.show(part, state)?
                    {
                        return Ok(Some(run));
                    }
                }
                Ok(None)
            }
            Formula::Until(until) if until.on_every_path == truth[state] => Ok(None),
            Formula::Until(until) => self.show_path(until, state, &truth).map(Some),
        }
    }

    /// A witness of an `E` that holds, or a counter-example to an `A` that fails.
    fn show_path(&mut self, until: &Until, start: State, truth: &[bool]) -> Result<Run, Error> {
        let (path, is_witness, edges) = (self.path(until), truth[start], self.edges.clone());
        let stays = |edge: &&Edge| path.goes_on(edge) && !path.ends(edge) && truth[edge.1] == is_witness;
        let decides =
            |edge: &&Edge| if is_witness { path.ends(edge) } else { !path.ends(edge) && !path.goes_on(edge) };
        let found = shortest_path(start, |&state| {
            let is_goal = edges[state].is_empty()
                || !path.before[state]
                || edges[state].iter().any(|edge| decides(&edge));
            Ok(if is_goal {
                Step::Goal
            } else {
                Step::Onward(edges[state].iter().filter(stays).cloned().collect())
            })
        })?;
        let Some((mut steps, last)) = found else {
            let (mut steps, mut visited, mut state) = (Vec::new(), HashMap::new(), start);
            while *visited.entry(state).or_insert(steps.len()) == steps.len() {
                let (label, next) =
                    edges[state].iter().find(stays).expect("with no end in reach, it goes on");
                steps.push(label.clone());
                state = *next;
            }
            return Ok(Run { repeating: Some(steps.split_off(visited[&state])), steps });
        };
        let sequel = match edges[last].iter().find(decides) {
            _ if !path.before[last] => self.show(&until.before, last)?,
            Some((label, next)) => {
                steps.push(label.clone());
                if is_witness { self.show(&until.after, *next)? } else { None }
            }
            None => None,
        };
        let sequel = sequel.unwrap_or_default();
        Ok(Run { steps: [steps, sequel.steps].concat(), ..sequel })
    }
}
