//! Which flow invokes which.

use std::collections::{BTreeSet, HashMap, VecDeque};

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Walker};

use crate::{Error, Model, Name, StepKind};

/// Of operators, with every call expanded.
const DEEPEST_EXPANSION: usize = 1000;

pub struct Calls<'a> {
    model: &'a Model,
    graph: DiGraphMap<&'a Name, ()>,
}

impl<'a> Calls<'a> {
    pub fn of(model: &'a Model) -> Self {
        Self::where_step(model, |kind, _| kind != StepKind::Fault)
    }

    /// Only through such steps.
    pub fn where_step(model: &'a Model, is_call: impl Fn(StepKind, &Name) -> bool) -> Self {
        let mut graph = DiGraphMap::new();
        for (name, flow) in &model.flows {
            graph.add_node(name);
            for (_, callee) in
                flow.steps().filter(|&(kind, step)| model.flows.contains_key(step) && is_call(kind, step))
            {
                graph.add_edge(name, callee, ());
            }
        }
        Self { model, graph }
    }

    /// The shortest in each group of flows that invoke each other. It ends with its first name.
    pub fn cycles(&self) -> Vec<Vec<Name>> {
        let groups = kosaraju_scc(&self.graph).into_iter();
        groups.filter_map(|group| self.cycle_in(&group.into_iter().collect())).collect()
    }

    fn cycle_in(&self, group: &BTreeSet<&'a Name>) -> Option<Vec<Name>> {
        let first = *group.first()?;
        let (mut callers, mut pending) = (HashMap::new(), VecDeque::from([first]));
        while !callers.contains_key(first) {
            let caller = pending.pop_front()?;
            for callee in self.graph.neighbors(caller).filter(|callee| group.contains(callee)) {
                callers.entry(callee).or_insert_with(|| {
                    pending.push_back(callee);
                    caller
                });
            }
        }
        let back =
            std::iter::successors(Some(callers[first]), |&name| (name != first).then(|| callers[name]));
        let mut cycle: Vec<Name> = std::iter::once(first).chain(back).cloned().collect();
        cycle.reverse();
        Some(cycle)
    }

    pub fn reached_from(&self, root: &str) -> Result<BTreeSet<&'a Name>, Error> {
        self.model.flow(root)?;
        let (root, _) = self.model.flows.get_key_value(root).expect("it was just found");
        Ok(Dfs::new(&self.graph, root).iter(&self.graph).collect())
    }

    /// The flows that a run of `root` can enter, each after those that it calls.
    pub fn callees_first(&self, root: &str) -> Result<Vec<&'a Name>, Error> {
        let reached = self.reached_from(root)?;
        if let Some(cycle) = self.cycles().into_iter().find(|cycle| reached.contains(&cycle[0])) {
            return Err(Error::Recursive(cycle));
        }
        let order: Vec<_> =
            kosaraju_scc(&self.graph).into_iter().flatten().filter(|name| reached.contains(name)).collect();
        let mut depths = HashMap::new();
        for &name in &order {
            let below = self.graph.neighbors(name).map(|callee| depths[callee]).max().unwrap_or(0);
            depths.insert(name, below + self.model.flows[name].depth());
            if depths[name] > DEEPEST_EXPANSION {
                return Err(Error::TooLarge(format!(
                    "with its calls, `{name}` is nested more than {DEEPEST_EXPANSION} deep"
                )));
            }
        }
        Ok(order)
    }
}
