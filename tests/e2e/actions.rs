//! Each `--action`, and each outcome.

use loopmon_tests::{Host, Json, Process, Signal, Watch, fixtures, procfs, wait_until};
use serde_json::Value;

use crate::HASTY;

fn watched_loops(host: &Host, flags: &str) -> (Process, Watch) {
    let target = host.start(fixtures::loops());
    let watch = host.watch(&[&target], &format!("{HASTY} {flags}"));
    (target, watch)
}

fn signals(incident: &Value) -> Vec<&str> {
    incident.list("signals").iter().map(|sent| sent.text("signal")).collect()
}

#[test]
fn by_default_a_loop_is_only_reported() {
    let host = Host::shared();
    let (mut target, mut watch) = watched_loops(&host, "");

    let tid = target.start_loop("cycle 6 10");

    let incident = watch.incident("still_looping");
    assert_eq!(incident["tid"], tid);
    assert_eq!(incident["kind"], "loop");
    assert_eq!(incident["action"], "report");
    assert_eq!(incident["due"], true);
    assert!(incident["signals"].is_null() && incident["withheld"].is_null(), "{incident:#}");
    watch.stop();
    target.assert_responsive();
}

#[test]
fn a_reported_loop_is_followed_until_it_recovers() {
    let host = Host::shared();
    let (mut target, mut watch) = watched_loops(&host, "--action report");
    target.start_loop("ring");
    let reported = watch.incident("still_looping");

    target.run("break");

    assert_eq!(watch.incident("recovered")["id"], reported["id"]);
    watch.stop();
    let stored = host.incidents();
    assert!(stored.len() == 1 && stored[0]["outcome"] == "recovered", "{stored:#?}");
}

#[test]
fn a_reported_loop_that_someone_else_kills_is_ended_by_other() {
    let host = Host::shared();
    let (mut target, mut watch) = watched_loops(&host, "");
    target.start_loop("cycle 6 10");
    let reported = watch.incident("still_looping");

    target.signal(Signal::SIGKILL);

    let incident = watch.incident("ended_by_other");
    assert_eq!(incident["id"], reported["id"]);
    assert_eq!(incident["action"], "report");
}

#[test]
fn kill_sends_sigkill_and_counts_the_threads_that_go_too() {
    let host = Host::shared();
    let (mut target, mut watch) = watched_loops(&host, "--action kill");

    target.start_loop("cycle 6 10");

    target.assert_dies_of(Signal::SIGKILL);
    let incident = watch.incident("ended");
    assert_eq!(signals(&incident), ["SIGKILL"]);
    assert_eq!(incident["other_threads"], 1);
    assert_eq!(incident.number("cpu_after_percent"), 0.0);
    watch.finish();
}

#[test]
fn terminate_stops_at_sigterm_if_that_is_enough() {
    let host = Host::shared();
    let (mut target, mut watch) = watched_loops(&host, "--action terminate");

    target.start_loop("cycle 6 10");

    target.assert_dies_of(Signal::SIGTERM);
    let incident = watch.incident("ended");
    assert_eq!(incident["action"], "terminate");
    assert_eq!(signals(&incident), ["SIGTERM"]);
}

#[test]
fn terminate_kills_a_process_that_outlasts_the_grace() {
    let host = Host::shared();
    let (mut target, mut watch) = watched_loops(&host, "--action terminate --grace 700ms");
    target.send(&format!("catch {}", Signal::SIGTERM as i32));

    target.start_loop("cycle 6 10");

    target.expect("caught");
    target.assert_dies_of(Signal::SIGKILL);
    let incident = watch.incident("ended");
    assert_eq!(signals(&incident), ["SIGTERM", "SIGKILL"]);
    let grace = incident["signals"][1].number("at_ms") - incident["signals"][0].number("at_ms");
    assert!((700.0..5000.0).contains(&grace), "{incident:#}");
}

#[test]
fn terminate_spares_a_process_that_recovers_within_the_grace() {
    let host = Host::shared();
    let (mut target, mut watch) = watched_loops(&host, "--action terminate --grace 1m");
    target.send(&format!("catch {}", Signal::SIGTERM as i32));
    target.start_loop("ring");
    target.expect("caught");

    target.run("break");

    let incident = watch.event_where("incident", |incident| incident["outcome"] != "still_looping");
    assert_eq!(signals(&incident), ["SIGTERM"]);
    watch.stop();
    target.assert_responsive();
}

#[test]
fn stop_freezes_the_process_for_a_debugger() {
    let host = Host::shared();
    let (mut target, mut watch) = watched_loops(&host, "--action stop");

    target.start_loop("cycle 6 10");

    let incident = watch.incident("still_looping");
    assert_eq!(incident["action"], "stop");
    assert!(incident.number("cpu_after_percent") < 20.0, "{incident:#}");
    wait_until("the process is stopped", || procfs::is_stopped(target.pid()));
    watch.stop();
    assert!(procfs::is_stopped(target.pid()));
    target.signal(Signal::SIGCONT);
    target.assert_responsive();
}

#[test]
fn a_named_signal_goes_to_the_looping_thread() {
    let host = Host::shared();
    let (mut target, mut watch) = watched_loops(&host, "--action SIGUSR1");
    let number = Signal::SIGUSR1 as i32;
    target.send(&format!("catch {number}"));

    let tid = target.start_loop("ring");

    assert_eq!(target.expect("caught"), format!("{number} on {tid}"));
    target.run("break");
    let incident = watch.event_where("incident", |incident| incident["outcome"] != "still_looping");
    assert_eq!(incident["action"], "SIGUSR1");
    assert_eq!(signals(&incident), ["SIGUSR1"]);
    target.assert_responsive();
}

#[test]
fn a_stopped_process_that_is_continued_is_left_running_and_still_followed() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], &format!("{HASTY} --action stop"));
    target.start_loop("ring");
    let stopped = watch.incident("still_looping");
    wait_until("the process is stopped", || procfs::is_stopped(target.pid()));

    target.signal(Signal::SIGCONT);

    let continued = watch.incident("still_looping");
    assert!(continued.text("withheld").contains("continued"), "{continued:#}");
    assert!(continued.number("cpu_after_percent") > 0.0, "{continued:#}");
    target.run("break");
    assert_eq!(watch.incident("recovered")["id"], stopped["id"]);
}
