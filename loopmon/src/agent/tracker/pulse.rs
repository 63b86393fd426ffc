//! Samples one process through `/proc`, and tells the supervisor of its suspects. It needs no probes.

use std::sync::Arc;

use loopmon_core::{CpuBound, News, Sample, Tracked};
use loopmon_symbols::Symbols;

use super::Note;
use super::anomaly::Anomaly;
use super::cpu_bound::CpuBoundThreads;
use super::deadlocks::{DeadlockSearch, SearchBudget};
use super::goroutines::GoroutineSearch;
use super::mailbox::Mailbox;
use super::outbox::Outbox;
use super::sampling::sample_worker;
use crate::model::{CpuSample, ProcessId};
use crate::process::{Process, monotonic_now};

#[derive(Default)]
pub struct Pulse {
    /// The supervisor's suspects.
    pub tracked: Vec<Tracked>,
    pub cpu_bound: CpuBoundThreads,
    pub anomaly: Anomaly,
    goroutines: GoroutineSearch,
    deadlocks: DeadlockSearch,
}

/// One process at the moment of a sample.
pub struct Beat<'a> {
    pub id: ProcessId,
    pub process: &'a Arc<Process>,
    pub now: CpuSample,
    pub is_go: bool,
    /// Something is known to make its counters unusual.
    pub is_explained: bool,
}

impl Pulse {
    pub fn of_job() -> Self {
        Self { cpu_bound: CpuBoundThreads::of_job(), ..Self::default() }
    }

    pub fn take(&mut self, beat: Beat, outbox: &mut Outbox, mailbox: &Mailbox, symbols: &Arc<Symbols>) {
        let Beat { id, process, now, is_go, is_explained } = beat;
        if self.anomaly.is_due(now.at) {
            let suspects = self.anomaly.read(process, now, is_explained || self.goroutines.has_found());
            outbox.quiet_news(id, News::AnomalyScore(self.anomaly.score()));
            suspects.into_iter().for_each(|threads| outbox.news(id, News::Anomalous(threads)));
        }
        self.deadlocks.start_if_due(process, now, symbols, mailbox);
        let cpu_bound = if is_go {
            let since = self.cpu_bound.update_whole(process, now.at, now.process);
            self.goroutines.start_if_due(process, since, now.at, symbols, mailbox);
            Some(CpuBound::Goroutines(since.is_some()))
        } else {
            let threads = self.cpu_bound.update(process, now.at, now.process);
            threads.map(|threads| CpuBound::Threads(threads.into_iter().collect()))
        };
        if !self.tracked.is_empty()
            || matches!(&cpu_bound, Some(CpuBound::Threads(threads)) if !threads.is_empty())
        {
            let needs_memory = self.tracked.iter().any(|tracked| tracked.needs_memory);
            let sample = Sample {
                at: now.at,
                workers: self.tracked.iter().map(|tracked| sample_worker(process, tracked, now)).collect(),
                cpu_bound,
                memory: needs_memory.then(|| process.memory_use().ok()).flatten(),
                name: process.name().ok(),
                is_exiting: process.live_thread().is_err(),
            };
            outbox.news(id, News::Sample(Box::new(sample)));
        }
    }

    /// Returns what the supervisor is to be told of it. A note about probes or timed calls changes nothing here.
    pub fn receive(&mut self, note: Note, budget: &mut SearchBudget) -> Option<News> {
        match note {
            Note::Track(tracked) => self.tracked = tracked,
            Note::FoundGoroutine { found: Some((g, tid)), since } => {
                self.goroutines.note_found(g, monotonic_now());
                return Some(News::BusyGoroutine { g, tid, since });
            }
            Note::Searched(searched) => return self.deadlocks.finish(searched, budget, monotonic_now()),
            _ => {}
        }
        None
    }
}
