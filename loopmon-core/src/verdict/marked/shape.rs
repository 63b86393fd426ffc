//! The pattern in consecutive samples, whatever it means for the loop.

use super::condition::{Condition, Sample};

const LONGEST_PERIOD: usize = 1000;
/// Fewer samples than this can fall into a pattern by chance.
pub const FEWEST_CONVINCING: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    TooFew,
    /// The last samples repeat. A constant has period 1.
    Periodic(usize),
    /// The gap between the variable and its bound never turns.
    Monotone,
    Erratic,
}

pub fn of(condition: Condition, samples: &[Sample]) -> Shape {
    if samples.len() < 3 {
        Shape::TooFew
    } else if let Some(period) = period(samples) {
        Shape::Periodic(period)
    } else if is_monotone(condition, samples.iter()) {
        Shape::Monotone
    } else {
        Shape::Erratic
    }
}

/// The shortest period that holds for two rounds and more, and through the second half at least.
fn period(samples: &[Sample]) -> Option<usize> {
    if samples.iter().all(|sample| sample.values() == samples[0].values()) {
        return Some(1);
    }
    (1..=LONGEST_PERIOD).find(|&period| {
        let length = (2 * period + FEWEST_CONVINCING).max(samples.len() / 2);
        samples.len().checked_sub(length).is_some_and(|start| {
            let tail = &samples[start..];
            tail.iter().zip(&tail[period..]).rev().all(|(earlier, later)| earlier.values() == later.values())
        })
    })
}

pub fn is_monotone<'a>(condition: Condition, mut samples: impl Iterator<Item = &'a Sample>) -> bool {
    let Some(mut previous) = samples.next() else { return true };
    let (mut never_falls, mut never_rises) = (true, true);
    for sample in samples {
        let movement = condition.movement(previous, sample);
        never_falls &= movement >= 0.0;
        never_rises &= movement <= 0.0;
        previous = sample;
    }
    never_falls || never_rises
}
