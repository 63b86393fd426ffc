//! Refuses a report that no honest replica would make, before it reaches the output or the store.

use loopmon_replica::{Closing, Finding, Holder, LONGEST_SUBJECT, Report, Test};

/// Each is well over what a replica sends.
const MOST_ITEMS: usize = 64;
const LONGEST_TEXT: usize = 400;

pub fn is_plausible(report: &Report) -> bool {
    let is_short = |test: &Test| test.values.len() <= MOST_ITEMS;
    report.outside.calls.len() <= MOST_ITEMS
        && report
            .outside
            .calls
            .iter()
            .flat_map(|call| &call.subject)
            .all(|text| text.len() <= LONGEST_SUBJECT)
        && match &report.finding {
            Finding::Cycle(shape) | Finding::Steady(shape) => {
                let stretches =
                    if let Some(Holder::Call { runs, .. }) = &shape.holder { runs.len() } else { 0 };
                let lengths = [
                    shape.tests.len(),
                    shape.inputs.len(),
                    shape.body.len(),
                    shape.capacities.len(),
                    stretches,
                ];
                lengths.iter().all(|&length| length <= MOST_ITEMS) && shape.tests.iter().all(is_short)
            }
            Finding::Closing(Closing { test, clock_seconds, .. }) => {
                is_short(test) && clock_seconds.is_none_or(f64::is_finite)
            }
            Finding::Undecided(why) => why.len() <= LONGEST_TEXT,
            _ => true,
        }
}

#[cfg(test)]
mod tests {
    use loopmon_replica::{Outside, Shape};

    use super::*;

    #[test]
    fn a_forged_report_cannot_swell_the_evidence() {
        let accepts = |finding| is_plausible(&Report { finding, outside: Outside::default() });
        let many = vec![0; MOST_ITEMS + 1];
        assert!(accepts(Finding::Cycle(Shape::default())));
        assert!(!accepts(Finding::Cycle(Shape { body: many.clone(), ..Shape::default() })));
        assert!(!accepts(Finding::Steady(Shape { capacities: many, ..Shape::default() })));
        assert!(!accepts(Finding::Undecided("x".repeat(LONGEST_TEXT + 1))));
    }
}
