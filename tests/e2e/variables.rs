//! What marked variables say about a loop.

use loopmon_tests::{Host, Json, fixtures};
use serde_json::Value;

use crate::HASTY;

fn verdict_on(command: &str) -> Value {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], HASTY);
    let tid = target.start_loop(command);
    watch.loop_verdict(tid)
}

/// The loop is overdue and looked at, under a policy with no patience, and runs to its end.
fn spared(command: &str) {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], "--bound 100ms --action kill --patience 0s");
    let tid = target.start_loop(command);
    assert_eq!(watch.event_where("verdict", |verdict| verdict["tid"] == tid)["verdict"], "busy");
    target.expect("done");
    watch.event_where("cleared", |cleared| cleared["tid"] == tid);
    watch.stop_without_alarm();
}

#[test]
fn a_short_cycle_is_shown_with_its_values_and_place() {
    let verdict = verdict_on("cycle 6 10");
    let x = verdict.variable("x");
    assert_eq!(x["pattern"], "cycle");
    assert_eq!(x["period"], 2);
    let mut values: Vec<_> = x.list("values").iter().map(Value::as_i64).collect();
    values.sort_unstable();
    assert_eq!(values, [Some(6), Some(8)]);
    assert_eq!(verdict["loop"]["function"], "cycle");
    assert!(verdict["loop"].text("file").ends_with("loops.c"), "{verdict:#}");
}

#[test]
fn a_cycle_of_1000_is_found_after_a_lead_in_that_looks_healthy() {
    let verdict = verdict_on("long_cycle 1");
    assert!(verdict.list("variables").iter().any(|variable| variable["period"] == 1000), "{verdict:#}");
}

#[test]
fn a_counter_past_its_end_is_a_runaway() {
    let verdict = verdict_on("count_past_the_end");
    assert_eq!(verdict.variable("i")["pattern"], "rising", "{verdict:#}");
}

#[test]
fn nan_never_meets_its_exit() {
    let verdict = verdict_on("nan");
    assert_eq!(verdict.variable("x")["pattern"], "nan", "{verdict:#}");
}

#[test]
fn a_float_that_absorbs_its_step_is_stuck() {
    let verdict = verdict_on("absorbed");
    assert_eq!(verdict.variable("x")["pattern"], "absorbed", "{verdict:#}");
}

#[test]
fn a_stuck_inner_loop_is_found() {
    let verdict = verdict_on("stuck_inner");
    assert_eq!(verdict.variable("column")["period"], 8, "{verdict:#}");
}

#[test]
fn a_stuck_outer_loop_is_found_though_its_inner_loop_keeps_finishing() {
    let verdict = verdict_on("stuck_outer");
    assert_eq!(verdict.variable("row")["period"], 8, "{verdict:#}");
}

#[test]
fn an_inner_loop_that_repeats_is_healthy_while_the_outer_one_advances() {
    spared("nested 2");
}

#[test]
fn an_inner_loop_that_keeps_finishing_is_healthy_though_the_outer_one_is_unmarked() {
    spared("rounds 2");
}

#[test]
fn a_constant_flag_is_no_evidence() {
    spared("until_done 2");
}

#[test]
fn two_threads_in_one_loop_are_judged_apart() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], HASTY);

    let healthy = target.start_loop("count 2");
    let stuck = target.start_loop("count_past_the_end");

    watch.loop_verdict(stuck);
    watch.event_where("cleared", |cleared| cleared["tid"] == healthy);
    let mut verdicts = watch.stop().events("verdict");
    verdicts.retain(|verdict| verdict["tid"] == healthy);
    assert!(
        !verdicts.is_empty() && verdicts.iter().all(|verdict| verdict["verdict"] == "busy"),
        "{verdicts:#?}"
    );
}

#[test]
fn markers_are_disarmed_between_looks() {
    let host = Host::alone();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], HASTY);

    target.start_loop("count 2");

    // A probe that stayed in the loop would make it ten times as slow.
    let cleared = watch.event("cleared");
    assert!(cleared.number("elapsed_ms") < 5000.0, "{cleared}");
}
