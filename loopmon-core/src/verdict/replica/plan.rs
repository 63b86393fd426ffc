//! Decides which replica to run next, and when a look has seen enough.

use std::collections::BTreeSet;
use std::time::Duration;

use loopmon_replica::{CallResult, Motion, Stop};

use super::confirm::confirmed;
use super::growth::{Trend, trend};
use super::{has_company, proof, shows_progress};
use crate::model::{Finding, ReplicaEvidence, Run, RunPlan, Task};

const SHORT_RECURRENCE: Duration = Duration::from_millis(25);
const LONG_RECURRENCE: Duration = Duration::from_millis(600);
const TRACE: Duration = Duration::from_millis(2500);
/// Between two runs that are to agree, or to show a speed.
const INTERVAL: Duration = Duration::from_millis(120);
const MOST_RUNS: usize = 24;
/// A run from pages that were copied at different times can go astray, but teaches the next which to copy.
const MOST_ASTRAY: usize = 10;
const MOST_SAME_STOPS: usize = 4;
/// A collection or a compilation can spoil one trace.
const MOST_UNCLEAR_TRACES: usize = 3;
/// Whether a counter on the heap can be fast-forwarded depends on where in the loop the thread was paused.
const MOST_UNDECIDED_TRACES: usize = 6;
/// A first run can find the runtime spinning on a lock that another thread held at the pause.
const MOST_LOOPS: usize = 4;
const MOST_CYCLES: usize = 5;

/// What the replica is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Judge,
    /// Marked variables already show a loop: prove it, or find that it gets somewhere.
    CrossCheck,
    Nothing,
}

pub fn next_run(evidence: &ReplicaEvidence, purpose: Purpose, time_left: Duration) -> Option<RunPlan> {
    let mut plan = wanted_run(evidence, purpose).filter(|plan| plan.delay < time_left)?;
    let steady =
        evidence.runs.iter().rfind(|run| matches!(run.task, Task::Trace { .. }) && run.shape().is_some());
    if let Task::Trace { capacities } = &mut plan.task
        && steady.is_some_and(|run| plan.delay + 2 * run.took > time_left)
    {
        plan.task = Task::Glance { capacities: std::mem::take(capacities) };
    }
    Some(plan)
}

fn wanted_run(evidence: &ReplicaEvidence, purpose: Purpose) -> Option<RunPlan> {
    let runs = &evidence.runs[..];
    let count = |is_wanted: &dyn Fn(&Run) -> bool| runs.iter().filter(|run| is_wanted(run)).count();
    let recur = |budget| Some(RunPlan { delay: Duration::ZERO, task: Task::Recur, budget });
    let trace = |delay| {
        let capacities = runs.iter().flat_map(|run| match &run.report.finding {
            Finding::Outgrows { at } => std::slice::from_ref(at),
            _ => run.shape().map_or(&[][..], |shape| &shape.capacities),
        });
        let capacities = BTreeSet::from_iter(capacities.copied()).into_iter().collect();
        Some(RunPlan { delay, task: Task::Trace { capacities }, budget: TRACE })
    };
    let Some(last) = runs.last() else { return recur(SHORT_RECURRENCE) };
    let again = |delay| Some(RunPlan { delay, task: last.task.clone(), budget: last.budget });
    if runs.len() >= MOST_RUNS || proof(evidence).is_some() {
        return None;
    }
    let loops = count(&|run| run.shape().is_some());
    // A recursion keeps reaching pages of its stack that no earlier run has asked for, so half its copies are torn.
    let awaits_whole_copy =
        count(&|run| run.shape().is_some_and(|shape| shape.recurses) && !run.is_consistent) == loops;
    let most_loops = match purpose {
        Purpose::Judge if awaits_whole_copy => MOST_ASTRAY,
        Purpose::Judge => MOST_LOOPS,
        _ => 1,
    };
    let is_settled = confirmed(evidence).is_some() || loops >= most_loops;
    let has_traced = count(&|run| run.task != Task::Recur) > 0;
    let has_recurred_long = count(&|run| run.task == Task::Recur && run.budget > SHORT_RECURRENCE) > 0;
    let retries = last.report.outside.calls.iter().any(|call| matches!(call.result, CallResult::Error(_)));

    match &last.report.finding {
        Finding::Closing(closing) => {
            let is_measurable = !closing.is_inner && closing.clock_seconds.is_none();
            trace(INTERVAL).filter(|_| {
                is_measurable && count(&|run| matches!(run.report.finding, Finding::Closing(_))) < 2
            })
        }
        _ if runs.iter().any(shows_progress) => None,
        Finding::Cycle(shape) => {
            let may_be_proved = !last.is_consistent
                && !last.report.outside.asks
                && !has_company(&evidence.surroundings, shape);
            match count(&|run| matches!(run.report.finding, Finding::Cycle(_))) {
                cycles if may_be_proved && cycles < MOST_CYCLES => again(Duration::ZERO),
                _ => again(INTERVAL).filter(|_| !is_settled),
            }
        }
        Finding::Steady(shape) => {
            let is_still = shape.tests.iter().all(|test| test.motion != Motion::Moving);
            let may_be_proved =
                is_still && !last.report.outside.asks && !has_company(&evidence.surroundings, shape);
            let may_leak = shape.fills_memory && shape.capacities.is_empty() && trend(runs) == Trend::Rising;
            match is_settled {
                false => trace(INTERVAL),
                true if may_leak && loops < most_loops => trace(2 * INTERVAL),
                true => recur(LONG_RECURRENCE / 4).filter(|_| may_be_proved && !has_recurred_long),
            }
        }
        Finding::Outgrows { .. } => trace(Duration::ZERO),
        // System calls are slow in a replica, and slower in a trace, so a pass of many needs longer to recur.
        Finding::Stopped(Stop::OutOfTime) if retries && !has_traced && !has_recurred_long => {
            recur(LONG_RECURRENCE)
        }
        Finding::Stopped(Stop::OutOfTime) if !has_traced => trace(Duration::ZERO),
        Finding::Stopped(Stop::OutOfTime | Stop::OutOfMemory | Stop::Instruction { .. }) => None,
        Finding::Stopped(stop) => {
            let is_stopped =
                |run: &Run| run.task == last.task && matches!(run.report.finding, Finding::Stopped(_));
            let is_same = |run: &Run| is_stopped(run) && run.report.finding == last.report.finding;
            let tries = match stop {
                // A thread that shares an interpreter's lock is often caught without it.
                Stop::Waits(_) => MOST_ASTRAY,
                Stop::Faults { .. } if !last.is_consistent => MOST_ASTRAY,
                _ => MOST_SAME_STOPS,
            };
            match count(&is_stopped) {
                // Running freely reaches a collection that needs other threads, where a trace can stop short of it.
                3.. if !has_traced && *stop != Stop::Exits => trace(Duration::ZERO),
                astray => again(Duration::ZERO).filter(|_| count(&is_same) < tries && astray < MOST_ASTRAY),
            }
        }
        Finding::SlowProgress { .. }
        | Finding::NewData
        | Finding::Irregular { .. }
        | Finding::Undecided(_) => {
            let unclear = count(&|run| run.task != Task::Recur && run.shape().is_none());
            let is_worth_another = !last.is_consistent || runs.iter().any(|run| run.shape().is_some());
            let is_unlucky =
                matches!(last.report.finding, Finding::Undecided(_)) && unclear < MOST_UNDECIDED_TRACES;
            match is_unlucky || is_worth_another && unclear < MOST_UNCLEAR_TRACES {
                true => trace(Duration::ZERO),
                // A cycle that is too long for a window looks like new data, or like no pattern at all.
                false => recur(LONG_RECURRENCE).filter(|_| !has_recurred_long && purpose == Purpose::Judge),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn after_running_out_of_time(budgets: &[Duration], calls: &Value) -> RunPlan {
        let run = |budget: &Duration| {
            let outside = json!({"reads_clock": false, "naps": false, "asks": true, "calls": calls});
            serde_json::from_value(json!({
                "task": "Recur", "budget": budget, "at": budget, "took": budget, "is_consistent": true, "resident": 0,
                "report": {"finding": {"stopped": "out_of_time"}, "outside": outside},
            }))
            .unwrap()
        };
        let evidence = ReplicaEvidence { runs: budgets.iter().map(run).collect(), ..Default::default() };
        next_run(&evidence, Purpose::Judge, Duration::from_secs(5)).unwrap()
    }

    #[test]
    fn only_a_retry_gets_longer_to_recur_before_it_is_traced() {
        let failing = json!([{"call": 21, "descriptor": null, "subject": "awaited", "result": {"error": 2}}]);
        let second = after_running_out_of_time(&[SHORT_RECURRENCE], &failing);
        assert_eq!((second.task, second.budget), (Task::Recur, LONG_RECURRENCE));
        assert_eq!(after_running_out_of_time(&[SHORT_RECURRENCE, LONG_RECURRENCE], &failing).budget, TRACE);
        assert_eq!(after_running_out_of_time(&[SHORT_RECURRENCE], &json!([])).budget, TRACE);
    }
}
