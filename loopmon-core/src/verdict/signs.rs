//! What a policy needs to know of a loop besides its verdict.

use std::collections::BTreeSet;

use loopmon_replica::{Motion, NumberKind, Stop, Test, Walk};

use crate::model::{Activity, Evidence, Finding, ReplicaEvidence, Run, Shape, Signs, Verdict, Wait};

/// A JIT compiler leaves one comparison in an empty loop, to poll for a safepoint.
const EMPTY_LOOP_COMPARISONS: u64 = 1;

const HUGE_PAGE: u64 = 2 << 20;

/// What a look's time added to the live process's resident bytes, and to the thread's count of page faults.
#[derive(Clone, Copy, Debug, Default)]
pub struct Growth {
    pub resident: u64,
    pub own_faults: u64,
    pub page_size: u64,
}

/// `earlier` is the evidence of the look before, if that found a loop.
pub fn signs(evidence: &Evidence, verdict: Verdict, earlier: Option<&Evidence>, growth: Growth) -> Signs {
    let is_suspended =
        matches!(evidence.activity, Activity::Stopped | Activity::Waiting(Wait { system_call: None, .. }));
    let is_unfinished =
        |run: &Run| run.shape().is_some() || run.report.finding == Finding::Stopped(Stop::OutOfMemory);
    let mut runs = evidence.replica.iter().flat_map(|replica| &replica.runs);
    let was_never_copied = evidence.markers.is_none()
        && evidence.activity == Activity::Running
        && evidence.replica.as_ref().is_some_and(|replica| replica.runs.is_empty());
    Signs {
        has_advanced: earlier.is_some_and(|earlier| has_advanced(earlier, evidence)),
        is_keepalive: verdict.is_loop() && is_keepalive(evidence),
        takes_memory: takes_memory(evidence, growth),
        is_inconclusive: is_suspended || was_never_copied || verdict == Verdict::Unknown,
        is_near_miss: verdict == Verdict::Busy && runs.any(is_unfinished),
        runs_statement: false,
        is_napping: evidence.activity == Activity::Napping,
        has_exited: evidence.activity == Activity::Exited,
    }
}

/// Whether the live thread achieved something between two looks: it wrote output, or a value that its loop
/// tests, and that the loop left alone in each replica, is no longer the same.
pub fn has_advanced(earlier: &Evidence, later: &Evidence) -> bool {
    if let (Some(earlier), Some(later)) = (&earlier.deadlock, &later.deadlock) {
        return !later.continues(earlier);
    }
    let (Some(earlier), Some(later)) = (&earlier.replica, &later.replica) else { return false };
    let written = earlier.surroundings.bytes_written.zip(later.surroundings.bytes_written);
    let has_written = written.is_some_and(|(then, now)| now > then);
    // An interpreter's comparisons are mostly its own, and their operands drift as it tunes itself.
    let loops = last_loop(earlier).zip(last_loop(later)).filter(|_| !later.surroundings.is_interpreted);
    has_written || loops.is_some_and(|((_, then), (_, now))| tests_other_values(then, now))
}

/// Whether the loop is empty, as `while (1);` is, in a process whose other threads do the work. One that sleeps
/// or waits for a client counts, since it may have work at any moment.
pub fn is_keepalive(evidence: &Evidence) -> bool {
    let Some(replica) = &evidence.replica else { return false };
    let is_empty = |(run, shape): (&Run, &Shape)| {
        matches!(run.report.finding, Finding::Cycle(_))
            && run.report.outside.calls.is_empty()
            && shape.iterations == 1
            && shape.comparisons <= EMPTY_LOOP_COMPARISONS
            && shape.tests.iter().all(|test| matches!(test.number, NumberKind::Integer { .. }))
            && !shape.writes_memory
    };
    replica.surroundings.other_program_threads > 0 && last_loop(replica).is_some_and(is_empty)
}

/// Whether this thread's own page faults account for at least half of what its process grew by. A fault may
/// bring in a huge page, but only a loop that a replica saw filling memory is credited with those.
pub fn takes_memory(evidence: &Evidence, growth: Growth) -> bool {
    let mut runs = evidence.replica.iter().flat_map(|replica| &replica.runs);
    let fills = runs
        .any(|run| matches!(run.report.finding, Finding::Outgrows { .. }) || run.shape().is_some_and(grows));
    let taken = growth.own_faults.saturating_mul(if fills { HUGE_PAGE } else { growth.page_size });
    growth.resident > 0 && taken >= growth.resident / 2
}

fn grows(shape: &Shape) -> bool {
    shape.fills_memory || shape.recurses || !shape.capacities.is_empty()
}

fn last_loop(replica: &ReplicaEvidence) -> Option<(&Run, &Shape)> {
    replica.runs.iter().rev().find_map(|run| Some((run, run.shape()?)))
}

/// A growing container's limits change, and a collector moves the nodes of a ring, so neither is progress.
fn tests_other_values(then: &Shape, now: &Shape) -> bool {
    let is_comparable = |shape: &Shape| !grows(shape) && shape.walk != Walk::Ring;
    let differs = |test: &Test| {
        let before = then.tests.iter().find(|other| other.at == test.at).and_then(settled_values);
        before.zip(settled_values(test)).is_some_and(|(before, after)| before != after)
    };
    is_comparable(then) && is_comparable(now) && now.tests.iter().any(differs)
}

/// Every value that one of the loop's own variables takes. A look can enter a cycle anywhere, so it is a set.
fn settled_values(test: &Test) -> Option<BTreeSet<u64>> {
    let is_complete = match test.motion {
        Motion::Constant => true,
        Motion::Cycle { period } => period <= test.values.len() as u64,
        Motion::Moving => false,
    };
    (is_complete && test.is_outermost && test.number != NumberKind::Pointer)
        .then(|| test.values.iter().copied().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Surroundings;
    use crate::verdict::samples::{cycle, evidence, steady, test, with_threads};

    fn testing(motion: Motion, values: &[u64]) -> Evidence {
        let shape = Shape { tests: vec![test(motion, values)], ..Shape::default() };
        evidence(steady(shape), Surroundings::default())
    }

    #[test]
    fn a_count_of_messages_that_rose_between_looks_is_an_advance() {
        let took = |messages| testing(Motion::Constant, &[messages]);
        assert!(has_advanced(&took(3), &took(4)));
        assert!(!has_advanced(&took(3), &took(3)));
        assert!(has_advanced(&took(3), &testing(Motion::Cycle { period: 2 }, &[3, 4])));
    }

    #[test]
    fn an_endless_loop_does_not_advance_wherever_a_look_enters_it() {
        for (motion, then, now) in [
            (Motion::Cycle { period: 2 }, [6, 8], [8, 6]),
            (Motion::Cycle { period: 1000 }, [1, 2], [501, 502]),
            (Motion::Moving, [10, 12], [900, 902]),
        ] {
            assert!(!has_advanced(&testing(motion, &then), &testing(motion, &now)), "{motion:?}");
        }
    }

    #[test]
    fn output_is_an_advance() {
        let wrote = |bytes_written| {
            evidence(cycle(Shape::default()), Surroundings { bytes_written, ..Surroundings::default() })
        };
        assert!(has_advanced(&wrote(Some(10)), &wrote(Some(16))));
        assert!(!has_advanced(&wrote(Some(10)), &wrote(Some(10))));
        assert!(!has_advanced(&wrote(None), &wrote(Some(10))));
    }

    #[test]
    fn only_an_empty_loop_beside_other_threads_is_a_keepalive() {
        let empty = Shape { iterations: 1, ..Shape::default() };
        assert!(is_keepalive(&evidence(cycle(empty.clone()), with_threads())));
        assert!(!is_keepalive(&evidence(cycle(empty.clone()), Surroundings::default())));
        assert!(!is_keepalive(&evidence(steady(empty.clone()), with_threads())));
        assert!(!is_keepalive(&evidence(cycle(Shape { iterations: 2, ..empty.clone() }), with_threads())));
        assert!(!is_keepalive(&evidence(cycle(Shape { comparisons: 9, ..empty }), with_threads())));
    }

    #[test]
    fn memory_is_taken_by_the_loop_that_fills_it() {
        let filling = Shape { fills_memory: true, ..Shape::default() };
        let (filling, plain) =
            (evidence(steady(filling), with_threads()), evidence(steady(Shape::default()), with_threads()));
        let growth = |own_faults| Growth { resident: 8 << 20, own_faults, page_size: 4096 };
        assert!(takes_memory(&plain, growth(2000)) && takes_memory(&filling, growth(4)));
        assert!(!takes_memory(&plain, growth(4)) && !takes_memory(&filling, growth(0)));
        assert!(!takes_memory(&filling, Growth { resident: 0, ..growth(2000) }));
    }
}
