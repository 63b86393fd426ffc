//! What follows when the first response is not the end of it.

use loopmon_tests::{Host, Json, Signal, fixtures, procfs, wait_until};

use crate::{HASTY, pausing};

#[test]
fn sigkill_never_rests_on_a_look_from_early_in_the_grace() {
    let host = Host::alone();
    let mut target = host.start(pausing::fixture());
    let mut watch = host.watch(&[&target], &format!("{HASTY} --action terminate --grace 3s"));
    target.start_loop("ring");

    // It goes on to healthy work, so its CPU shows no change.
    target.send("break_after_sigterm 2.7");

    let incident = watch.event_where("incident", |incident| incident["outcome"] != "still_looping");
    assert_eq!(incident.list("signals").len(), 1, "{incident:#}");
    target.assert_responsive();
}

#[test]
fn a_process_that_is_stopped_within_the_grace_is_killed_only_once_it_loops_again() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], &format!("{HASTY} --action terminate --grace 2s"));
    target.send(&format!("catch {}", Signal::SIGTERM as i32));
    target.start_loop("cycle 6 10");
    target.expect("caught");

    target.signal(Signal::SIGSTOP);

    assert_eq!(watch.incident("still_looping").list("signals").len(), 1);
    target.signal(Signal::SIGCONT);
    target.assert_dies_of(Signal::SIGKILL);
    watch.incident("ended");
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

#[test]
fn a_timeout_that_proves_to_be_a_loop_stays_one_incident() {
    let host = Host::shared();
    let mut target = host.start(pausing::fixture());
    let mut watch = host.watch(&[&target], &format!("{HASTY} --function timed_* --limit 200ms"));
    target.start_loop("work_then_ring 100");
    let timeout = watch.event_where("incident", |incident| incident["kind"] == "timeout");
    target.send("end_work");
    watch.event_where("incident", |incident| incident["kind"] == "loop");

    target.signal(Signal::SIGKILL);

    assert_eq!(watch.incident("ended_by_other")["id"], timeout["id"]);
    watch.finish();
    assert_eq!(host.incidents().len(), 1);
}
