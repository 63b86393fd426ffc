//! Learning how long a call may take.

use std::process::Command;

use loopmon_tests::{Fixture, Host, Json, Process, fixtures};
use serde_json::Value;

use crate::HASTY;

/// One life of a program and its watch. The program is always at the same path, as a deployed one is.
fn train(host: &Host, fixture: Fixture, calls: u32) {
    let mut target = Process::start(&mut Command::new(host.install(&fixture.build(), "app")));
    let watch = host.watch(&[&target], "--function timed_work");
    target.run(&format!("quick {calls}"));
    target.close_input();
    watch.finish();
}

/// The `overdue` event of a held call, in a new process under a new watch.
fn overdue(host: &Host, fixture: Fixture, flags: &str) -> Value {
    let mut target = Process::start(&mut Command::new(host.install(&fixture.build(), "app")));
    let mut watch = host.watch(&[&target], &format!("--function timed_work {flags}"));
    target.send("hold");
    watch.event("overdue")
}

#[test]
fn emti_is_the_95_percent_interval_of_the_mean() {
    let host = Host::shared();
    train(&host, fixtures::c_calls(), 100);

    let row = host.bound("timed_work");
    assert_eq!(row["calls"], 100);
    let (mean, high) = (row.number("mean_ms"), row.number("emti_high_ms"));
    let half_width = 1.96 * row.number("stddev_ms") / 100_f64.sqrt();
    assert!(mean > 0.0 && row.number("emti_low_ms") <= mean, "{row:#}");
    assert!((high - mean - half_width).abs() <= half_width * 0.1, "{row:#}");
    assert!(row.number("bound_ms") >= high, "{row:#}");
}

#[test]
fn the_bound_is_a_second_until_there_are_30_calls() {
    let host = Host::shared();
    train(&host, fixtures::c_calls(), 29);
    assert_eq!(overdue(&host, fixtures::c_calls(), "").number("bound_ms"), 1000.0);
}

#[test]
fn what_was_learned_outlives_the_watch_and_the_process() {
    let host = Host::shared();
    train(&host, fixtures::c_calls(), 20);
    train(&host, fixtures::c_calls(), 20);

    let row = host.bound("timed_work");
    assert_eq!(row["calls"], 40);
    assert!((50.0..1000.0).contains(&row.number("bound_ms")), "{row:#}");
    let call = overdue(&host, fixtures::c_calls(), "--bound auto");
    assert!((call.number("bound_ms") - row.number("bound_ms")).abs() < 0.01, "{call} against {row:#}");
}

#[test]
fn bound_emti_uses_the_intervals_upper_end() {
    let host = Host::shared();
    train(&host, fixtures::c_calls(), 100);

    let high = host.bound("timed_work").number("emti_high_ms");
    let call = overdue(&host, fixtures::c_calls(), "--bound emti");
    assert!((call.number("bound_ms") - high).abs() < 0.001, "{call} against {high}");
}

#[test]
fn a_fixed_bound_overrides_what_was_learned() {
    let host = Host::shared();
    train(&host, fixtures::c_calls(), 100);
    assert_eq!(overdue(&host, fixtures::c_calls(), "--bound 350ms").number("bound_ms"), 350.0);
}

#[test]
fn a_new_build_starts_afresh() {
    let host = Host::shared();
    let new_build = fixtures::c_calls().flag("-DBUILD=2");
    train(&host, fixtures::c_calls(), 100);
    train(&host, new_build.clone(), 10);

    let mut calls: Vec<_> = host.bounds().iter().map(|row| row["calls"].as_u64()).collect();
    calls.sort_unstable();
    assert_eq!(calls, [Some(10), Some(100)]);
    assert_eq!(overdue(&host, new_build, "").number("bound_ms"), 1000.0);
}

#[test]
fn a_call_that_looped_is_not_learned_even_if_it_returns() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], HASTY);
    target.start_loop("cycle 1 10");
    target.expect("done");

    let tid = target.start_loop("ring");
    watch.loop_verdict(tid);
    target.run("break");
    watch.incident("recovered");
    watch.stop();

    let mut learned = host.bounds();
    learned.retain(|row| row["calls"] != 0);
    assert_eq!(learned.len(), 1, "{learned:#?}");
    assert_eq!(learned[0]["function"], "cycle");
}

#[test]
fn a_call_that_was_ended_is_not_learned() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], &format!("{HASTY} --action kill"));
    target.start_loop("cycle 1 10");
    target.expect("done");

    target.send("cycle 6 10");
    watch.incident("ended");
    watch.finish();

    let row = host.bound("cycle");
    assert!(row["calls"] == 1 && row.number("mean_ms") < 100.0, "{row:#}");
}

#[test]
fn bounds_prints_a_table_for_people() {
    let host = Host::shared();
    train(&host, fixtures::c_calls(), 123);

    let table = host.run("bounds");
    table.assert_code(0);
    assert!(
        table.stdout.lines().any(|row| row.contains("timed_work") && row.contains("123")),
        "{}",
        table.stdout
    );
}
