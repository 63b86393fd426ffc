//! Finds the workers that wait for good. No sleeping thread is woken or interrupted for this.
//!
//! The waits are read twice. A worker counts only if it has not run from before the second reading until after it,
//! so that reading is of one moment, however long it takes.

mod census;
mod descriptors;
mod futex;
mod reading;
mod stamps;
mod survey;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use loopmon_symbols::Symbols;
pub use reading::seems_go;
pub use stamps::still_waits;
pub use survey::Sleepers;

use self::reading::{Reading, Subject};
use super::{Goroutine, thread_stack};
use crate::model::{Deadlock, Party, Pid, Stamp, Tid, WaitKind, Waiter, WaiterId, Worker};
use crate::verdict::deadlock::{Stuck, explain, solve};

const BETWEEN_READINGS: Duration = Duration::from_millis(250);
const MOST_DESCRIBED: usize = 48;
const MOST_HELD_UP: usize = 8;

#[derive(Default)]
pub struct Findings {
    /// The causes first.
    pub deadlocks: Vec<(WaiterId, Deadlock)>,
    /// The threads that have waited throughout for a lock or for something owed, though not without hope.
    pub held_up: Vec<(Tid, String)>,
}

/// Reads these processes, and whichever their waits lead to. With `lists_held_up`, it also finds those.
pub fn find(pids: &[Pid], symbols: &Symbols, lists_held_up: bool, deadline: Instant) -> Findings {
    let mut subjects = HashMap::new();
    let first = Reading::take(pids, &mut subjects, symbols, false, deadline);
    let Stuck { all: mut candidates, idle, .. } = solve(&first.graph);
    let is_held_up = |(_, waiter): &(&WaiterId, &Waiter)| lists_held_up && waiter.kind < WaitKind::Condition;
    let mut held_up: Vec<_> = first.graph.waiters.iter().filter(is_held_up).collect();
    held_up.sort_by_key(|(id, waiter)| (waiter.kind, !pids.contains(&id.0)));
    held_up.truncate(MOST_HELD_UP);
    let has_stuck = !candidates.is_empty();
    candidates.extend(idle.into_iter().filter(|_| has_stuck));
    candidates.extend(held_up.iter().map(|(id, _)| **id));
    let stamp = |reading: &Reading, subjects: &HashMap<Pid, Subject>, id: &WaiterId| {
        stamps::of(&subjects[&id.0].process, id.1, reading.restless.contains(id))
    };
    let mut stamps: BTreeMap<WaiterId, Stamp> =
        candidates.iter().filter_map(|id| Some((*id, stamp(&first, &subjects, id)?))).collect();
    if stamps.is_empty() {
        return Findings::default();
    }

    let pause = if has_stuck { BETWEEN_READINGS } else { BETWEEN_READINGS / 4 };
    std::thread::sleep(pause.min(deadline.saturating_duration_since(Instant::now()) / 2));
    let mut second = Reading::take(pids, &mut subjects, symbols, has_stuck, deadline);
    stamps.retain(|id, then| {
        let is_same_object =
            second.graph.waiters.get(id).is_some_and(|now| now.object == first.graph.waiters[id].object);
        is_same_object && stamp(&second, &subjects, id).is_some_and(|now| then.is_same_wait(now))
    });
    for (_, waiter) in second.graph.waiters.iter_mut().filter(|(id, _)| !stamps.contains_key(id)) {
        if waiter.kind < WaitKind::Signal {
            *waiter = Waiter { is_housekeeping: waiter.is_housekeeping, ..Waiter::open() };
        }
    }
    let stuck = solve(&second.graph);
    let parties = describe(&stuck, &stamps, &subjects, symbols, deadline);
    let deadlock = |id: &WaiterId| Some((*id, explain(*id, (&second.graph, &stuck), &parties, &stamps)?));
    let lasting = held_up.into_iter().filter(|(id, _)| stamps.contains_key(id) && !stuck.all.contains(id));
    let of_thread = |(id, waiter): (&WaiterId, &Waiter)| match id.1 {
        Worker::Thread(tid) => Some((tid, waiter.object.clone())),
        Worker::Goroutine(_) => None,
    };
    Findings {
        deadlocks: stuck.deadlocked.iter().filter_map(deadlock).collect(),
        held_up: lasting.filter_map(of_thread).collect(),
    }
}

/// A stack is worth having only if the verdict still comes in time.
fn describe(
    stuck: &Stuck,
    stamps: &BTreeMap<WaiterId, Stamp>,
    subjects: &HashMap<Pid, Subject>,
    symbols: &Symbols,
    deadline: Instant,
) -> BTreeMap<WaiterId, Party> {
    let party = |&id: &WaiterId| {
        let (subject, pid) = (&subjects[&id.0], id.0);
        let (process, modules) = (&subject.process, subject.modules().filter(|_| Instant::now() < deadline));
        let (tid, goroutine, name, stack) = match (id.1, stamps[&id]) {
            (Worker::Goroutine(g), Stamp::Parked { id, .. }) => {
                let stack = modules.and_then(|modules| {
                    Some(Goroutine::parked_stack(process, g, modules, symbols)?.named(modules, symbols))
                });
                (pid.main_thread(), Some(id), format!("goroutine {id}"), stack)
            }
            (Worker::Goroutine(_), _) => return None,
            (Worker::Thread(tid), _) => {
                let thread = process.thread(tid);
                let read = modules
                    .map(|modules| thread_stack(thread, modules, subject.language(symbols), symbols, false));
                let name = read.as_ref().and_then(|read| read.thread_name.clone());
                (tid, None, name.or_else(|| thread.name().ok())?, read.map(|read| read.stack))
            }
        };
        let (command, stack) = (process.name().ok()?, stack.unwrap_or_default());
        Some((id, Party { pid, tid, goroutine, command, name, waits_for: String::new(), stack }))
    };
    stuck.deadlocked.iter().take(MOST_DESCRIBED).filter_map(party).collect()
}
