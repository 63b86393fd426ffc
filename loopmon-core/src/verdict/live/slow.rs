//! Picks the quantities that may count the passes of a slow loop, for the next look to compare.

use super::progress::is_lasting;
use super::series::summarise;
use crate::model::{Measure, Number, Series, Trend};

/// A number this near to a clock's seconds is the time, which moves whatever the loop achieves.
const NEAR_A_CLOCK: f64 = 30.0;

/// Its last value, if it stood still or went one way in too few steps for a trend. `clocks` are in seconds.
pub fn count(series: &Series, clocks: &[f64]) -> Option<i64> {
    let is_slow = series.trend == Trend::Constant || series.is_steady() && !is_lasting(series);
    let is_time = clocks.iter().any(|now| (series.last() - now).abs() < NEAR_A_CLOCK);
    match series.values.last().filter(|_| is_slow && !is_time)? {
        &Number::Integer(value) => value.try_into().ok(),
        _ => None,
    }
}

/// The same of a word's lower and upper half. A word may hold two numbers, and a tagged integer is in the upper half.
pub fn halves(readings: &[(f64, u64)], clocks: &[f64]) -> [Option<i64>; 2] {
    let series = |part: fn(u64) -> i64| {
        let parts = readings.iter().map(|&(seconds, word)| (seconds, Number::Integer(part(word).into())));
        summarise(String::new(), Measure::Word, 0, &parts.collect::<Vec<_>>())
    };
    let slow = |part| count(&series(part)?, clocks);
    // A counter that races carries into its upper half every few seconds.
    let races = series(u64::cast_signed).is_some_and(|whole| is_lasting(&whole));
    [slow(|word| (word as i32).into()), slow(|word| word.cast_signed() >> 32).filter(|_| !races)]
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 1_800_000_000;

    fn of(words: [u64; 6]) -> [Option<i64>; 2] {
        let readings: Vec<_> =
            words.into_iter().zip(0..).map(|(word, at)| (f64::from(at) / 5.0, word)).collect();
        halves(&readings, &[NOW as f64])
    }

    #[test]
    fn a_count_may_be_in_either_half() {
        assert_eq!(of([7, 7, 7, 8, 8, 8]), [Some(8), Some(0)]);
        assert_eq!(of([7, 7, 7, 8, 8, 8].map(|count| count << 32)), [Some(0), Some(8)]);
        assert_eq!(of([5, 90, 2, 41, 3, 17].map(|other| 7 << 32 | other)), [None, Some(7)]);
    }

    #[test]
    fn neither_a_clock_nor_the_carry_of_a_racing_counter_is_one() {
        assert_eq!(of([0, 0, 0, 1, 1, 1].map(|seconds| NOW + seconds))[0], None);
        assert_eq!(of([20, 21, 22, 23, 24, 25].map(|step| step * 200_000_000)), [None, None]);
    }
}
