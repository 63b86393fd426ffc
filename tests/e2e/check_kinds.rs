//! The verdicts of `check` on unmarked native code.

use std::process::Command;
use std::time::Duration;

use loopmon_tests::fixtures::{self, MODULES};
use loopmon_tests::{Check, Fixture, Host, Json, Process, Service};
use serde_json::Value;

/// A test's verdict must not depend on how crowded the machine is.
const PATIENT: &str = "--timeout 40s";
const LEAD_IN: Duration = Duration::from_millis(100);

fn check_kind(host: &Host, fixture: Fixture, commands: &[&str]) -> Check {
    let mut deep_stack = Command::new("prlimit");
    let mut target = Process::start(deep_stack.arg("--stack=1000000000").arg(fixture.build()));
    let (kind, before) = commands.split_last().unwrap();
    before.iter().for_each(|command| target.run(command));
    target.start_loop(kind);
    if !kind.contains("naps") {
        target.let_run(LEAD_IN);
    }
    host.check(&target, PATIENT)
}

#[track_caller]
fn assert_kind(host: &Host, commands: &[&str], verdict: &str, words: &str) -> Value {
    let check = check_kind(host, fixtures::kinds(), commands);
    assert!(check.reason().contains(words), "{commands:?}: {:#}", check.gravest());
    check.assert_verdict(verdict).clone()
}

fn finds_the_nine_modules(flags: &[&str]) {
    let host = Host::shared();
    let unmarked = fixtures::c_service().flag("-DLOOPMON_DISABLE");
    let (service, _master) = Service::start(flags.iter().fold(unmarked, |built, &flag| built.flag(flag)), 9);
    for (module, _, _, endless) in MODULES {
        let worker = service.request(&format!("{module} {endless}")).worker;
        let check = Check::run(&mut host.loopmon(&format!("check --json {worker} {PATIENT}")));
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(worker), nix::sys::signal::SIGKILL).unwrap();

        let recurs = endless.contains(' ');
        let place = &check.assert_verdict(if recurs { "infinite" } else { "runaway" })["loop"];
        assert_eq!(place["module"], "service");
        assert!(place.text("offset").starts_with("0x"));
        assert_eq!(place["function"].as_str(), Some(module).filter(|_| !flags.contains(&"-s")));
    }
}

#[test]
#[ignore = "long: the same as optimised"]
fn the_nine_modules_are_found_unoptimised() {
    finds_the_nine_modules(&["-O0"]);
}

#[test]
fn the_nine_modules_are_found_optimised() {
    finds_the_nine_modules(&[]);
}

#[test]
fn the_nine_modules_are_found_stripped() {
    finds_the_nine_modules(&["-s"]);
}

#[test]
fn a_state_that_recurs_is_proved_endless() {
    let host = Host::shared();
    assert_kind(&host, &["recurring_state"], "infinite", "repeats every 2 iterations");
    assert_kind(&host, &["cyclic_list"], "infinite", "ring");
    assert_kind(&host, &["absorbed_step"], "infinite", "too large for a step");
    assert_kind(&host, &["not_a_number"], "infinite", "NaN");
}

#[test]
fn a_state_that_changes_toward_no_exit_runs_away() {
    let host = Host::shared();
    assert_kind(&host, &["stepping_over"], "runaway", "rising");
    assert_kind(&host, &["running_away"], "runaway", "falling");
    assert_kind(&host, &["growing"], "runaway", "ever more memory");
    assert_kind(&host, &["recursion"], "runaway", "ever deeper");
}

#[test]
fn a_counter_that_decides_nothing_is_no_progress() {
    assert_kind(&Host::shared(), &["idle_counter"], "repeating", "decides nothing");
}

#[test]
fn a_call_whose_result_cannot_change_is_named() {
    let host = Host::shared();
    let at_end = assert_kind(&host, &["end_of_file"], "repeating", "end of file");
    assert!(at_end.text("reason").contains("pipe"), "{at_end:#}");
    assert_kind(&host, &["lasting_error"], "repeating", "EISDIR");
}

#[test]
fn another_thread_rules_out_a_proof() {
    let ring = assert_kind(&Host::shared(), &["idle 1", "cyclic_list"], "repeating", "ring");
    assert!(ring.list("unless")[0].as_str().unwrap().contains("another thread"), "{ring:#}");
}

#[test]
fn a_spin_wait_is_polling_and_says_for_what() {
    let wait = assert_kind(&Host::shared(), &["idle 1", "spin_wait"], "polling", "");
    assert!(wait.list("unless")[0].as_str().unwrap().contains("another thread"), "{wait:#}");
}

#[test]
fn a_retry_of_one_try_for_each_nap_is_polling_and_says_for_what() {
    let wait = check_kind(&Host::shared(), fixtures::kinds(), &["retry_with_naps"])
        .assert_verdict("polling")
        .clone();
    assert!(wait.list("unless")[0].as_str().unwrap().contains("the file awaited"), "{wait:#}");
}

/// Only the live thread can show how `connect` fails, and it takes luck to catch it between two naps.
#[test]
fn a_reconnect_with_naps_is_polling_and_says_for_what() {
    let host = Host::alone();
    let mut target = host.start(fixtures::kinds());
    target.start_loop("reconnect");
    loopmon_tests::wait_until("it is caught awake", || {
        let check = host.check(&target, "");
        check.verdict() != "blocked" && {
            let wait = check.assert_verdict("polling");
            assert!(wait.list("unless")[0].as_str().unwrap().contains("comes up at 127.0.0.1:"), "{wait:#}");
            true
        }
    });
}

#[test]
fn a_spin_that_nothing_can_end_is_infinite() {
    assert_kind(&Host::shared(), &["spin_wait"], "infinite", "repeats");
}

#[test]
fn finite_look_alikes_are_busy_with_a_stack() {
    let host = Host::shared();
    for kind in ["long_count", "odometer", "wrap_around", "deadline", "list_build", "hash_chain"] {
        for level in ["-O0", "-O2"] {
            let check = check_kind(&host, fixtures::kinds().flag(level), &[kind]);
            let stack = check.assert_verdict("busy").list("stack");
            assert!(stack.iter().any(|frame| frame["function"] == kind), "{kind} {level}: {stack:#?}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "long: checks one thread many times"]
fn no_frame_is_lost_wherever_in_the_vdso_a_thread_is_caught() {
    let host = Host::shared();
    for _ in 0..12 {
        let check = check_kind(&host, fixtures::kinds().flag("-O0"), &["deadline"]);
        let stack = check.gravest().list("stack");
        let functions: Vec<_> = stack.iter().filter_map(|frame| frame["function"].as_str()).collect();
        assert!(functions.windows(3).any(|names| names == ["deadline", "run", "main"]), "{stack:#?}");
    }
}

#[test]
fn the_time_to_finish_comes_from_the_live_speed() {
    let count = assert_kind(&Host::alone(), &["timed_count 60"], "busy", "closing");
    assert!((15.0..240.0).contains(&count.number("eta_seconds")), "{count:#}");
}

#[test]
fn the_loop_is_placed_in_the_function_that_holds_it_and_not_in_the_leaf() {
    let host = Host::shared();
    let source = include_str!("../fixtures/c/kinds.c");
    for kind in ["recurring_state", "cyclic_list", "stepping_over", "running_away"] {
        let line = source.lines().position(|line| line.ends_with(&format!("/* line of {kind} */"))).unwrap();
        let check = check_kind(&host, fixtures::kinds().flag("-fomit-frame-pointer"), &[kind]);
        let place = &check.gravest()["loop"];
        assert_eq!((place.text("function"), &place["line"]), (kind, &(line + 1).into()));
        assert!(place.text("file").ends_with("kinds.c"));
        assert!(check.gravest().list("stack").iter().any(|frame| frame["function"] == "main"));
    }
}
