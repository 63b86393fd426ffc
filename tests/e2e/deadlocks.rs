//! Deadlocks are found, shown and ended, and nothing idle is one.

use std::process::Command;

use loopmon_tests::{Cgroup, Check, Fixture, Host, Json, Process, Signal, fixtures, procfs, wait_until};
use serde_json::Value;

const PATIENT: &str = "--timeout 40s";

fn command(host: &Host, source: &str) -> Command {
    let (mut command, path) = match source {
        "waits.py" => (host.command("python3"), format!("waits/{source}")),
        "Waits.java" => {
            if !host.path("Waits.class").exists() {
                let mut javac = host.command("javac");
                assert!(
                    javac
                        .args(["-d", "."])
                        .arg(fixtures::source("waits/Waits.java"))
                        .status()
                        .unwrap()
                        .success()
                );
            }
            let mut java = host.command("java");
            java.args(["-Xmx32m", "-XX:-UsePerfData", "-cp", ".", "Waits"]);
            return java;
        }
        _ => return host.command(Fixture::new(&format!("waits/{source}")).build()),
    };
    command.arg(fixtures::source(&path));
    command
}

fn start(host: &Host, source: &str, how: &str) -> Process {
    let target = Process::start(command(host, source).arg(how));
    let family = || procfs::family(target.pid()).into_iter().flat_map(procfs::threads);
    wait_until("every thread sleeps", || family().all(procfs::is_asleep));
    target
}

/// A program may be asleep for a moment on its way into its deadlock.
fn check_until(host: &Host, target: &Process, verdict: &str) -> Check {
    let mut checks = (0..3).map(|_| host.check(target, PATIENT));
    checks.find(|check| check.verdict() == verdict).unwrap_or_else(|| host.check(target, PATIENT))
}

/// Each case has words of the reason, and a function on the stack, of the thread that leads the report.
fn assert_deadlocked(source: &str, cases: &[(&str, &str, &str)]) {
    let host = Host::shared();
    for &(how, words, function) in cases {
        let check = check_until(&host, &start(&host, source, how), "deadlocked");
        assert_eq!(check.verdict(), "deadlocked", "{how}: {:#}", check.report);
        let thread = check.assert_verdict("deadlocked");
        let is_it = |frame: &Value| frame["function"].as_str().is_some_and(|name| name.contains(function));
        let reasons = check.report.list("threads").iter().filter(|thread| thread["verdict"] == "deadlocked");
        assert!(
            reasons.into_iter().any(|thread| thread.text("reason").contains(words)),
            "{how}: {:#}",
            check.report
        );
        assert!(thread.list("stack").iter().any(is_it) && thread["chain"].is_object(), "{how}: {thread:#}");
    }
}

fn assert_idle(source: &str, ways: &[&str]) {
    let host = Host::shared();
    for how in ways {
        let check = host.check(&start(&host, source, how), PATIENT);
        assert!(check.verdict() != "deadlocked", "{how}: {:#}", check.report);
        assert!(check.report.get("deadlocked_descendants").is_none(), "{how}: {:#}", check.report);
        check.finished.assert_code(0);
    }
}

#[test]
fn in_c() {
    let cases = [
        ("inversion", "the mutex at", "ward"),
        ("twice", "which it itself holds", "main"),
        ("rwlock", "the read-write lock at", "lock_then_read"),
        ("lost-wakeup", "nothing that could wake it can run", "main"),
        ("pipe", "the exit of a child", "overfill"),
        ("socket", "the exit of a child", "overfill"),
        ("flock", "the lock on", "main"),
    ];
    assert_deadlocked("waits.c", &cases);
    assert_idle("waits.c", &["contended", "pool", "until-signal", "socket-timeout", "slow-reader"]);
}

#[test]
fn in_python() {
    let cases = [
        ("locks", "the Lock at", "transfer"),
        ("rlocks", "the RLock at", "transfer"),
        ("twice", "nothing that could release it can run", "twice"),
        ("own-pool", "the result of a Future", "own_pool"),
        ("pipe", "(seq)", "pipe"),
    ];
    assert_deadlocked("waits.py", &cases);
    assert_idle("waits.py", &["slow-holder", "released-in-wait", "pool", "timeout"]);
}

#[test]
fn in_java() {
    let cases = [
        ("monitors", "the monitor of a java.util.concurrent.locks.ReentrantLock", "nest"),
        ("locks", "a ReentrantLock, which thread", "lock"),
        ("classes", "the initialisation of Waits$", "<clinit>"),
        ("own-pool", "a FutureTask", "main"),
    ];
    assert_deadlocked("Waits.java", &cases);
    assert_idle("Waits.java", &["slow-holder", "latch", "pool"]);
}

#[test]
fn in_go() {
    let cases = [
        ("inversion", "which goroutine", "main.transfer"),
        ("twice", "which it itself holds", "main.lookUp"),
        ("channel", "chan send", "main.main"),
    ];
    assert_deadlocked("waits.go", &cases);
    assert_idle("waits.go", &["slow-holder", "timer", "released-by-timer", "leak"]);
}

#[test]
fn in_rust() {
    assert_deadlocked("waits.rs", &[("inversion", "nothing that could release it can run", "nest")]);
    assert_idle("waits.rs", &["slow-holder", "parked"]);
}

#[test]
fn the_report_says_that_a_pipe_is_full_and_wakes_nobody() {
    let host = Host::shared();
    let target = start(&host, "waits.c", "pipe");
    let switches =
        || procfs::family(target.pid()).into_iter().map(|pid| procfs::status(pid, "voluntary_ctxt_switches"));
    check_until(&host, &target, "deadlocked");
    let before: Vec<_> = switches().collect();
    let printed = host.run(&format!("check {} {PATIENT} --save saved", target.pid()));
    assert!(printed.assert_code(3).stdout.contains("it waits for room in a full pipe"), "{}", printed.stdout);
    assert_eq!(switches().collect::<Vec<_>>(), before);
    assert_eq!(host.run("check --evidence saved").assert_code(3).stdout, printed.stdout);
}

#[test]
fn a_long_wait_with_hope_leads_the_report() {
    let host = Host::shared();
    let target = start(&host, "waits.c", "contended");
    let check = check_until(&host, &target, "blocked");
    assert!(check.assert_verdict("blocked").text("reason").contains("the mutex at"), "{:#}", check.report);
}

#[test]
fn a_stopped_or_frozen_party_makes_no_deadlock() {
    let host = Host::shared();
    let (group, mut target) = (Cgroup::new("job"), start(&host, "waits.c", "inversion"));
    check_until(&host, &target, "deadlocked").assert_verdict("deadlocked");
    target.signal(Signal::SIGSTOP);
    wait_until("it has stopped", || procfs::threads(target.pid()).into_iter().all(procfs::is_stopped));
    host.check(&target, PATIENT).assert_verdict("blocked");
    target.signal(Signal::SIGCONT);
    group.add(target.pid());
    group.set_frozen(true);
    host.check(&target, PATIENT).assert_verdict("blocked");
    group.set_frozen(false);
}

#[test]
fn a_watch_reports_a_deadlock_and_ends_it_only_when_asked() {
    let host = Host::shared();
    let (mut target, mut idle) = (start(&host, "waits.py", "locks"), start(&host, "waits.py", "slow-holder"));
    let mut watch = host.watch(&[&target, &idle], "--action kill --patience 0s");
    let incident = watch.incident("still_looping");
    assert!(
        incident["kind"] == "deadlock" && incident["verdict"] == "deadlocked" && incident["due"] == false
    );
    watch.stop();
    let story = host.run(&format!("incidents {}", incident["id"])).stdout;
    assert_eq!(story.matches("transfer at").count(), 2, "{story}");

    let mut watch = host.watch(&[&target, &idle], "--action kill --patience 500ms --act-on stuck");
    assert_eq!(watch.incident("ended")["pid"], target.pid());
    target.assert_dies_of(Signal::SIGKILL);
    assert!(watch.stop().events("incident").len() == 1 && idle.is_running());
}

#[test]
fn a_parent_that_only_waits_for_a_deadlocked_child_is_spared() {
    let host = Host::shared();
    let program = Fixture::new("waits/waits.go").build();
    let mut parent =
        Process::start(host.command("sh").args(["-c", "\"$0\" twice; echo over; read _"]).arg(program));
    let mut watch = host.watch(&[&parent], "--action kill --patience 0s --act-on deadlocked");
    assert_ne!(watch.incident("ended")["pid"], parent.pid());
    parent.expect("over");
}
