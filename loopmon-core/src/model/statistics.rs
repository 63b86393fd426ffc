//! How long a function's finished calls took.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Past this weight, every call seen so far counts half, so that bounds follow the workload.
const FULL_WEIGHT: f64 = 10_000.0;
/// A bucket that has faded below this can no longer move a quantile.
const NEGLIGIBLE_WEIGHT: f64 = 1e-6;

/// The store keeps this as JSON, so the fields and the buckets' edges are part of its format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallStatistics {
    calls: u64,
    weight: f64,
    mean_ns: f64,
    /// The weighted sum of squared distances from the mean, as in Welford's method.
    squares: f64,
    /// The weight in each bucket. There are four to each doubling of the time.
    histogram: BTreeMap<u8, f64>,
    /// The latest calls were timed in windows, so there were more than were counted.
    #[serde(default)]
    pub is_windowed: bool,
    /// It does not fade. A store from before it was kept has none.
    #[serde(default)]
    longest_ns: u64,
    /// For a route, the CPU time of the requests for which that could be told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Box<Self>>,
}

impl CallStatistics {
    pub fn record(&mut self, duration: Duration) {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        let distance = nanos as f64 - self.mean_ns;
        self.calls = self.calls.saturating_add(1);
        self.longest_ns = self.longest_ns.max(nanos);
        self.weight += 1.0;
        self.mean_ns += distance / self.weight;
        self.squares += distance * (nanos as f64 - self.mean_ns);
        *self.histogram.entry(bucket(nanos)).or_default() += 1.0;
        self.fade_if_full();
    }

    /// Adds calls that came after these.
    pub fn merge(&mut self, later: &Self) {
        if later.calls == 0 {
            return;
        }
        // Each halving cost `later` half the full weight, and would have faded the earlier calls too.
        let halvings = (later.calls as f64 - later.weight) / (FULL_WEIGHT / 2.0);
        self.scale(0.5_f64.powf(halvings));

        let distance = later.mean_ns - self.mean_ns;
        let share = later.weight / (self.weight + later.weight);
        self.squares += later.squares + distance * distance * self.weight * share;
        self.mean_ns += distance * share;
        self.weight += later.weight;
        self.is_windowed = later.is_windowed;
        self.longest_ns = self.longest_ns.max(later.longest_ns);
        later.cpu.iter().for_each(|cpu| self.cpu.get_or_insert_default().merge(cpu));
        self.calls = self.calls.saturating_add(later.calls);
        for (&bucket, weight) in &later.histogram {
            *self.histogram.entry(bucket).or_default() += weight;
        }
        self.fade_if_full();
    }

    /// Every call ever recorded. Unlike the other figures, it does not fade.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// How many calls the other figures stand for.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    pub fn longest(&self) -> Option<Duration> {
        (self.longest_ns > 0).then(|| Duration::from_nanos(self.longest_ns))
    }

    pub fn mean(&self) -> Duration {
        from_nanos(self.mean_ns)
    }

    /// The sample standard deviation; zero until there are two calls.
    pub fn stddev(&self) -> Duration {
        if self.weight <= 1.0 {
            return Duration::ZERO;
        }
        from_nanos((self.squares / (self.weight - 1.0)).sqrt())
    }

    /// A time that `fraction` of the calls stayed within. It errs upward, by a quarter at most.
    pub fn quantile(&self, fraction: f64) -> Duration {
        let mut tail = self.weight * (1.0 - fraction);
        let reached = self.histogram.iter().rev().find(|&(_, weight)| {
            tail -= weight;
            tail < 0.0
        });
        reached.map_or(Duration::ZERO, |(&bucket, _)| upper_edge(bucket))
    }

    fn fade_if_full(&mut self) {
        if self.weight > FULL_WEIGHT {
            self.scale(0.5);
        }
    }

    fn scale(&mut self, factor: f64) {
        self.weight *= factor;
        self.squares *= factor;
        self.histogram.retain(|_, weight| {
            *weight *= factor;
            *weight > NEGLIGIBLE_WEIGHT
        });
    }
}

/// The position of the highest set bit, and the two bits below it.
fn bucket(nanos: u64) -> u8 {
    let nanos = nanos.max(4);
    let octave = nanos.ilog2();
    (octave * 4) as u8 + ((nanos >> (octave - 2)) & 3) as u8
}

fn upper_edge(bucket: u8) -> Duration {
    from_nanos(2_f64.powi((bucket / 4).into()) * f64::from(5 + bucket % 4) / 4.0)
}

/// The cast saturates, so no stored figure can cause a panic.
fn from_nanos(nanos: f64) -> Duration {
    Duration::from_nanos(nanos.round() as u64)
}

impl FromIterator<Duration> for CallStatistics {
    fn from_iter<I: IntoIterator<Item = Duration>>(durations: I) -> Self {
        let mut statistics = Self::default();
        durations.into_iter().for_each(|duration| statistics.record(duration));
        statistics
    }
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn calls() -> impl Strategy<Value = Vec<Duration>> {
        let any_scale = (2..40_u32).prop_flat_map(|bits| 1_u64 << bits..2 << bits);
        vec(any_scale.prop_map(Duration::from_nanos), 2..300)
    }

    fn close(a: Duration, b: Duration) -> bool {
        a.abs_diff(b) <= Duration::from_nanos(2) + a / 1_000_000_000
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn mean_and_deviation_match_the_textbook(calls in calls()) {
            let statistics: CallStatistics = calls.iter().copied().collect();
            let count = calls.len() as f64;
            let mean = calls.iter().map(Duration::as_secs_f64).sum::<f64>() / count;
            let squares: f64 = calls.iter().map(|call| (call.as_secs_f64() - mean).powi(2)).sum();
            prop_assert!(close(statistics.mean(), Duration::from_secs_f64(mean)));
            prop_assert!(close(statistics.stddev(), Duration::from_secs_f64((squares / (count - 1.0)).sqrt())));
        }

        #[test]
        fn merging_equals_recording_in_turn(earlier in calls(), later in calls()) {
            let whole: CallStatistics = earlier.iter().chain(&later).copied().collect();
            let mut merged: CallStatistics = earlier.into_iter().collect();
            merged.merge(&later.into_iter().collect());
            prop_assert!(close(merged.mean(), whole.mean()) && close(merged.stddev(), whole.stddev()));
            prop_assert_eq!((merged.calls, merged.histogram), (whole.calls, whole.histogram));
        }

        #[test]
        fn a_quantile_errs_upward_by_a_quarter_at_most(mut calls in calls(), fraction in 0.01..0.999_f64) {
            let quantile = calls.iter().copied().collect::<CallStatistics>().quantile(fraction);
            calls.sort();
            let exact = calls[(fraction * calls.len() as f64).ceil() as usize - 1];
            prop_assert!(exact <= quantile && quantile <= exact * 5 / 4);
        }
    }

    #[test]
    fn old_calls_fade_whether_the_new_are_recorded_or_merged() {
        let slow = || repeat_n(Duration::from_secs(1), 10_000);
        let fast = || repeat_n(Duration::from_millis(1), 100_000);
        let mut merged: CallStatistics = slow().collect();
        merged.merge(&fast().collect());
        for statistics in [merged, slow().chain(fast()).collect()] {
            assert_eq!(statistics.calls(), 110_000);
            assert!(statistics.weight() <= FULL_WEIGHT);
            assert!(statistics.mean() < Duration::from_micros(1010));
            assert!(statistics.quantile(0.99) < Duration::from_micros(1250));
        }
    }

    #[test]
    fn extreme_times_have_buckets() {
        let statistics: CallStatistics = [Duration::ZERO, Duration::MAX].into_iter().collect();
        assert_eq!(statistics.quantile(0.25), Duration::from_nanos(5));
        assert_eq!(statistics.quantile(0.99), Duration::from_nanos(u64::MAX));
    }
}
