//! Finds the threads that keep waking in a process whose counters are unusual for it.
//! That finds a retry loop which uses too little CPU to be noticed otherwise.

use std::collections::HashMap;
use std::time::Duration;

use loopmon_core::AnomalyScore;

use crate::model::{Counters, CpuSample, Tid};
use crate::process::Process;
use crate::timing::{ANOMALOUS, Baseline};

const INTERVAL: Duration = Duration::from_secs(2);
/// A thread that wakes less often cannot be caught awake.
const LEAST_TURNS_A_SECOND: f64 = 4.0;
const MOST_SUSPECTS: usize = 2;

#[derive(Default)]
pub struct Anomaly {
    score: f64,
    /// Since the last reading. Work that gets done explains a rise.
    pub has_finished_calls: bool,
    baseline: Baseline,
    last: Option<(Duration, Counters)>,
    /// Anomalous readings in a row.
    streak: u32,
    /// Each thread's, at the reading before the one that picks suspects.
    turns: HashMap<Tid, u64>,
}

impl Anomaly {
    pub fn is_due(&self, now: Duration) -> bool {
        self.last.is_none_or(|(then, _)| now >= then + INTERVAL)
    }

    pub fn score(&self) -> AnomalyScore {
        AnomalyScore { score: self.score, is_sustained: self.streak >= 2 }
    }

    /// Takes a reading if one is due, and returns the threads that it speaks against.
    pub fn read(&mut self, process: &Process, now: CpuSample, is_explained: bool) -> Option<Vec<Tid>> {
        if !self.is_due(now.at) {
            return None;
        }
        // Nothing else changes in a process that has not run.
        let unchanged = self.last.map(|(_, counters)| counters).filter(|last| last.cpu_time == now.process);
        let counters = unchanged.or_else(|| process.counters(now.process).ok())?;
        let (then, before) = self.last.replace((now.at, counters))?;
        self.score = self.baseline.score(&before, &counters, now.at - then);
        self.streak = if self.score >= ANOMALOUS { self.streak + 1 } else { 0 };

        // At the 2nd, 8th and 32nd reading, and so on, from the turns since the reading before.
        let picks_at = |streak: u32| streak.is_power_of_two() && streak.ilog2() % 2 == 1;
        let earlier = std::mem::take(&mut self.turns);
        let is_explained = std::mem::take(&mut self.has_finished_calls) || is_explained;
        if is_explained || !picks_at(self.streak) && !picks_at(self.streak + 1) {
            return None;
        }
        let threads = process.threads().unwrap_or_default();
        let turns = threads.iter().filter_map(|thread| Some((thread.tid, thread.run_times().ok()?.turns)));
        if !picks_at(self.streak) {
            self.turns.extend(turns);
            return None;
        }
        let least = (LEAST_TURNS_A_SECOND * (now.at - then).as_secs_f64()) as u64;
        let mut restless: Vec<(u64, Tid)> =
            turns.filter_map(|(tid, turns)| Some((turns.checked_sub(*earlier.get(&tid)?)?, tid))).collect();
        restless.retain(|&(turns, _)| turns >= least);
        restless.sort();
        Some(restless.iter().rev().take(MOST_SUSPECTS).map(|&(_, tid)| tid).collect())
    }
}
