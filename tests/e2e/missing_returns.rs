//! Calls that end without a matching return never crash the target, and never look overdue.

use loopmon_tests::{Fixture, Host, Process, Signal, Watch, fixtures, procfs, wait_until};

/// Runs the story, and checks that it left nothing overdue. Absence cannot be waited for, so a second process
/// then holds real calls: by the time that those are overdue, any phantom would have been.
fn leaves_no_phantom(host: &Host, fixture: Fixture, story: impl FnOnce(&mut Process, &mut Watch)) {
    let [mut target, mut witness] = [(); 2].map(|()| host.start(fixture.clone()));
    let mut watch = host.watch(&[&target, &witness], "--function timed_* --bound 400ms");

    story(&mut target, &mut watch);

    for _ in 0..2 {
        witness.send("hold");
        watch.event_where("overdue", |call| call["pid"] == witness.pid());
        witness.run("release");
    }
    target.assert_responsive();
    let mut overdue = watch.stop_without_alarm().events("overdue");
    overdue.retain(|call| call["pid"] == target.pid());
    assert!(overdue.is_empty(), "a phantom: {}", overdue[0]);
}

fn survives(fixture: Fixture, command: &str) -> Host {
    let host = Host::shared();
    leaves_no_phantom(&host, fixture, |target, _| target.run(command));
    host
}

#[test]
fn cpp_exceptions() {
    survives(fixtures::cpp_calls(), "throw 500");
}

#[test]
fn caught_rust_panics() {
    survives(fixtures::rust_calls(), "panic 500");
}

#[test]
fn recovered_go_panics() {
    survives(fixtures::go_calls(), "panic 500");
}

#[test]
fn longjmp() {
    survives(fixtures::c_calls(), "longjmp 500");
}

#[test]
fn longjmp_and_then_a_wait_deeper_than_the_abandoned_frame() {
    leaves_no_phantom(&Host::shared(), fixtures::c_calls(), |target, _| {
        target.send("longjmp_and_hold");
        target.expect("holding");
    });
}

#[test]
fn direct_tail_calls_are_timed_to_their_callees_return() {
    let host = survives(fixtures::c_calls(), "tail_call 100");
    assert_eq!(host.bound("timed_tail_call")["calls"], 100);
}

#[test]
fn indirect_tail_calls() {
    survives(fixtures::c_calls(), "indirect_tail_call 100");
}

#[test]
fn recursion_is_timed_at_every_level() {
    let host = survives(fixtures::c_calls(), "recurse 10 5");
    assert_eq!(host.bound("timed_recursion")["calls"], 50);
}

#[test]
fn recursion_deeper_than_any_table_of_open_calls() {
    // Alone, or its 10,000 traps could make it really overdue.
    leaves_no_phantom(&Host::alone(), fixtures::c_calls(), |target, _| target.run("recurse 1 5000"));
}

#[test]
fn go_stacks_that_grow_and_move() {
    let host = survives(fixtures::go_calls(), "grow 20");
    assert_ne!(host.bound("timed_growth")["calls"], 0);
}

#[test]
fn records_dropped_by_a_full_ring_buffer() {
    const FLOOD: u64 = 300_000;
    let host = Host::shared();
    leaves_no_phantom(&host, fixtures::c_calls(), |target, watch| {
        watch.process.signal(Signal::SIGSTOP);
        wait_until("loopmon is stopped", || procfs::is_stopped(watch.process.pid()));
        target.run(&format!("quick {FLOOD}"));
        watch.process.signal(Signal::SIGCONT);
        watch.process.expect_stderr(&format!("pid {} go untimed: they finish faster", target.pid()));
    });
}

#[test]
fn calls_that_find_the_table_full_are_warned_of_once() {
    let host = Host::shared();
    let mut target = host.start(fixtures::c_calls());
    let watch = host.watch(&[&target], "--function timed_recursion --overhead off --bound 1m");

    target.run("recurse 1 17000");

    let warning = format!("calls of pid {} go untimed: too many calls are open at once", target.pid());
    let stderr = watch.stop().stderr;
    assert_eq!(stderr.matches(&warning).count(), 1, "{stderr}");
}

#[test]
fn a_real_overdue_call_is_still_found_after_many_abandoned_ones() {
    let host = Host::shared();
    let mut target = host.start(fixtures::c_calls());
    let mut watch = host.watch(&[&target], "--function timed_* --bound 400ms");

    target.run("longjmp 2000");
    target.send("hold");

    assert_eq!(watch.event("overdue")["function"], "timed_work");
}
