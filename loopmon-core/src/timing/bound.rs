//! When a call is overdue.

use std::time::Duration;

use crate::model::{BoundRule, CallStatistics};

/// The normal distribution's two-sided 95% point.
const Z_95: f64 = 1.96;
/// The bound of a function with too few calls to learn from.
const UNTRAINED: Duration = Duration::from_secs(1);
const TRAINING_CALLS: u64 = 30;
/// Below this, a delay is more likely the scheduler's than the function's.
const FLOOR: Duration = Duration::from_millis(100);
/// An overdue call is only looked at, so the rarest slow calls need not widen the bound for all.
const QUANTILE: f64 = 0.99;
const MARGIN: u32 = 2;

/// The dissertation's Execution Mean Time Interval: mean ± z·s/√n.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Emti {
    pub low: Duration,
    pub high: Duration,
}

/// None until there are the two calls that a deviation needs.
pub fn emti(statistics: &CallStatistics) -> Option<Emti> {
    (statistics.weight() >= 2.0).then(|| {
        let reach = statistics.stddev().mul_f64(Z_95 / statistics.weight().sqrt());
        Emti { low: statistics.mean().saturating_sub(reach), high: statistics.mean() + reach }
    })
}

pub fn is_trained(statistics: &CallStatistics) -> bool {
    statistics.calls() >= TRAINING_CALLS
}

/// The `auto` bound, once there are enough calls for it to shorten a wait.
pub fn well_known_bound(statistics: &CallStatistics) -> Option<Duration> {
    const ENOUGH_CALLS: u64 = 100;
    (statistics.calls() >= ENOUGH_CALLS).then(|| bound(statistics, BoundRule::Auto))
}

pub fn bound(statistics: &CallStatistics, rule: BoundRule) -> Duration {
    let emti_high = || emti(statistics).map_or(UNTRAINED, |emti| emti.high);
    match rule {
        BoundRule::Fixed(bound) => bound,
        BoundRule::Emti => emti_high(),
        BoundRule::Auto if !is_trained(statistics) => UNTRAINED,
        // EMTI bounds the mean, not a call: nearly half of all healthy calls exceed it.
        BoundRule::Auto => emti_high().max(statistics.quantile(QUANTILE) * MARGIN).max(FLOOR),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn from_millis(calls: &[u64]) -> CallStatistics {
        calls.iter().copied().map(Duration::from_millis).collect()
    }

    #[test]
    fn emti_follows_the_dissertations_formula() {
        // The mean is 25 and s is 10, so the interval is 25 ± 1.96 · 10 / 2.
        let statistics = from_millis(&[20, 20, 20, 40]);
        let expected = Emti { low: Duration::from_micros(15_200), high: Duration::from_micros(34_800) };
        assert_eq!(emti(&statistics), Some(expected));
        assert_eq!(bound(&statistics, BoundRule::Emti), expected.high);
    }

    #[test]
    fn a_function_is_untrained_until_it_has_enough_calls() {
        assert_eq!(bound(&from_millis(&[5]), BoundRule::Emti), UNTRAINED);
        assert_eq!(bound(&from_millis(&[5; 2]), BoundRule::Emti), Duration::from_millis(5));
        assert_eq!(bound(&from_millis(&[5; 29]), BoundRule::Auto), UNTRAINED);
        assert_eq!(bound(&from_millis(&[5; 30]), BoundRule::Auto), FLOOR);
        assert_eq!(bound(&from_millis(&[]), BoundRule::Fixed(FLOOR * 3)), FLOOR * 3);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn auto_spares_healthy_calls_and_stays_near_them(
            calls in (1..16_u32).prop_flat_map(|bits| vec(0..1_u64 << bits, 30..1000)),
        ) {
            let statistics = from_millis(&calls);
            let auto = bound(&statistics, BoundRule::Auto);
            let overdue = calls.iter().filter(|&&call| Duration::from_millis(call) > auto).count();
            let slowest = Duration::from_millis(*calls.iter().max().unwrap());
            prop_assert!(overdue * 100 <= calls.len());
            prop_assert!(auto >= FLOOR.max(bound(&statistics, BoundRule::Emti)));
            prop_assert!(auto <= FLOOR.max(slowest * 5 / 2));
        }
    }
}
