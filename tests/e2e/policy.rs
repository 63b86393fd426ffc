//! When the action is due: `--patience`, `--act-on` and `--limit`.

use loopmon_tests::{Host, Json, Signal, Watch, fixtures};

use crate::HASTY;

#[test]
fn a_verdict_short_of_proof_must_hold_for_the_patience() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], "--bound 100ms --action kill --patience 1500ms");

    target.start_loop("ring");

    let incident = watch.incident("ended");
    assert!(incident["signals"][0].number("at_ms") >= 1500.0, "{incident:#}");
}

#[test]
#[ignore = "long: waits for a cgroup to fill"]
fn patience_is_cut_short_before_a_leaking_loop_runs_out_of_memory() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], "--bound 100ms --action kill --patience 10m");

    target.start_loop("leak");

    // At its limit it would abort.
    target.assert_dies_of(Signal::SIGKILL);
    assert_eq!(watch.incident("ended")["action"], "kill");
}

#[test]
fn the_limit_ends_a_busy_call_as_a_timeout_and_not_as_a_loop() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], &format!("{HASTY} --action kill --limit 1s"));

    target.start_loop("count 30");

    target.assert_dies_of(Signal::SIGKILL);
    let incident = watch.incident("ended");
    assert_eq!(incident["kind"], "timeout");
    assert_eq!(incident["verdict"], "busy");
    assert!(incident.number("elapsed_ms") >= 1000.0, "{incident:#}");
}

#[test]
fn the_limit_spares_a_call_that_is_asleep() {
    let host = Host::shared();
    let (mut sleeper, mut spinner) = (host.start(fixtures::c_calls()), host.start(fixtures::loops()));
    let flags = format!("{HASTY} --function timed_sleep --action kill --limit 500ms");
    let mut watch = host.watch(&[&sleeper, &spinner], &flags);

    sleeper.send("sleep");
    watch.event("overdue");
    spinner.start_loop("count 30");

    assert_eq!(watch.incident("ended")["pid"], spinner.pid());
    sleeper.run("release");
    assert_eq!(sleeper.expect("woke"), "by input");
}

#[test]
fn a_limit_with_nothing_timed_gets_a_warning() {
    let host = Host::shared();
    let target = host.start(fixtures::kinds());
    host.watch(&[&target], "--limit 1s").stop().assert_says(&["limit applies only to timed calls"]);
}

#[test]
fn the_debug_log_says_why_an_action_waits() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut command =
        host.loopmon(&format!("watch --json --pid {} --action kill --patience 1h", target.pid()));
    let mut watch = Watch::start(command.env("LOOPMON_LOG", "debug"));
    target.start_loop("ring");
    watch.process.expect_stderr("no action yet: the patience is not over");
}
