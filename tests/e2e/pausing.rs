//! Being looked at leaves a target as it was, whatever happens to it or to loopmon meanwhile.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;

use loopmon_tests::{Fixture, Host, Pid, Process, Signal, Watch, procfs, wait_until};

/// Makes each of the fixture's calls overdue, and so looked at.
const EVERY_CALL: &str = "--function timed_* --bound 10ms";

pub fn fixture() -> Fixture {
    Fixture::new("c/pausing.c")
}

/// In a process group of its own, as a shell would start it: an orphaned group ignores Ctrl-Z.
fn watch_as_a_job(host: &Host, target: &Process, flags: &str) -> Watch {
    Watch::start(host.loopmon(&format!("watch --json --pid {} {flags}", target.pid())).process_group(0))
}

fn wait_until_stopped(pid: Pid) {
    wait_until("every thread is stopped", || procfs::is_still(pid));
}

/// The program's instructions, with any breakpoints.
fn code(pid: Pid) -> Vec<u8> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let range = maps.lines().find_map(|line| line.split_once(" r-xp")).unwrap().0;
    let (start, end) = range.split_once('-').unwrap();
    let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
    let mut code = vec![0; (end - start) as usize];
    File::open(format!("/proc/{pid}/mem")).unwrap().read_exact_at(&mut code, start).unwrap();
    code
}

#[test]
fn a_signal_that_arrives_during_a_pause_is_delivered() {
    let host = Host::alone();
    let mut target = host.start(fixture());
    let watch = host.watch(&[&target], EVERY_CALL);
    target.start_loop("work");

    target.send("signal_through_pauses 5");

    assert_eq!(target.expect("lost"), "0");
    watch.stop_without_alarm();
}

#[test]
fn a_stopped_process_stays_stopped() {
    let host = Host::shared();
    let mut target = host.start(fixture());
    let mut watch = host.watch(&[&target], EVERY_CALL);
    target.start_loop("work");
    watch.event("overdue");

    target.signal(Signal::SIGSTOP);

    watch.event_where("verdict", |verdict| verdict["reason"].as_str().unwrap().contains("stopped"));
    watch.stop_without_alarm();
    wait_until_stopped(target.pid());
    target.signal(Signal::SIGCONT);
    target.assert_responsive();
}

#[test]
fn sleepers_are_undisturbed() {
    let host = Host::shared();
    let mut target = host.start(fixture());
    let mut watch = host.watch(&[&target], EVERY_CALL);

    // The second keeps falling asleep just as it is about to be paused.
    for (command, looks) in [("sleep", 3), ("doze", 15)] {
        let tid = target.start_loop(command);
        for _ in 0..looks {
            watch.event_where("overdue", |overdue| overdue["tid"] == tid);
        }
    }

    watch.stop_without_alarm();
    target.close_input();
    let output = target.finish().stdout;
    assert!(!output.contains("disturbed"), "{output}");
}

#[test]
fn ctrl_z_in_mid_pause_does_not_hold_the_target() {
    let host = Host::alone();
    let mut target = host.start(fixture());
    let mut watch = watch_as_a_job(&host, &target, EVERY_CALL);
    let tid = target.start_loop("work");

    for _ in 0..3 {
        target.run(&format!("suspend {}", watch.process.pid()));

        wait_until_stopped(watch.process.pid());
        assert_eq!(procfs::status(tid, "TracerPid").unwrap(), "0");
        watch.process.signal(Signal::SIGCONT);
    }
    watch.stop_without_alarm();
}

#[test]
fn ctrl_z_in_mid_burst_leaves_no_marker_armed() {
    let host = Host::shared();
    let mut target = host.start(fixture());
    let unarmed = code(target.pid());
    let mut watch = watch_as_a_job(&host, &target, "");
    target.start_loop("ring");
    // A burst is shorter than the gap between two polls, and looks grow rare, so each poll reads many times.
    wait_until("a marker is armed", || (0..500).any(|_| code(target.pid()) != unarmed));

    watch.process.signal(Signal::SIGTSTP);

    wait_until_stopped(watch.process.pid());
    assert!(code(target.pid()) == unarmed, "a breakpoint was left in the loop");
    watch.process.signal(Signal::SIGCONT);
    watch.stop();
}
