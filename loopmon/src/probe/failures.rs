//! The probes' counts of what they could not do, and the warnings that follow from them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use aya::maps::{MapData, PerCpuArray};
use loopmon_common::{Failure, FailureCount};

use super::Plain;
use super::object::Object;

/// A lasting fault must not be a flood of warnings as well.
const REPEAT_AFTER: Duration = Duration::from_secs(600);
const LOST_CALLS: [Failure; 3] = [Failure::OpenCallsFull, Failure::FinishedCallsFull, Failure::TransfersFull];
const LOST_LIFE_EVENTS: [Failure; 2] = [Failure::WatchedFull, Failure::LifeFull];

pub struct Failures {
    counts: PerCpuArray<MapData, Plain<FailureCount>>,
    /// When each kind was last a warning, and its count on each CPU then.
    told: HashMap<Failure, (Instant, Vec<FailureCount>)>,
}

impl Failures {
    pub(super) fn new(object: &Object) -> Result<Self> {
        Ok(Self { counts: object.map("FAILURES")?, told: HashMap::new() })
    }

    pub fn dropped_calls(&self) -> u64 {
        LOST_CALLS.into_iter().map(|failure| self.count(failure)).sum()
    }

    pub fn dropped_life_events(&self) -> u64 {
        LOST_LIFE_EVENTS.into_iter().map(|failure| self.count(failure)).sum()
    }

    /// Of the failures that lose timing, and have happened since they were last told.
    pub fn take_warnings(&mut self) -> Vec<String> {
        let kinds = LOST_CALLS.into_iter().chain(LOST_LIFE_EVENTS).chain([Failure::GoroutineUnread]);
        kinds.filter_map(|failure| self.take_warning(failure)).collect()
    }

    pub(super) fn count(&self, failure: Failure) -> u64 {
        self.by_cpu(failure).iter().map(|of_cpu| of_cpu.count).sum()
    }

    fn take_warning(&mut self, failure: Failure) -> Option<String> {
        let before = match self.told.get(&failure) {
            Some((at, _)) if at.elapsed() < REPEAT_AFTER => return None,
            told => told.map_or(&[][..], |(_, counts)| counts),
        };
        let now = self.by_cpu(failure);
        let has_risen = |&cpu: &usize| now[cpu].count > before.get(cpu).map_or(0, |then| then.count);
        let pid = now[(0..now.len()).find(has_risen)?].last_pid;
        self.told.insert(failure, (Instant::now(), now));
        Some(describe(failure, pid))
    }

    fn by_cpu(&self, failure: Failure) -> Vec<FailureCount> {
        let counts = self.counts.get(&(failure as u32), 0);
        counts.map(|counts| counts.iter().map(|&Plain(count)| count).collect()).unwrap_or_default()
    }
}

pub(super) fn describe(failure: Failure, pid: u64) -> String {
    match failure {
        Failure::OpenCallsFull => format!("calls of pid {pid} go untimed: too many calls are open at once"),
        Failure::FinishedCallsFull => {
            format!("calls of pid {pid} go untimed: they finish faster than loopmon reads them")
        }
        Failure::TransfersFull => {
            format!("requests of pid {pid} go untimed: they come faster than loopmon reads them")
        }
        Failure::GoroutineUnread => format!("calls of pid {pid} go untimed: their goroutine cannot be read"),
        Failure::WatchedFull => format!("pid {pid} goes unwatched: too many processes are watched"),
        Failure::LifeFull => {
            format!("pid {pid} may go untimed for a few seconds: news of its fork, exec or exit was lost")
        }
        Failure::ReturnAddressUnread => format!("a return address of pid {pid} could not be read"),
        Failure::HitsFull => format!("a burst in pid {pid} ended early: the ring of hits is full"),
        Failure::TaskUnread => "a task's record in the kernel could not be read".into(),
    }
}
