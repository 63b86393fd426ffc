//! How far a process's counters stand above what is usual for that process.
//!
//! Each rate is judged on a logarithmic scale, so that a step from idle to 0.1% of a core weighs as much as
//! one from 1% to 50%. The score only picks suspects.

use std::time::Duration;

use crate::model::Counters;

pub const ANOMALOUS: f64 = 3.0;

/// The rates, per second, that are next to nothing: seconds of CPU, calls, faults and bytes of growth.
const NEGLIGIBLE: [f64; 4] = [20e-6, 5.0, 50.0, 256e3];
/// However steady a rate has been, it takes a rise of e^(ANOMALOUS × this), or 4.5 times, to stand out.
const LEAST_SPREAD: f64 = 0.5;
const LEARNING_RATE: f64 = 0.05;
/// One reading moves the baseline as if it were at most this many spreads away, so a spike teaches little.
const LARGEST_LESSON: f64 = 2.0;

/// It starts out as that of an idle process, so that a loop which is older than the watch stands out too.
#[derive(Clone, Debug, Default)]
pub struct Baseline {
    /// The mean and the mean deviation of each rate.
    usual: [(f64, f64); 4],
}

impl Baseline {
    /// Scores the interval between two readings, in spreads, and learns from it.
    pub fn score(&mut self, before: &Counters, after: &Counters, elapsed: Duration) -> f64 {
        let rises = [
            after.cpu_time.saturating_sub(before.cpu_time).as_secs_f64(),
            after.reads_and_writes.saturating_sub(before.reads_and_writes) as f64,
            after.page_faults.saturating_sub(before.page_faults) as f64,
            after.resident.saturating_sub(before.resident) as f64,
        ];
        let mut score = 0.0_f64;
        for ((rise, negligible), (mean, deviation)) in rises.into_iter().zip(NEGLIGIBLE).zip(&mut self.usual)
        {
            let spread = *deviation + LEAST_SPREAD;
            let excess = (rise / elapsed.as_secs_f64() / negligible).ln_1p() - *mean;
            score = score.max(excess / spread);
            let lesson = excess.clamp(-LARGEST_LESSON * spread, LARGEST_LESSON * spread);
            *mean += LEARNING_RATE * lesson;
            *deviation += LEARNING_RATE * (lesson.abs() - *deviation);
        }
        score
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn score(baseline: &mut Baseline, cpu_percent: f64) -> f64 {
        let after =
            Counters { cpu_time: Duration::from_secs_f64(cpu_percent / 100.0), ..Counters::default() };
        baseline.score(&Counters::default(), &after, Duration::from_secs(1))
    }

    #[test]
    fn a_quiet_retry_stands_out_of_idleness_even_after_a_spike() {
        let mut baseline = Baseline::default();
        assert!(score(&mut baseline, 100.0) > ANOMALOUS);
        assert_eq!(score(&mut baseline, 0.0), 0.0);
        assert!(score(&mut baseline, 0.05) > ANOMALOUS);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_level_becomes_usual_and_a_leap_from_it_does_not(
            level in 0.01..100.0_f64,
            wobbles in prop::collection::vec(0.5..2.0_f64, 300),
        ) {
            let mut baseline = Baseline::default();
            let scores: Vec<f64> = wobbles.iter().map(|wobble| score(&mut baseline, level * wobble)).collect();
            prop_assert!(scores[60..].iter().all(|&score| score < ANOMALOUS));
            prop_assert!(score(&mut baseline, 50.0 * level) > ANOMALOUS);
        }
    }
}
