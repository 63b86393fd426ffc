//! Makes suspects of the threads that keep waking in a process whose counters are unusual for it.
//! That finds a retry loop which uses too little CPU to be noticed otherwise.

use std::collections::HashMap;
use std::time::Duration;

use super::Core;
use super::member::Member;
use super::suspect::Suspect;
use crate::model::{Counters, Tally, Tid, Worker};
use crate::respond::CpuSample;
use crate::timing::{ANOMALOUS, Baseline};

const INTERVAL: Duration = Duration::from_secs(2);
/// A thread that wakes less often cannot be caught awake.
const LEAST_TURNS_A_SECOND: f64 = 4.0;
const MOST_NOMINEES: usize = 2;

#[derive(Default)]
pub struct Anomaly {
    pub score: f64,
    /// Since the last reading. Work that gets done explains a rise.
    pub has_finished_calls: bool,
    baseline: Baseline,
    last: Option<(Duration, Counters)>,
    /// Anomalous readings in a row.
    pub streak: u32,
    /// Each thread's, at the reading before a nomination.
    turns: HashMap<Tid, u64>,
}

impl Anomaly {
    pub fn is_due(&self, now: Duration) -> bool {
        self.last.is_none_or(|(then, _)| now >= then + INTERVAL)
    }
}

impl Member {
    pub(super) fn score_anomaly(&mut self, now: CpuSample, core: &mut Core) {
        let anomaly = &mut self.anomaly;
        if !anomaly.is_due(now.at) {
            return;
        }
        // Nothing else changes in a process that has not run.
        let unchanged =
            anomaly.last.map(|(_, counters)| counters).filter(|last| last.cpu_time == now.process);
        let Some(counters) = unchanged.or_else(|| self.process.counters(now.process).ok()) else { return };
        let Some((then, before)) = anomaly.last.replace((now.at, counters)) else { return };
        anomaly.score = anomaly.baseline.score(&before, &counters, now.at - then);
        anomaly.streak = if anomaly.score >= ANOMALOUS { anomaly.streak + 1 } else { 0 };

        // At the 2nd, 8th and 32nd reading, and so on, from the turns since the reading before.
        let nominates_at = |streak: u32| streak.is_power_of_two() && streak.ilog2() % 2 == 1;
        let earlier = std::mem::take(&mut anomaly.turns);
        let is_serving = std::mem::take(&mut anomaly.has_finished_calls) || self.allowance.is_resting();
        let is_explained = is_serving || self.suspects.values().any(Suspect::has_firm_grounds);
        if is_explained || !nominates_at(anomaly.streak) && !nominates_at(anomaly.streak + 1) {
            return;
        }
        let threads = self.process.threads().unwrap_or_default();
        let turns = threads.iter().filter_map(|thread| Some((thread.tid, thread.run_times().ok()?.turns)));
        if !nominates_at(anomaly.streak) {
            return anomaly.turns.extend(turns);
        }
        let least = (LEAST_TURNS_A_SECOND * (now.at - then).as_secs_f64()) as u64;
        let mut restless: Vec<(u64, Tid)> =
            turns.filter_map(|(tid, turns)| Some((turns.checked_sub(*earlier.get(&tid)?)?, tid))).collect();
        restless.retain(|&(turns, _)| turns >= least);
        restless.sort();
        for &(_, tid) in restless.iter().rev().take(MOST_NOMINEES) {
            self.suspects.entry(Worker::Thread(tid)).or_insert_with(|| Suspect::nominee(tid, now));
            core.count(&self.label, Tally::Nomination, 1);
        }
    }
}
