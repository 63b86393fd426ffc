//! Judges the running thread at the end of a chain of waits.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Instant;

use loopmon_symbols::Symbols;

use crate::agent::Examiner;
use crate::model::{Activity, Chain, ChainEnd, Judgement, Link, Pid, Rule, Tid};
use crate::process::{Listed, Process, Thread, own_pid};
use crate::{inspect, verdict};

pub struct Callees<'a> {
    symbols: &'a Symbols,
    /// The targets' threads get a look of their own, and can have only one tracer.
    targets: HashSet<Tid>,
    judged: Mutex<HashMap<Tid, Option<Judgement>>>,
}

impl<'a> Callees<'a> {
    pub fn new(symbols: &'a Symbols, targets: &[Vec<Thread>]) -> Self {
        Self {
            symbols,
            targets: targets.iter().flatten().map(|thread| thread.tid).collect(),
            judged: Mutex::default(),
        }
    }

    pub fn judge(&self, chain: &Chain, deadline: Instant) -> Option<Chain> {
        // Nobody named this process, so a guess is not enough to pause it.
        let is_callee = chain.end == ChainEnd::Running && !chain.is_guess();
        let callee = Some(chain.last()).filter(|last| is_callee && !self.targets.contains(&last.tid))?;
        let mut judged = self.judged.lock().ok()?;
        let judgement = judged.entry(callee.tid).or_insert_with(|| self.look_at(callee, deadline));
        Some(chain.clone().judged(judgement.as_ref()?))
    }

    fn look_at(&self, callee: &Link, deadline: Instant) -> Option<Judgement> {
        let process = Process::open(callee.pid)
            .ok()
            .filter(|_| Instant::now() < deadline && !is_ancestor(callee.pid))?;
        let thread = process.thread(callee.tid);
        let activity = inspect::observe(thread).ok().filter(|activity| *activity == Activity::Running)?;
        let examined = Examiner::new(&process, self.symbols).ok()?.examine(thread, activity, deadline);
        Some(verdict::judge(&examined.evidence, Rule::Exit))
    }
}

/// Whoever started loopmon often holds the target's input, and is not what it is asking about.
fn is_ancestor(pid: Pid) -> bool {
    std::iter::successors(Listed::of(own_pid()), |process| Listed::of(process.parent))
        .any(|process| process.pid == pid)
}
