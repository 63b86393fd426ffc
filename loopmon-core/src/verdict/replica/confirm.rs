//! Whether two runs, from different pauses, found the same loop. No inference rests on less.

use loopmon_replica::{Motion, NumberKind, Stop, Test};

use crate::model::{Finding, ReplicaEvidence, Run, Shape, Task};

/// A pass of this many comparisons may read more pages than a pause can copy, and does not come out
/// equally long twice by chance.
const LONG_PASS: u64 = 1000;

/// Returns the later of the two.
pub fn confirmed(evidence: &ReplicaEvidence) -> Option<&Run> {
    let mut loops = evidence.runs.iter().rev().filter_map(|run| Some((run, run.shape()?)));
    let (later, now) = loops.next()?;
    let (earlier, then) = loops.find(|(run, _)| !is_glance(run))?;
    let is_informative = |run: &&Run| run.report.finding != Finding::Stopped(Stop::OutOfTime);
    let is_last_word = evidence.runs.iter().rfind(is_informative).is_some_and(|last| last.shape().is_some());
    let is_same_frame = then.stack_pointer == now.stack_pointer || then.head == now.head;
    let is_same_work = evidence.surroundings.is_interpreted || !has_other_constants(then, now);
    // Links that were copied at different times can close a ring which the program never had.
    let is_real = earlier.is_consistent
        || later.is_consistent
        || is_equally_long(then, now) && (now.fills_memory || now.comparisons >= LONG_PASS);
    let is_thorough = !is_glance(later) || is_equally_long(then, now);
    let has_arrived = [earlier, later].iter().any(|run| !run.report.outside.has_outrun_clock);
    (is_last_word && has_arrived && is_same_frame && is_same_work && is_real && is_thorough).then_some(later)
}

fn is_glance(run: &Run) -> bool {
    matches!(run.task, Task::Glance { .. })
}

fn has_other_constants(then: &Shape, now: &Shape) -> bool {
    let is_fixed = |test: &&Test| {
        test.is_outermost && test.motion == Motion::Constant && test.number != NumberKind::Pointer
    };
    now.tests.iter().filter(is_fixed).any(|test| {
        then.tests.iter().filter(is_fixed).any(|other| other.at == test.at && other.values != test.values)
    })
}

/// Within what a runtime's occasional checks add.
fn is_equally_long(then: &Shape, now: &Shape) -> bool {
    then.iterations == now.iterations && then.comparisons.abs_diff(now.comparisons) <= now.comparisons / 50
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::Report;

    fn trace(is_consistent: bool, comparisons: u64, fills_memory: bool) -> Run {
        let shape = Shape { iterations: 1, comparisons, fills_memory, ..Shape::default() };
        Run {
            task: Task::Trace { capacities: Vec::new() },
            budget: Duration::ZERO,
            at: Duration::ZERO,
            took: Duration::ZERO,
            is_consistent,
            resident: 0,
            report: Report { finding: Finding::Steady(shape), outside: Default::default() },
        }
    }

    fn agree(runs: [Run; 2]) -> bool {
        confirmed(&ReplicaEvidence { runs: runs.into(), ..Default::default() }).is_some()
    }

    #[test]
    fn rings_in_torn_copies_confirm_nothing() {
        assert!(!agree([trace(false, 796, false), trace(false, 12, false)]));
        assert!(!agree([trace(false, 2, false), trace(false, 2, false)]));
        assert!(agree([trace(false, 2, false), trace(true, 2, false)]));
    }

    #[test]
    fn a_loop_that_no_pause_can_copy_is_confirmed_by_its_length() {
        assert!(agree([trace(false, 493, true), trace(false, 492, true)]));
        assert!(!agree([trace(false, 493, true), trace(false, 300, true)]));
        assert!(agree([trace(false, 200_000, false), trace(false, 200_000, false)]));
    }

    #[test]
    fn a_loop_that_lies_past_a_deadline_has_not_been_reached() {
        let mut ahead = trace(true, 2, false);
        ahead.report.outside.has_outrun_clock = true;
        assert!(!agree([ahead.clone(), ahead.clone()]));
        assert!(agree([ahead, trace(true, 2, false)]));
    }

    #[test]
    fn a_glance_confirms_only_a_whole_trace() {
        let glance =
            |length| Run { task: Task::Glance { capacities: Vec::new() }, ..trace(true, length, false) };
        assert!(agree([trace(true, 100, false), glance(100)]));
        assert!(!agree([trace(true, 100, false), glance(50)]));
        assert!(!agree([glance(100), glance(100)]));
    }
}
