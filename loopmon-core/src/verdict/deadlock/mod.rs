//! Finds the waits that can never end.
//!
//! Every wait is taken to be hopeless until a way to end it is found. Hope spreads from whoever can run to
//! whoever waits for them, and those that it never reaches are stuck.

mod explain;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use explain::explain;

use crate::model::{Pid, WaitGraph, WaitKind, Waiter, WaiterId, Waker};

/// A longer chain of waits is given up on.
const MOST_ROUNDS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Hope {
    None,
    /// Only a signal can wake it. It is idle, and holds no lock that others want.
    Signal,
    Live,
}

#[derive(Debug, Default)]
pub struct Stuck {
    /// Every worker that can never wake, with the idle ones that only lack work.
    pub all: BTreeSet<WaiterId>,
    /// Those that only a signal can wake. The finding holds only while they stay asleep too.
    pub idle: BTreeSet<WaiterId>,
    /// Those that are to be shown as deadlocked: the causes first, and of those the ones that want a lock.
    pub deadlocked: Vec<WaiterId>,
    pub causes: BTreeSet<WaiterId>,
    /// Between the stuck alone.
    edges: Edges,
}

type Edges = BTreeMap<Waker, Vec<Waker>>;

pub fn solve(graph: &WaitGraph) -> Stuck {
    let hopes = hopes(graph).unwrap_or_default();
    let [all, idle]: [BTreeSet<_>; 2] = [Hope::None, Hope::Signal]
        .map(|wanted| hopes.iter().filter(|&(_, &hope)| hope == wanted).map(|(&id, _)| id).collect());
    let mut edges = Edges::new();
    for id in &all {
        edges.insert(Waker::Worker(*id), graph.waiters[id].wakers.clone());
        if !graph.waiters[id].is_housekeeping {
            edges.entry(Waker::Process(id.0)).or_default().push(Waker::Worker(*id));
        }
    }
    let (shown, mut causes) = (shown(graph, &all), causes(&edges));
    causes.retain(|id| shown.contains(id));
    let mut deadlocked: Vec<_> = shown.into_iter().collect();
    deadlocked.sort_by_key(|id| (!causes.contains(id), graph.waiters[id].kind));
    Stuck { all, idle, deadlocked, causes, edges }
}

impl Stuck {
    /// The worker and all on whom its wait depends, the nearest first.
    pub fn grounds_of(&self, id: WaiterId) -> impl Iterator<Item = WaiterId> {
        reach(&self.edges, Waker::Worker(id)).into_iter().filter_map(worker)
    }
}

fn hopes(graph: &WaitGraph) -> Option<BTreeMap<WaiterId, Hope>> {
    let mut hopes: BTreeMap<WaiterId, Hope> = graph.waiters.keys().map(|&id| (id, Hope::None)).collect();
    for _ in 0..MOST_ROUNDS {
        let mut processes = BTreeMap::<Pid, Hope>::new();
        for (id, _) in graph.waiters.iter().filter(|(_, waiter)| !waiter.is_housekeeping) {
            let best = processes.entry(id.0).or_insert(Hope::None);
            *best = hopes[id].max(*best);
        }
        let through = |waiter: &Waiter, waker: &Waker| match waker {
            Waker::Worker(id) => hopes.get(id).copied().unwrap_or(Hope::Live),
            Waker::Process(pid) => match (processes.get(pid).copied().unwrap_or(Hope::Live), waiter.kind) {
                (Hope::None, WaitKind::Condition) if graph.handles_signals.contains(pid) => Hope::Signal,
                (Hope::Signal, WaitKind::Lock) => Hope::None,
                (hope, _) => hope,
            },
        };
        let hope = |waiter: &Waiter| match waiter.kind {
            WaitKind::Open => Hope::Live,
            WaitKind::Signal => Hope::Signal,
            _ => waiter.wakers.iter().map(|waker| through(waiter, waker)).max().unwrap_or(Hope::None),
        };
        let next: BTreeMap<_, _> = graph.waiters.iter().map(|(&id, waiter)| (id, hope(waiter))).collect();
        if std::mem::replace(&mut hopes, next) == hopes {
            return Some(hopes);
        }
    }
    None
}

/// Where a lock explains a process's hang, its idle threads are no part of it, unless one holds what is wanted.
fn shown(graph: &WaitGraph, stuck: &BTreeSet<WaiterId>) -> BTreeSet<WaiterId> {
    let programs = || stuck.iter().map(|id| (*id, &graph.waiters[id])).filter(|(_, of)| !of.is_housekeeping);
    let locked: BTreeSet<Pid> =
        programs().filter(|(_, waiter)| waiter.kind == WaitKind::Lock).map(|(id, _)| id.0).collect();
    let telling =
        programs().filter(|(id, waiter)| waiter.kind != WaitKind::Condition || !locked.contains(&id.0));
    let (mut pending, mut shown): (Vec<_>, _) = (telling.map(|(id, _)| id).collect(), BTreeSet::new());
    while let Some(id) = pending.pop() {
        if shown.insert(id) {
            pending.extend(graph.waiters[&id].wakers.iter().copied().filter_map(worker));
        }
    }
    shown
}

/// The workers that are waited for by all whom they wait for.
fn causes(edges: &Edges) -> BTreeSet<WaiterId> {
    let mut backward = Edges::new();
    for (&from, to) in edges {
        to.iter().for_each(|&to| backward.entry(to).or_default().push(from));
    }
    let (mut causes, mut settled) = (BTreeSet::new(), BTreeSet::new());
    for &start in edges.keys() {
        if settled.contains(&start) {
            continue;
        }
        let (ahead, behind) = (reach(edges, start), BTreeSet::from_iter(reach(&backward, start)));
        if ahead.iter().all(|other| behind.contains(other)) {
            causes.extend(ahead.into_iter().filter_map(worker));
        }
        settled.extend(behind);
    }
    causes
}

/// Breadth first, from `start` itself.
fn reach(edges: &Edges, start: Waker) -> Vec<Waker> {
    let (mut found, mut seen, mut next) = (vec![start], BTreeSet::from([start]), 0);
    while let Some(from) = found.get(next) {
        found.extend(edges.get(from).into_iter().flatten().filter(|&&to| seen.insert(to)));
        next += 1;
    }
    found
}

fn worker(waker: Waker) -> Option<WaiterId> {
    if let Waker::Worker(id) = waker { Some(id) } else { None }
}
