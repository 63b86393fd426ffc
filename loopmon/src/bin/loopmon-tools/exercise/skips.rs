//! Which generated inputs are not worth sending, because others like them have hung. Each hang costs seconds.

use std::collections::{HashMap, HashSet};

use loopmon_inputs::Change;

use super::{Input, Phase};

pub struct Skips {
    most_hangs: usize,
    /// By operation and the parts that were varied.
    hangs: HashMap<(String, Vec<String>), usize>,
    /// The changes that hang their operation by themselves, or are taken to.
    culprits: HashSet<(String, Change)>,
}

impl Skips {
    pub fn new(most_hangs: usize) -> Self {
        Self { most_hangs, hangs: HashMap::new(), culprits: HashSet::new() }
    }

    pub fn covers(&self, input: &Input) -> bool {
        let is_culprit = |change: &Change| self.culprits.contains(&(input.operation.clone(), change.clone()));
        let has_hung_enough = self.hangs.get(&key(input)).is_some_and(|&hangs| hangs >= self.most_hangs);
        input.phase == Phase::Generated && (has_hung_enough || input.changes.iter().any(is_culprit))
    }

    pub fn note_hang(&mut self, input: &Input) {
        *self.hangs.entry(key(input)).or_default() += 1;
        self.note_skip(input);
    }

    pub fn note_skip(&mut self, input: &Input) {
        if let [only] = &input.changes[..] {
            self.culprits.insert((input.operation.clone(), only.clone()));
        }
    }
}

fn key(input: &Input) -> (String, Vec<String>) {
    (input.operation.clone(), input.changes.iter().map(|change| change.part.clone()).collect())
}
