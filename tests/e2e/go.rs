//! What `check` makes of stripped Go programs.

use std::process::Command;
use std::time::Duration;

use loopmon_tests::{Fixture, Host, Json, Process, fixtures, wait_until};
use serde_json::Value;

const PATIENT: &str = "--timeout 40s";

fn stripped(source: &str) -> Command {
    Command::new(Fixture::new(source).flag("-ldflags=-s -w").build())
}

fn group_in<'a>(report: &'a Value, function: &str) -> Option<&'a Value> {
    let is_in = |group: &&Value| group.list("stack").iter().any(|frame| frame["function"] == function);
    report.list("goroutines").iter().find(is_in)
}

#[test]
fn parked_goroutines_are_listed_in_groups_without_a_pause() {
    let host = Host::shared();
    let target = Process::start(&mut stripped("go/parked.go"));
    let mut report = Value::Null;
    wait_until("every goroutine waits", || {
        report = host.check(&target, PATIENT).report;
        let has_settled = |group: &Value| !group.text("state").starts_with("run");
        report["verdict"] == "deadlocked" && report.list("goroutines").iter().all(has_settled)
    });

    let summary =
        |function| group_in(&report, function).map(|group| (group["count"].as_u64(), group.text("state")));
    assert_eq!(summary("main.worker"), Some((Some(300), "chan receive")), "{report:#}");
    assert_eq!(summary("main.auditor"), Some((Some(1), "chan receive")));
    assert_eq!(summary("main.descend"), Some((Some(1), "sleep")));
    assert_eq!(summary("main.main"), Some((Some(1), "syscall")));
    assert!(matches!(summary("main.deadlock"), Some((Some(1), "semacquire" | "sync.Mutex.Lock"))));
    assert_eq!(report.list("goroutines").len(), 5, "{report:#}");
    assert_eq!(group_in(&report, "main.main").unwrap()["id"], 1);
    assert_eq!(report["paused_us"].as_u64().unwrap_or(0), 0);

    let source = std::fs::read_to_string(fixtures::source("go/parked.go")).unwrap();
    let line = |mark| source.lines().position(|line| line.ends_with(mark)).map(|index| index as u64 + 1);
    let own = report["goroutines"][0]
        .list("stack")
        .iter()
        .filter(|frame| frame.text("function").starts_with("main."));
    let own: Vec<_> = own.map(|frame| (frame.text("function"), frame["line"].as_u64())).collect();
    assert_eq!(own[..2], [("main.take", line("the workers wait")), ("main.worker", line("take is called"))]);

    let text = host.loopmon(&format!("check {} {PATIENT}", target.pid())).output().unwrap().stdout;
    let text = String::from_utf8_lossy(&text);
    assert!(text.contains("304 goroutines\n  300        chan receive in main.take at "), "{text}");
}

#[test]
fn an_endless_loop_that_allocates_repeats() {
    // A collector that is starved for long lets the process grow, which is a runaway.
    let host = Host::alone();
    for function in ["relink", "rejoin"] {
        let mut target = Process::start(stripped("go/allocating.go").arg(function));
        target.let_run(Duration::from_millis(500));
        let check = host.check(&target, PATIENT);
        assert_eq!(check.assert_verdict("repeating")["loop"]["function"], format!("main.{function}"));
    }
}
