//! A worker that leaves its loop after the deciding copy is not signalled.

use std::process::Command;
use std::time::Duration;

use loopmon_tests::{DEADLINE, Fixture, Host, Process, Signal, fixtures, procfs};
use serde_json::Value;

/// The target counts each pause as a sleep.
fn pauses(target: &Process) -> Option<u64> {
    procfs::status(target.pid(), "voluntary_ctxt_switches")?
        .parse()
        .ok()
        .filter(|_| !procfs::has_exited(target.pid()))
}

/// Rescues it after that many pauses. Returns how many there were, and whether it was killed after its rescue.
fn trial(host: &Host, command: &mut Command, rescue_after: u64) -> (u64, bool) {
    let _ = std::fs::remove_dir(host.path("rescued"));
    let mut target = Process::start(command.current_dir(host.path("")));
    let (before, mut seen) = (pauses(&target).unwrap(), 0);
    let mut watch = host.watch(&[&target], "--action kill --patience 0s");
    let deadline = std::time::Instant::now() + DEADLINE;
    while let Some(count) = pauses(&target).filter(|_| seen < rescue_after) {
        assert!(
            std::time::Instant::now() < deadline,
            "it was neither paused {rescue_after} times nor killed"
        );
        seen = count - before;
        std::thread::sleep(Duration::from_micros(500));
    }
    if target.is_running() {
        target.signal(Signal::SIGUSR1);
    }
    // A rescue that comes before the first verdict leaves no incident.
    let is_end = |event: &Value| event["event"] == "incident" || event["progress"] == "advancing";
    let was_killed = watch.first_where(is_end)["outcome"] == "ended";
    (seen, was_killed && host.path("rescued").exists())
}

/// The first trial finds how many pauses lead to the signal. The last few of them are the deciding look's.
fn assert_never_killed_once_rescued(command: &mut Command) {
    let host = Host::shared();
    let (all, _) = trial(&host, command, u64::MAX);
    for pause in all - 3..all {
        assert!(!trial(&host, command, pause).1, "it was killed after a rescue at pause {pause} of {all}");
    }
}

#[test]
#[ignore = "long: four more trials of the same check"]
fn one_that_goes_to_sleep() {
    assert_never_killed_once_rescued(Command::new(Fixture::new("c/rescued.c").build()).arg("sleep"));
}

#[test]
fn one_that_goes_on_to_work_in_the_same_function() {
    assert_never_killed_once_rescued(Command::new(Fixture::new("c/rescued.c").build()).arg("work"));
}

#[test]
#[ignore = "long: the same as in C"]
fn one_that_goes_on_to_work_in_the_same_python_function() {
    assert_never_killed_once_rescued(Command::new("python3").arg(fixtures::source("python/rescued.py")));
}

#[test]
#[ignore = "long: four more trials of the same check"]
fn one_that_calls_a_function_between_the_pieces_of_its_loop() {
    assert_never_killed_once_rescued(Command::new(Fixture::new("c/rescued.c").build()).arg("call"));
}

#[test]
fn a_loop_whose_callee_takes_its_argument_on_the_stack_passes() {
    let host = Host::shared();
    let mut target = host.start(fixtures::kinds());
    let mut watch = host.watch(&[&target], "--action kill --patience 0s");
    target.start_loop("large_argument");
    assert_eq!(watch.event("incident")["outcome"], "ended");
}
