//! `check` leaves its target as it was, even if loopmon is killed.

use std::thread;
use std::time::Duration;

use loopmon_tests::{Host, OngoingCheck, Process, Signal, fixtures, procfs, wait_until};
use nix::sys::ptrace;

const KILLS: u64 = 50;

#[track_caller]
fn assert_runs_freely(target: &mut Process) {
    assert_eq!(procfs::status(target.pid(), "TracerPid").unwrap(), "0");
    target.let_run(Duration::from_millis(1));
    assert!(target.is_running());
}

#[track_caller]
fn kill_with_helpers(mut check: OngoingCheck) {
    let family = procfs::family(check.process.pid());
    check.send(Signal::SIGKILL);
    check.process.wait();
    wait_until("no helper is left", || family.iter().all(|&pid| procfs::has_exited(pid)));
}

#[test]
fn the_calls_of_sleeping_threads_are_undisturbed() {
    let host = Host::shared();
    let mut target = host.start(fixtures::checked());
    target.run("sleepers");
    let sleepers = procfs::threads(target.pid()).split_off(1);
    wait_until("they are asleep", || sleepers.iter().all(|&tid| procfs::is_asleep(tid)));

    host.check(&target, "").assert_verdict("blocked");
    target.start_loop("fail");
    let check = host.check(&target, "--timeout 30s");

    assert!(check.report["paused_us"].as_u64() > Some(0), "{:#}", check.report);
    for tid in sleepers {
        assert_eq!(check.thread(tid)["verdict"], "blocked");
    }
    target.signal(Signal::SIGKILL);
    let output = target.finish().stdout;
    assert!(!output.contains("disturbed"), "{output}");
}

#[test]
fn a_signal_sent_during_a_pause_is_delivered_whether_loopmon_lives_or_dies() {
    let host = Host::alone();
    let mut target = host.start(fixtures::checked());
    target.run("on_signal stay");
    target.start_loop("fail");

    for fate in [Signal::SIGCONT, Signal::SIGKILL] {
        let mut check = host.check_held_in_pause(&target);
        target.signal(Signal::SIGUSR1);
        check.send(fate);

        target.expect("caught");
        check.process.wait();
        assert_runs_freely(&mut target);
    }
}

#[test]
fn a_process_stays_stopped_whether_that_came_before_the_look_or_during_a_pause() {
    let host = Host::alone();
    let mut target = host.start(fixtures::checked());
    target.start_loop("fail");

    let interrupted = host.check_held_in_pause(&target);
    target.signal(Signal::SIGSTOP);
    interrupted.finish();
    wait_until("it is stopped", || procfs::is_stopped(target.pid()));
    let check = host.check(&target, "");

    check.assert_verdict("blocked");
    assert!(check.reason().contains("stopped"), "{}", check.reason());
    assert!(procfs::is_stopped(target.pid()));
    target.signal(Signal::SIGCONT);
    assert_runs_freely(&mut target);
}

#[test]
fn a_process_under_a_debugger_is_unknown_and_the_debugger_is_named() {
    let host = Host::shared();
    let mut target = host.start(fixtures::checked());
    let pid = target.start_loop("cycle");

    // The thread's exit detaches.
    let (host, target) = (&host, &mut target);
    let debug = move || {
        ptrace::seize(nix::unistd::Pid::from_raw(pid), ptrace::Options::empty()).unwrap();
        let (debugger, check) = (nix::unistd::gettid().to_string(), host.check(target, "--timeout 30s"));

        check.assert_verdict("unknown");
        assert!(check.reason().contains(&format!("{debugger} is debugging")), "{}", check.reason());
        assert_eq!(procfs::status(pid, "TracerPid").unwrap(), debugger);
    };
    thread::scope(|scope| scope.spawn(debug).join().unwrap());
}

#[test]
fn checks_that_get_in_each_others_way_do_not_ask_for_more_rights() {
    let host = Host::shared();
    let mut target = host.start(fixtures::checked());
    target.start_loop("fail");

    for check in [(); 4].map(|()| host.start_check(&target, "--timeout 30s")).map(OngoingCheck::finish) {
        assert!(!check.reason().contains("no right"), "{}", check.reason());
    }
    assert_runs_freely(&mut target);
}

#[test]
fn killing_loopmon_in_mid_pause_leaves_the_target_running_and_no_replica() {
    let host = Host::alone();
    let mut target = host.start(fixtures::checked());
    target.start_loop("fail");

    for _ in 0..KILLS {
        kill_with_helpers(host.check_held_in_pause(&target));
        assert_runs_freely(&mut target);
    }
}

#[test]
fn killing_loopmon_at_any_other_point_leaves_the_target_running_and_no_replica() {
    let host = Host::shared();
    let mut target = host.start(fixtures::checked());
    target.start_loop("hash");

    for round in 0..KILLS {
        let mut check = host.start_check(&target, "--timeout 60s");
        check.process.let_run(Duration::from_millis(2 * round));
        kill_with_helpers(check);
        assert_runs_freely(&mut target);
    }
}
