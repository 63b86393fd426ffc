//! Why a worker is a suspect: its calls are overdue, it is CPU-bound or deadlocked, or its process's counters are unusual.

use std::time::Duration;

use crate::model::{Call, FunctionId, OverdueCall, milliseconds};

/// A napper is hard to catch awake.
const LOOKS_AT_AN_ANOMALY: u8 = 3;

#[derive(Debug, Default)]
pub struct Grounds {
    calls: Vec<Overdue>,
    pub is_cpu_bound: bool,
    pub is_deadlocked: bool,
    /// How many more looks may find nothing before the anomaly score stops speaking against it.
    pub anomaly_looks: u8,
}

#[derive(Debug)]
pub struct Overdue {
    pub call: Call,
    bound: Duration,
    pub usual: Option<Duration>,
    /// It was found on the stack, as the outermost call of its function, and the user was told.
    pub is_announced: bool,
    /// What the work clock will read when it reaches `--limit`.
    limit_at: Option<Duration>,
}

impl Grounds {
    pub fn anomaly() -> Self {
        Self { anomaly_looks: LOOKS_AT_AN_ANOMALY, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && !self.is_cpu_bound && !self.is_deadlocked && self.anomaly_looks == 0
    }

    /// A call that no look has found on the stack may be a leftover record, and an anomaly may be nothing.
    pub fn is_firm(&self) -> bool {
        self.is_cpu_bound || self.is_deadlocked || self.announced().next().is_some()
    }

    pub fn is_only_anomaly(&self) -> bool {
        self.calls.is_empty() && !self.is_cpu_bound && !self.is_deadlocked && self.anomaly_looks > 0
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.iter().map(|overdue| overdue.call.clone()).collect()
    }

    /// Returns whether it calls for a look, which a deeper call of a recursion does not.
    pub fn add_call(&mut self, call: Call, bound: Duration, usual: Option<Duration>) -> bool {
        let is_news = !self.has_announced(call.function());
        self.calls.push(Overdue { call, bound, usual, is_announced: false, limit_at: None });
        is_news
    }

    pub fn remove_call(&mut self, call: &Call) -> Option<Overdue> {
        Some(self.calls.remove(self.calls.iter().rposition(|overdue| overdue.call.is(call))?))
    }

    pub fn remove_calls_of(&mut self, functions: &[FunctionId]) {
        self.calls.retain(|overdue| !functions.contains(&overdue.call.function()));
    }

    /// `None` if the user has been told of it, or of an outer call of its function.
    pub fn announce(&mut self, call: &Call) -> Option<&Overdue> {
        if self.has_announced(call.function()) {
            return None;
        }
        let overdue = self.calls.iter_mut().find(|overdue| overdue.call.is(call))?;
        overdue.is_announced = true;
        Some(overdue)
    }

    pub fn innermost_call(&self) -> Option<&Overdue> {
        self.announced().max_by_key(|overdue| overdue.call.started)
    }

    pub fn call_past_limit(&self, worked: Duration) -> Option<&Overdue> {
        let past = self.announced().filter(|overdue| overdue.limit_at.is_some_and(|at| worked >= at));
        past.max_by_key(|overdue| overdue.call.started)
    }

    /// Until it was first seen, a call may have been asleep, starved or frozen, so only the `cpu` that its
    /// process used counts. Some of the limit is always left, for a second look.
    pub fn start_limits(&mut self, limit: Duration, worked: Duration, cpu: Duration, now: Duration) {
        for overdue in self.calls.iter_mut().filter(|overdue| overdue.is_announced) {
            let used = cpu.min(now.saturating_sub(overdue.call.started));
            overdue.limit_at.get_or_insert(worked + limit.saturating_sub(used).max(Duration::from_nanos(1)));
        }
    }

    /// A request that is open in an event loop may only be waiting, unless that loop is stalled.
    pub fn spare_waiting_requests(&mut self) {
        self.calls
            .iter_mut()
            .filter(|overdue| !overdue.call.holds_worker())
            .for_each(|overdue| overdue.limit_at = None);
    }

    pub fn clear_limits(&mut self) {
        self.calls.iter_mut().for_each(|overdue| overdue.limit_at = None);
    }

    fn announced(&self) -> impl Iterator<Item = &Overdue> {
        self.calls.iter().filter(|overdue| overdue.is_announced)
    }

    fn has_announced(&self, function: FunctionId) -> bool {
        self.announced().any(|overdue| overdue.call.function() == function)
    }
}

impl Overdue {
    pub fn describe(&self, now: Duration) -> OverdueCall {
        OverdueCall {
            function: self.call.name.to_string(),
            elapsed_ms: milliseconds(now.saturating_sub(self.call.started)),
            bound_ms: milliseconds(self.bound),
            arguments: self.call.arguments.clone(),
        }
    }
}
