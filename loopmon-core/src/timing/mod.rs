//! Learns how long each function's calls take, and from that when one is overdue.

mod allowance;
mod anomaly;
mod bound;

use std::collections::HashMap;
use std::time::Duration;

pub use allowance::{Allowance, Change};
pub use anomaly::{ANOMALOUS, Baseline};
pub use bound::{bound, emti, is_trained, well_known_bound};

use crate::model::{BoundRule, CallStatistics, FunctionId, FunctionKey, Policy, names_of};

/// After this long without a rest, a function no longer counts as timed in windows.
const WINDOWED_FOR: Duration = Duration::from_secs(600);

/// The statistics of every timed function. Its methods panic on an id that it did not give out.
#[derive(Debug, Default)]
pub struct Timings {
    ids: HashMap<FunctionKey, FunctionId>,
    functions: Vec<Function>,
}

#[derive(Debug)]
struct Function {
    key: FunctionKey,
    all: CallStatistics,
    /// Kept apart because other watches add to the same stored statistics.
    unsaved: CallStatistics,
    /// When a process last rested it.
    rested: Option<Duration>,
}

impl Timings {
    /// A key that is already known keeps its id and its statistics.
    pub fn register(&mut self, key: FunctionKey, stored: Option<CallStatistics>) -> FunctionId {
        *self.ids.entry(key).or_insert_with_key(|key| {
            let id = FunctionId(self.functions.len() as u32);
            let all = stored.unwrap_or_default();
            self.functions.push(Function {
                key: key.clone(),
                all,
                unsaved: CallStatistics::default(),
                rested: None,
            });
            id
        })
    }

    pub fn key(&self, id: FunctionId) -> &FunctionKey {
        &self.functions[id.0 as usize].key
    }

    /// Learns from a call that finished by itself, and was never judged a loop.
    pub fn record(&mut self, id: FunctionId, duration: Duration) {
        let function = &mut self.functions[id.0 as usize];
        function.all.record(duration);
        function.unsaved.record(duration);
    }

    pub fn record_cpu(&mut self, id: FunctionId, cpu: Duration) {
        let Function { all, unsaved, .. } = &mut self.functions[id.0 as usize];
        [all, unsaved].into_iter().for_each(|statistics| statistics.cpu.get_or_insert_default().record(cpu));
    }

    pub fn statistics(&self, id: FunctionId) -> &CallStatistics {
        &self.functions[id.0 as usize].all
    }

    pub fn note_rest(&mut self, id: FunctionId, now: Duration) {
        self.functions[id.0 as usize].rested = Some(now);
    }

    pub fn bound(&self, id: FunctionId, rule: BoundRule) -> Duration {
        bound(&self.functions[id.0 as usize].all, rule)
    }

    pub fn bound_under(&self, id: FunctionId, policy: &Policy) -> Duration {
        let Function { key, all, .. } = &self.functions[id.0 as usize];
        let first = names_of(&key.function).find_map(|name| policy.first_bounds.get(name));
        first
            .filter(|_| policy.bound == BoundRule::Auto && !is_trained(all))
            .copied()
            .unwrap_or_else(|| self.bound(id, policy.bound))
    }

    /// What was learned since [`Self::mark_saved`].
    pub fn unsaved(&self, now: Duration) -> Vec<(FunctionKey, CallStatistics)> {
        let called = self.functions.iter().filter(|function| function.unsaved.calls() > 0);
        let unsaved = |function: &Function| {
            let mut unsaved = function.unsaved.clone();
            unsaved.is_windowed = function.rested.is_some_and(|at| now < at + WINDOWED_FOR);
            (function.key.clone(), unsaved)
        };
        called.map(unsaved).collect()
    }

    pub fn mark_saved(&mut self) {
        for function in &mut self.functions {
            function.unsaved = CallStatistics::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(build: &str) -> FunctionKey {
        FunctionKey { function: "handle".into(), module: "server".into(), build: build.into() }
    }

    #[test]
    fn builds_are_kept_apart_and_a_known_key_keeps_what_it_learned() {
        let call = Duration::from_millis(7);
        let mut timings = Timings::default();
        let old = timings.register(key("old"), Some([call; 2].into_iter().collect()));
        let new = timings.register(key("new"), None);
        assert_eq!((old, new), (FunctionId(0), FunctionId(1)));
        assert_eq!(timings.register(key("old"), None), old);
        assert_eq!(timings.key(new), &key("new"));
        assert_eq!(timings.bound(old, BoundRule::Emti), call);
        assert_eq!(timings.bound(new, BoundRule::Emti), Duration::from_secs(1));
    }

    #[test]
    fn only_new_calls_are_unsaved() {
        let call = Duration::from_millis(7);
        let mut timings = Timings::default();
        let id = timings.register(key("a"), Some([call].into_iter().collect()));
        assert_eq!(timings.unsaved(Duration::ZERO), []);
        timings.record(id, call);
        assert_eq!(timings.unsaved(Duration::ZERO), [(key("a"), [call].into_iter().collect())]);
        timings.mark_saved();
        assert_eq!(timings.unsaved(Duration::ZERO), []);
        assert_eq!(timings.bound(id, BoundRule::Emti), call);
    }
}
