//! The history, and how it reads.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use loopmon_tests::{Host, Json, Process, Signal, fixtures, wait_until};
use serde_json::Value;

use crate::HASTY;
use crate::bad_store::database;

fn end_a_loop(host: &Host, mut target: Process, command: &str) -> Value {
    let mut watch = host.watch(&[&target], &format!("{HASTY} --action kill"));
    target.start_loop(command);
    let incident = watch.incident("ended");
    watch.finish();
    incident
}

#[test]
fn a_new_state_folder_has_no_history() {
    let host = Host::shared();
    assert_eq!((host.incidents(), host.bounds()), (vec![], vec![]));
}

#[test]
fn the_store_holds_what_the_watch_announced() {
    let host = Host::shared();
    let mut announced = end_a_loop(&host, host.start(fixtures::loops()), "cycle 6 10");

    let stored = host.incidents();
    assert_eq!(stored.len(), 1);
    let announced = announced.as_object_mut().unwrap();
    announced.retain(|field, _| !["schema", "time", "event"].contains(&field.as_str()));
    for (field, value) in announced {
        assert_eq!(stored[0][field], *value, "{field}");
    }
    assert_eq!(host.run("incidents --json --since 1h").json(), Value::Array(stored));
    assert_eq!(host.run("incidents --json --since 1ms").json(), Value::Array(vec![]));
}

#[test]
fn the_state_dir_flag_overrides_the_environment() {
    let host = Host::shared();
    end_a_loop(&host, host.start(fixtures::loops()), "cycle 6 10");
    assert_eq!(host.run("incidents --json --state-dir elsewhere").json(), Value::Array(vec![]));
}

#[test]
fn a_fingerprint_names_the_loop_and_not_the_process() {
    let host = Host::shared();
    let [first, same, other] = ["cycle 6 10", "cycle 2 6", "nan"]
        .map(|command| end_a_loop(&host, host.start(fixtures::loops()), command));
    assert_eq!(first.text("fingerprint"), same.text("fingerprint"));
    assert_ne!(first.text("fingerprint"), other.text("fingerprint"));
}

#[test]
fn an_incidents_story_leads_to_the_line() {
    let host = Host::shared();
    let incident = end_a_loop(&host, host.start(fixtures::loops()), "cycle 6 10");
    assert_eq!(
        incident["arguments"],
        serde_json::json!([{"name": "x", "value": 6}, {"name": "y", "value": 10}])
    );
    let source = include_str!("../fixtures/c/loops.c");
    let line = incident["loop"].number("line") as usize;
    let first = 1 + source.lines().position(|line| line.contains("while (x != 3)")).unwrap();
    assert!((first..first + 3).contains(&line), "line {line} is not in the loop");

    let story = host.run(&format!("incidents {}", incident["id"]));
    story.assert_code(0);
    let squeezed = story.stdout.replace(' ', "");
    for fact in ["cycle", &format!("loops.c:{line}"), "x=6", "y=10", "100ms", "x!=3", "SIGKILL", "CPU"] {
        assert!(squeezed.contains(fact), "no `{fact}` in:\n{}", story.stdout);
    }
    assert!(story.stdout.contains(|bar| ('▁'..='█').contains(&bar)), "no chart in:\n{}", story.stdout);
    assert!(!story.stdout.contains('\x1b'), "colour, though not on a terminal");
    assert!(host.run("incidents").stdout.contains("cycle"));
}

#[test]
fn a_hostile_name_can_neither_fool_the_parsers_nor_drive_the_terminal() {
    let host = Host::shared();
    let name = OsStr::from_bytes(b"a) Z 1\n\x1b[2J\xff\"'");
    let program = host.install(&fixtures::loops().build(), name);
    let mut target = Process::start(&mut Command::new(&program));
    let pid = target.pid();
    let mut for_people =
        Process::spawn(&mut host.loopmon(&format!("watch --pid {pid} {HASTY} --state-dir other")));
    for_people.expect("");
    let mut watch = host.watch(&[&target], "--bound 100ms --patience 1s --action kill");

    target.start_loop("cycle 6 10");

    let incident = watch.incident("ended");
    assert_eq!(incident["pid"], pid);
    assert!(incident.text("command").starts_with("a) Z 1"), "{incident:#}");
    let story = format!("incidents {}", incident["id"]);
    for output in
        [watch.finish(), for_people.finish(), host.run("incidents"), host.run(&story), host.run("bounds")]
    {
        output.assert_code(0);
        let text = output.stdout + &output.stderr;
        assert!(!text.contains('\x1b') && !text.contains("Z 1\n"), "{text:?}");
    }
}

#[test]
fn the_store_and_the_target_survive_sigkill_of_loopmon() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    for round in 1..=3 {
        let mut watch = host.watch(&[&target], HASTY);
        let tid = target.start_loop("ring");
        assert_eq!(watch.incident("still_looping")["tid"], tid);
        watch.process.signal(Signal::SIGKILL);
        watch.process.wait();

        target.run("break");
        target.assert_responsive();
        assert_eq!(host.incidents().len(), round);
    }

    let store = rusqlite::Connection::open(database(&host)).unwrap();
    assert_eq!(store.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
}

#[test]
fn an_incident_is_stored_before_any_action_is_due() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let _watch = host.watch(&[&target], "--bound 100ms --action kill --patience 10m");

    target.start_loop("ring");

    wait_until("the incident is stored", || !host.incidents().is_empty());
    let incident = &host.incidents()[0];
    assert!(incident["outcome"] == "still_looping" && incident["due"] == false, "{incident:#}");
}
