//! Refuses a report that no honest replica would make, before it reaches the output or the store.

use loopmon_replica::{Closing, Finding, Report, Test};

/// Each is several times what a replica sends.
const MOST_ITEMS: usize = 64;
const LONGEST_TEXT: usize = 400;

pub fn is_plausible(report: &Report) -> bool {
    let is_short = |test: &Test| test.values.len() <= MOST_ITEMS;
    report.outside.calls.len() <= MOST_ITEMS
        && match &report.finding {
            Finding::Cycle(shape) | Finding::Steady(shape) => {
                shape.tests.len().max(shape.inputs.len()) <= MOST_ITEMS && shape.tests.iter().all(is_short)
            }
            Finding::Closing(Closing { test, clock_seconds, .. }) => {
                is_short(test) && clock_seconds.is_none_or(f64::is_finite)
            }
            Finding::Undecided(why) => why.len() <= LONGEST_TEXT,
            _ => true,
        }
}
