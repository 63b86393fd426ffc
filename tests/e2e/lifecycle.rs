//! Targets and watches that come and go.

use std::process::Command;

use loopmon_tests::{Host, Process, Signal, fixtures, procfs};

use crate::HASTY;
use crate::functions::is_timed_eventually;

#[test]
fn the_watch_ends_when_its_last_target_exits_even_in_mid_call() {
    let host = Host::shared();
    let [mut first, mut last] = [(); 2].map(|()| host.start(fixtures::c_calls()));
    let mut watch = host.watch(&[&first, &last], "--function timed_work --bound 100ms");
    first.close_input();
    assert!(first.wait().success());

    last.run("quick 5");
    last.send("hold");
    assert_eq!(watch.event("overdue")["pid"], last.pid());
    last.signal(Signal::SIGKILL);

    assert_eq!(watch.finish().events("incident").len(), 0);
    assert_eq!(host.bound("timed_work")["calls"], 5);
}

#[test]
fn ctrl_c_saves_what_was_learned_and_leaves_the_target_running() {
    let host = Host::shared();
    let mut target = host.start(fixtures::c_calls());
    let mut watch = host.watch(&[&target], "--function timed_work");
    target.run("quick 12");

    watch.process.signal(Signal::SIGINT);

    watch.finish();
    assert_eq!(host.bound("timed_work")["calls"], 12);
    target.run("quick 12");
}

#[test]
fn a_target_is_followed_through_exec_into_another_build() {
    let host = Host::shared();
    let mut target = host.start(fixtures::c_calls());
    let mut watch = host.watch(&[&target], "--function timed_work --bound 100ms");

    target.send(&format!("exec {}", fixtures::c_calls().flag("-O0").build().display()));
    target.expect("ready");

    is_timed_eventually(&mut target, &mut watch);
}

#[test]
fn a_program_that_a_watched_shell_starts_later_is_covered() {
    let host = Host::shared();
    let script = r#"echo ready; read -r _; "$0"; echo "status $?"; read -r _"#;
    let mut shell = Process::start(Command::new("sh").args(["-c", script]).arg(fixtures::loops().build()));
    let mut watch = host.watch(&[&shell], &format!("{HASTY} --action kill"));

    shell.send("go");
    shell.expect("ready");
    shell.start_loop("cycle 6 10");

    assert_ne!(watch.incident("ended")["pid"], shell.pid());
    assert_eq!(shell.expect("status"), "137");
    assert!(shell.is_running(), "the parent is never signalled");
}

#[test]
fn sigkill_of_loopmon_in_a_flood_of_calls_leaves_the_target_whole() {
    let host = Host::shared();
    let mut target = host.start(fixtures::c_calls());
    let mut watch = host.watch(&[&target], "--function timed_work");

    // Probed, these would take far longer than the deadline.
    target.send("quick 100000000");
    watch.process.signal(Signal::SIGKILL);

    target.expect("done");
    target.assert_responsive();
}

#[test]
fn time_spent_stopped_is_no_evidence_against_a_healthy_loop() {
    let host = Host::shared();
    let [mut frozen, mut witness] = [(); 2].map(|()| host.start(fixtures::loops()));
    let mut watch = host.watch(&[&frozen, &witness], &format!("{HASTY} --action kill"));
    frozen.start_loop("count 1");
    frozen.signal(Signal::SIGSTOP);

    witness.start_loop("cycle 6 10");
    assert_eq!(watch.incident("ended")["pid"], witness.pid());

    assert!(procfs::is_stopped(frozen.pid()));
    frozen.signal(Signal::SIGCONT);
    frozen.expect("done");
    assert_eq!(watch.stop().events("incident").len(), 1);
}
