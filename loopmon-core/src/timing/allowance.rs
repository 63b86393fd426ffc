//! Keeps what the probes cost one process within its budget, by resting its hottest functions.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::FunctionId;

/// How many seconds' budget can be saved up, so that a burst of calls is timed whole.
const SAVINGS: f64 = 15.0;
/// A window opens once this many seconds' budget is saved.
const WINDOW_SAVINGS: f64 = 1.0;
/// In one review. Fewer say nothing of a function's rate.
const FEWEST_CALLS: u64 = 3;

#[derive(Debug)]
pub struct Allowance {
    /// How much of the savings is spent, in seconds of CPU. It can be more than all.
    spent: f64,
    reviewed: Duration,
    calls: HashMap<FunctionId, u64>,
    is_resting: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    Rest(Vec<FunctionId>),
    WakeAll,
}

impl Allowance {
    pub fn new(now: Duration) -> Self {
        Self { spent: 0.0, reviewed: now, calls: HashMap::new(), is_resting: false }
    }

    pub fn note_call(&mut self, function: FunctionId) {
        *self.calls.entry(function).or_default() += 1;
    }

    pub fn is_resting(&self) -> bool {
        self.is_resting
    }

    pub fn is_idle(&self) -> bool {
        self.calls.is_empty() && !self.is_resting
    }

    /// `percent` is of one core, and `call_cost` is that of one timed call.
    pub fn review(&mut self, now: Duration, percent: f64, call_cost: Duration) -> Option<Change> {
        let (share, cost) = (percent / 100.0, |count: u64| count as f64 * call_cost.as_secs_f64());
        let earned = share * now.saturating_sub(std::mem::replace(&mut self.reviewed, now)).as_secs_f64();
        let mut calls: Vec<_> = self.calls.drain().collect();
        let mut used = cost(calls.iter().map(|&(_, count)| count).sum());
        self.spent = (self.spent + used - earned).max(0.0);
        if self.spent > SAVINGS * share {
            // What stays timed leaves half of the budget to pay off the debt.
            calls.sort_by_key(|&(function, count)| (count, function));
            let mut hottest = Vec::new();
            while let Some((function, count)) =
                calls.pop_if(|&mut (_, count)| count >= FEWEST_CALLS && used > earned / 2.0)
            {
                used -= cost(count);
                hottest.push(function);
            }
            self.is_resting |= !hottest.is_empty();
            return (!hottest.is_empty()).then_some(Change::Rest(hottest));
        }
        let may_wake = self.is_resting && self.spent <= (SAVINGS - WINDOW_SAVINGS) * share;
        self.is_resting &= !may_wake;
        may_wake.then_some(Change::WakeAll)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const COST: Duration = Duration::from_micros(10);
    const TICK: Duration = Duration::from_millis(100);
    const TICKS: u32 = 3000;

    /// How many calls of each function are timed in five minutes, given their calls a tick.
    fn timed(rates: &[u64], percent: f64) -> Vec<u64> {
        let mut allowance = Allowance::new(Duration::ZERO);
        let (mut resting, mut timed) = (Vec::new(), vec![0; rates.len()]);
        for tick in 1..=TICKS {
            for (id, &rate) in (0..).map(FunctionId).zip(rates).filter(|(id, _)| !resting.contains(id)) {
                *allowance.calls.entry(id).or_default() += rate;
                timed[id.0 as usize] += rate;
            }
            match allowance.review(tick * TICK, percent, COST) {
                Some(Change::Rest(hottest)) => resting.extend(hottest),
                Some(Change::WakeAll) => resting.clear(),
                None => {}
            }
        }
        timed
    }

    #[test]
    fn a_cold_function_stays_timed_beside_a_hot_one() {
        assert_eq!(timed(&[5000, 3], 1.0)[1], 3 * u64::from(TICKS));
    }

    #[test]
    fn without_a_budget_every_call_is_timed() {
        assert_eq!(timed(&[9000], f64::INFINITY), [9000 * u64::from(TICKS)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_cost_stays_near_the_budget_and_most_of_it_is_used(rates in prop::collection::vec(1..3000_u64, 1..5)) {
            let percent_of = |calls: u64| 100.0 * calls as f64 * COST.div_duration_f64(TICKS * TICK);
            let wanted = percent_of(rates.iter().sum::<u64>() * u64::from(TICKS));
            let used = percent_of(timed(&rates, 1.0).iter().sum());
            prop_assert!(used <= 1.1 && used >= wanted.min(0.9), "{used}");
        }
    }
}
