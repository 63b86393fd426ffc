//! A pause never trips a target's seccomp filter, and a usual filter does not hide a loop.

use std::path::PathBuf;
use std::process::Command;

use loopmon_tests::{Check, Fixture, Host, Process, fixtures};

fn filtered() -> PathBuf {
    Fixture::new("c/filtered.c").build()
}

fn start(arguments: [&str; 2]) -> Process {
    Process::start(Command::new(filtered()).args(arguments))
}

/// As the packaged agent runs: with a filter of its own, which bars it from reading one through ptrace.
fn check_under(host: &Host, filter: &str, target: &Process) -> Check {
    let mut command = host.command(filtered());
    command.args(["run", filter]).arg(host.binary());
    Check::run(command.args(["check", "--json", &target.pid().to_string()]))
}

#[track_caller]
fn assert_spared(check: &Check, reason: &str) {
    check.assert_verdict("unknown");
    assert!(check.reason().contains(reason), "{:#}", check.report);
    assert_eq!(check.report["paused_us"], 0);
}

#[test]
fn a_process_that_may_not_restart_a_call_is_never_paused() {
    let host = Host::shared();
    let mut target = start(["nap", "traced"]);

    for _ in 0..12 {
        let check = host.check(&target, "");
        assert_eq!(check.report["paused_us"], 0, "{:#}", check.report);
        target.assert_responsive();
    }
}

#[test]
fn nor_is_a_thread_beside_one_that_may_not() {
    let host = Host::shared();
    let mut target = start(["beside", "traced"]);

    assert_spared(&host.check(&target, &format!("--tid {}", target.pid())), "`restart_syscall`");

    target.assert_responsive();
}

#[test]
fn an_allow_list_with_the_call_is_paused_and_unharmed() {
    let host = Host::shared();
    let mut target = start(["nap", "restartable"]);

    loopmon_tests::wait_until("a check has paused it", || {
        host.check(&target, "").report["paused_us"].as_u64() > Some(0)
    });

    target.assert_responsive();
}

#[test]
fn a_loop_under_a_usual_filter_is_found() {
    let host = Host::shared();
    let mut target =
        Process::start(Command::new(filtered()).args(["run", "usual"]).arg(fixtures::kinds().build()));
    target.start_loop("cyclic_list");

    host.check(&target, "--timeout 30s").assert_verdict("infinite");
}

#[test]
fn a_filter_that_cannot_be_read_is_not_risked() {
    let host = Host::shared();
    let target = start(["beside", "usual"]);

    assert_spared(&check_under(&host, "usual", &target), "cannot read the filter");
}

#[test]
fn inside_a_container_loopmon_tries_the_filter_that_they_share() {
    let host = Host::shared();
    let script = r#"echo "cyclic_list" >commands; (cat commands; sleep 60) | "$1" >started &
        until grep -q started started; do sleep 0.01; done
        "$0" check --json --timeout 30s $!"#;
    let check_inside = |filter| {
        let mut command = host.command("unshare");
        command.args(["--pid", "--kill-child", "--mount-proc"]).arg(filtered());
        Check::run(
            command
                .args(["run", filter, "sh", "-c", script])
                .arg(host.binary())
                .arg(fixtures::kinds().build()),
        )
    };

    check_inside("usual").assert_verdict("infinite");
    std::fs::remove_file(host.path("started")).unwrap();
    assert_spared(&check_inside("unrestartable"), "cannot read the filter");
}
