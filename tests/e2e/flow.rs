//! The `flow` commands.

use std::fs;

use loopmon_tests::{Host, Json, Process, fixtures};
use serde_json::json;

const FLOWS: &str = r#"
[flows]
Root  = "seq(A, all(B, C), choice(D, E), loop(3, race(A, C)))"
Order = "seq(take, choice(seq(fault(lost), ship, refund), seq(ship, bill)))"
Poll  = "seq(Root, loop(A))"
[times]
A = "10ms"
B = "20ms"
C = "30ms"
D = "5ms"
E = "1s"
"#;

fn host_with(flows: &str) -> Host {
    let host = Host::shared();
    fs::write(host.path("flows.toml"), flows).unwrap();
    host
}

#[test]
fn bounds_gives_the_critical_path_or_says_why_there_is_none() {
    let host = host_with(FLOWS);
    let root = host.run("flow bounds flows.toml Root --json").assert_code(0).json();
    assert_eq!(root["bound_ms"], 1070.0);
    assert_eq!(
        root["critical_path"],
        json!([{"step": "A", "ms": 40.0}, {"step": "C", "ms": 30.0}, {"step": "E", "ms": 1000.0}])
    );
    assert!(host.run("flow bounds flows.toml Poll").assert_code(0).stdout.contains("`loop(A)` has no count"));
    host.run("flow bounds flows.toml Order")
        .assert_code(1)
        .assert_says(&["`bill`, `refund`, `ship`, `take`"]);
    host.run("flow bounds flows.toml root").assert_code(1).assert_says(&["did you mean `Root`"]);
}

#[test]
fn check_exits_3_with_a_counterexample() {
    let host = host_with(FLOWS);
    host.run("flow check flows.toml").assert_code(0);
    fs::write(host.path("flows.toml"), format!("{FLOWS}[properties]\npaid = 'Order -> AF {{bill}}'"))
        .unwrap();
    assert!(
        host.run("flow check flows.toml").assert_code(3).stdout.contains("take, fault(lost), ship, refund")
    );
}

#[test]
fn diagnose_takes_a_list_or_interleaved_runs_as_they_come() {
    let host = host_with(FLOWS);
    for (events, diagnosis) in [
        ("take,ship,bill", "normal"),
        ("take,ship", "possible"),
        ("take,ship,refund", "failed"),
        ("ship", "unexpected"),
    ] {
        let answer = host
            .run(&format!("flow diagnose flows.toml Order --json --events {events}"))
            .assert_code(0)
            .json();
        assert!(answer["diagnosis"] == diagnosis && answer["diagnosable"] == true, "{answer}");
    }
    let mut stream = Process::spawn(&mut host.loopmon("flow diagnose flows.toml Order --stream"));
    ["1 take", "2 take", "2 ship", r#"{"instance": 1, "event": "ship"}"#, "2 refund"]
        .iter()
        .for_each(|line| stream.send(line));
    stream.expect("2 ended failed");
    stream.send("1 bill");
    stream.expect("1 ended normal");
}

#[test]
fn a_watch_s_calls_are_diagnosed_and_its_bounds_add_up() {
    let host = host_with(
        "[flows]\nJob = 'choice(seq(timed_work, timed_work), seq(fault(cut), timed_work, timed_recursion))'",
    );
    let mut target = host.start(fixtures::c_calls());
    let watch = host.watch(&[&target], "--function timed_* --calls");
    ["quick 41", "recurse 1 1"].iter().for_each(|command| target.run(command));
    fs::write(host.path("calls"), watch.stop().stdout).unwrap();

    let told = host.run("flow diagnose flows.toml Job --stream calls").assert_code(0).stdout.clone();
    assert_eq!(
        (told.matches("ended normal").count(), told.matches("ended failed").count()),
        (20, 1),
        "{told}"
    );
    let learned = ["timed_work", "timed_recursion"].map(|function| host.bound(function).number("bound_ms"));
    assert_eq!(host.run("flow bounds flows.toml Job --json").json()["bound_ms"], learned[0] + learned[1]);
}

#[test]
fn flows_come_back_from_several_levels_of_wsdl_files_and_are_drawn() {
    let host = host_with(&FLOWS.replace("[times]", "A = 'all(x, send(y))'\n[times]"));
    assert_eq!(host.run("flow export flows.toml Poll --into wsdl").assert_code(0).stdout.lines().count(), 3);
    fs::write(host.path("back.toml"), &host.run("flow import wsdl/Poll.wsdl").assert_code(0).stdout).unwrap();

    for command in ["graph FILE Poll", "graph FILE Poll --format mermaid", "bounds FILE Root"] {
        let [before, after] = ["flows.toml", "back.toml"]
            .map(|file| host.run(&format!("flow {}", command.replace("FILE", file))));
        assert!(
            before.assert_code(0).stdout == after.stdout && after.stdout.contains("send(y)"),
            "{after:?}"
        );
    }
}

#[test]
fn a_failure_keeps_its_exit_code_when_nobody_reads_the_output() {
    let host = host_with(&format!("{FLOWS}[properties]\npaid = 'Order -> AF {{bill}}'"));
    for (command, code) in [("flow check flows.toml", 3), ("instrument --json missing.c", 1)] {
        let (_, unread) = std::io::pipe().unwrap();
        let finished = host.loopmon(command).stdout(unread).output().unwrap();
        assert_eq!(finished.status.code(), Some(code), "{command}");
    }
}
