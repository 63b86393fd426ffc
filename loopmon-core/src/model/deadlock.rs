//! Threads that sleep until another does something, and those of them that can never wake.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Chain, Frame, Pid, Tid, Worker};

pub type WaiterId = (Pid, Worker);

/// What some processes' workers wait for, at one reading. Whoever is not in it may be running.
#[derive(Clone, Debug, Default)]
pub struct WaitGraph {
    pub waiters: BTreeMap<WaiterId, Waiter>,
    /// The processes whose programs have signal handlers of their own.
    pub handles_signals: BTreeSet<Pid>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Waiter {
    pub kind: WaitKind,
    /// As the object of "waits for": "the mutex at 0x4040".
    pub object: String,
    /// Any one of them can end the wait.
    pub wakers: Vec<Waker>,
    /// It is a runtime's own thread, which wakes none of the program's.
    pub is_housekeeping: bool,
}

/// Ordered by how well each explains a hang, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitKind {
    /// For a lock that someone holds.
    Lock,
    /// For something that is owed: a thread's end, a child's exit, or room in a pipe.
    Completion,
    /// For news or work, as an idle thread waits.
    Condition,
    /// It means to sleep until a signal comes.
    Signal,
    /// It runs, or time or anything outside can end its wait.
    Open,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waker {
    Worker(WaiterId),
    /// Any thread of its program.
    Process(Pid),
}

impl Waiter {
    pub fn new(kind: WaitKind, object: impl Into<String>, wakers: Vec<Waker>) -> Self {
        Self { kind, object: object.into(), wakers, is_housekeeping: false }
    }

    pub fn open() -> Self {
        Self::new(WaitKind::Open, "", Vec::new())
    }
}

/// What shows, when it is read again, that a worker has stayed in one wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stamp {
    /// How often the thread has been given a CPU.
    Asleep { turns: u64 },
    /// It wakes now and then to try the same lock again, as a JVM's thread does.
    Restless { on_cpu: Duration },
    /// The goroutine's id, where it will go on, and how deep its stack is.
    Parked { id: u64, pc: u64, depth: u64 },
}

impl Stamp {
    pub fn is_same_wait(self, later: Self) -> bool {
        /// Some hundred tries at a lock.
        const TRIES: Duration = Duration::from_millis(5);
        match (self, later) {
            (Self::Restless { on_cpu: then }, Self::Restless { on_cpu: now }) => now.abs_diff(then) < TRIES,
            _ => self == later,
        }
    }
}

/// A deadlock, as one of its threads sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deadlock {
    /// That thread, and then the nearest of those that it waits for.
    pub parties: Vec<Party>,
    pub chain: Chain,
    /// Whoever it waits for waits for it too. Otherwise it is only held up by the deadlock of others.
    pub is_cause: bool,
    /// Of every worker on whose sleep the verdict rests.
    #[serde(skip)]
    pub stamps: BTreeMap<WaiterId, Stamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Party {
    pub pid: Pid,
    pub tid: Tid,
    /// Its id, if it is a goroutine. `tid` is then its process's first thread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goroutine: Option<u64>,
    pub command: String,
    pub name: String,
    /// "the mutex at 0x4040, which thread 12 (writer) holds"
    pub waits_for: String,
    /// Innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Frame>,
}

impl Party {
    /// As someone in process `here` would name it.
    pub fn title(&self, here: Pid) -> String {
        let is_first = self.goroutine.is_none() && self.tid == self.pid.main_thread();
        let own = match self.goroutine {
            Some(id) => format!("goroutine {id}"),
            None => format!("thread {} ({})", self.tid, self.name),
        };
        match (self.pid == here, is_first) {
            (true, _) => own,
            (false, true) => format!("pid {} ({})", self.pid, self.command),
            (false, false) => format!("{own} of pid {}", self.pid),
        }
    }
}

impl Deadlock {
    /// Whether each worker that both looks saw has stayed in its wait. Others may have joined since.
    pub fn continues(&self, earlier: &Self) -> bool {
        let is_same =
            |(id, now): (_, &Stamp)| earlier.stamps.get(id).is_none_or(|then| then.is_same_wait(*now));
        self.stamps.iter().all(is_same)
    }
}
