//! Says who waits for what, and who holds it.

use std::collections::BTreeMap;

use super::Stuck;
use crate::model::{Chain, ChainEnd, Deadlock, Link, Party, Stamp, WaitGraph, WaitKind, WaiterId, Waker};

const MOST_PARTIES: usize = 8;
const MOST_NAMED_WAKERS: usize = 3;

/// `parties` describes the first of the deadlocked, with `waits_for` yet to be filled in. `None` unless it has `id`.
pub fn explain(
    id: WaiterId,
    (graph, stuck): (&WaitGraph, &Stuck),
    parties: &BTreeMap<WaiterId, Party>,
    stamps: &BTreeMap<WaiterId, Stamp>,
) -> Option<Deadlock> {
    parties.get(&id)?;
    let story = Story { graph, stuck, parties };
    let grounds: Vec<WaiterId> = stuck.grounds_of(id).collect();
    let party = |id: &WaiterId| Some(Party { waits_for: story.waits_for(*id), ..parties.get(id)?.clone() });
    Some(Deadlock {
        parties: grounds.iter().filter_map(party).take(MOST_PARTIES).collect(),
        chain: story.chain(id),
        is_cause: stuck.causes.contains(&id),
        stamps: grounds.iter().filter_map(|id| Some((*id, *stamps.get(id)?))).collect(),
    })
}

struct Story<'a> {
    graph: &'a WaitGraph,
    stuck: &'a Stuck,
    parties: &'a BTreeMap<WaiterId, Party>,
}

impl Story<'_> {
    fn waits_for(&self, id: WaiterId) -> String {
        let waiter = &self.graph.waiters[&id];
        let title = |waker: &Waker| match *waker {
            Waker::Worker(other) if other == id => Some("it itself".into()),
            Waker::Worker(other) => Some(self.parties.get(&other)?.title(id.0)),
            Waker::Process(pid) if pid == id.0 => Some("its own process".into()),
            Waker::Process(pid) => {
                let party = self.parties.values().find(|party| party.pid == pid)?;
                Some(format!("pid {pid} ({})", party.command))
            }
        };
        let titles: Vec<String> = waiter.wakers.iter().filter_map(title).take(MOST_NAMED_WAKERS).collect();
        let (object, who) = (&waiter.object, titles.join(" or "));
        let is_anyones = titles.is_empty() || waiter.wakers == [Waker::Process(id.0)];
        match waiter.kind {
            WaitKind::Lock if is_anyones => format!("{object}, and nothing that could release it can run"),
            _ if is_anyones => format!("{object}, and nothing that could wake it can run"),
            WaitKind::Lock => format!("{object}, which {who} holds"),
            _ => format!("{object}, which depends on {who}"),
        }
    }

    /// The most telling of those that it waits for, and whether another could be meant.
    fn next(&self, id: WaiterId) -> Option<(WaiterId, bool)> {
        let wakers = &self.graph.waiters[&id].wakers;
        let is_waker = |other: &&WaiterId| {
            wakers.contains(&Waker::Worker(**other))
                || **other != id && wakers.contains(&Waker::Process(other.0))
        };
        let described = self.stuck.deadlocked.iter().filter(|other| self.parties.contains_key(other));
        let mut candidates = described.filter(is_waker);
        Some((*candidates.next()?, candidates.next().is_some() || wakers.contains(&Waker::Process(id.0))))
    }

    fn chain(&self, first: WaiterId) -> Chain {
        let link = |id: WaiterId, through, is_guess| {
            let Party { pid, tid, command, .. } = &self.parties[&id];
            Link { pid: *pid, tid: *tid, command: command.clone(), through, is_guess }
        };
        let (mut path, mut links) = (vec![first], vec![link(first, None, false)]);
        let (mut summary, mut end) = (self.parties[&first].title(first.0), ChainEnd::Waiting);
        while let Some(&last) = path.last().filter(|_| end != ChainEnd::Cycle) {
            let (object, which) =
                (&self.graph.waiters[&last].object, if path.len() > 1 { ", which" } else { "" });
            let Some((next, is_guess)) = self.next(last).filter(|_| path.len() <= MOST_PARTIES) else {
                summary += &format!("{which} waits for {object}");
                break;
            };
            let verb = if is_guess { "may be waiting" } else { "waits" };
            let whom = if next == last { "itself".into() } else { self.parties[&next].title(first.0) };
            summary += &format!("{which} {verb} on {whom}");
            links.push(link(next, Some(object.clone()), is_guess));
            if path.contains(&next) {
                end = ChainEnd::Cycle;
            }
            path.push(next);
        }
        Chain { summary, links, end }
    }
}
