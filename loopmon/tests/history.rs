//! `incidents` and `bounds`, run as a user runs them, on stores of the released formats.

use std::fs;
use std::io;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

struct Host(TempDir);

impl Host {
    fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with_history() -> Self {
        Self::with_store(include_str!("data/store-version1.sql"))
    }

    fn with_store(dump: &str) -> Self {
        let host = Self::empty();
        let store = rusqlite::Connection::open(host.0.path().join("loopmon.db")).unwrap();
        store.execute_batch(dump).unwrap();
        host
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn loopmon(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_loopmon"));
        command.args(arguments.split(' ')).current_dir(&self.0).env("LOOPMON_STATE_DIR", self.0.path());
        command.env_remove("CLICOLOR_FORCE");
        command
    }

    fn text(&self, arguments: &str) -> String {
        let output = self.loopmon(arguments).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} --json"))).unwrap()
    }
}

#[track_caller]
fn assert_has(object: &Value, fields: Value) {
    for (name, expected) in fields.as_object().unwrap() {
        assert_eq!(&object[name], expected, "{name} in {object}");
    }
}

#[test]
fn a_missing_store_is_an_empty_one() {
    let host = Host::empty();
    for command in ["incidents", "bounds", "incidents --summary"] {
        assert_eq!(host.json(&format!("{command} --state-dir missing")), json!([]));
        assert!(host.text(command).starts_with("No "));
    }
    assert_eq!(fs::read_dir(&host.0).unwrap().count(), 0);
}

#[test]
fn incidents_are_listed_and_told() {
    let host = Host::with_history();
    let table = host.text("incidents");
    assert!(table.contains("terminate  ended      99% → 0%  calc1 at service.c:14"), "{table}");
    assert_eq!(host.text("incidents 1"), include_str!("data/story.txt"));

    let mut first = host.json("incidents")[0].take();
    assert_has(
        &first,
        json!({"schema": 1, "time": "2026-03-01T09:30:00.250Z", "id": 1, "function": "calc1"}),
    );
    first["evidence"] = json!({"markers": [], "bursts": []});
    assert_eq!(host.json("incidents 1"), first);
    assert_eq!(host.json("incidents --since 0s"), json!([]));
    assert_eq!(host.json("incidents --since 1000years")[1]["id"], 2);
}

#[test]
fn a_store_of_version_2_loses_no_field_and_its_evidence_is_judged_again() {
    let host = Host::with_store(include_str!("data/store-version2.sql"));
    let store = rusqlite::Connection::open(host.0.path().join("loopmon.db")).unwrap();
    for id in [1, 2] {
        let select = "SELECT json_set(incident, '$.evidence', json(evidence)) FROM incidents WHERE id = ?";
        let stored: String = store.query_row(select, [id], |row| row.get(0)).unwrap();
        assert_has(&host.json(&format!("incidents {id}")), serde_json::from_str(&stored).unwrap());
    }
    host.write("first.json", host.text("incidents 1 --json"));
    let judged = host.loopmon("check --evidence first.json").output().unwrap();
    assert!(judged.status.code() == Some(4), "{judged:?}");
    assert_has(&host.json("bounds")[0], json!({"function": "handle", "calls": 80}));
}

#[test]
fn bounds_show_the_dissertations_interval() {
    let host = Host::with_history();
    let expected = json!([{
        "schema": 1, "function": "calc1", "module": "api-server", "build": "9f3a", "calls": 4,
        "mean_ms": 25.0, "stddev_ms": 10.0, "emti_low_ms": 15.2, "emti_high_ms": 34.8, "bound_ms": 1000.0,
        "windowed": false,
    }]);
    assert_eq!(host.json("bounds"), expected);
    assert!(host.text("bounds").contains("34.8 ms"));
}

#[test]
fn a_summary_joins_hosts_and_takes_the_last_word_on_each_incident() {
    let host = Host::with_history();
    assert_has(&host.json("incidents --summary")[0], json!({"hosts": 1, "due": 2, "due_recovered": 1}));

    host.write("web-1.json", host.text("incidents --json"));
    let mut event = host.json("incidents 2");
    event["event"] = "incident".into();
    event["host"] = "web-2".into();
    let last = event.to_string();
    event["outcome"] = "still_looping".into();
    let lines = format!("\u{feff}{}\r\n{event}\r\n\r\n{last}", json!({"schema": 1, "event": "ready"}));
    host.write("web-2.json", lines.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());

    assert_has(
        &host.json("incidents --summary web-1.json web-2.json web-1.json")[0],
        json!({"hosts": 2, "incidents": 3, "due": 3, "due_recovered": 2, "ended": 1, "still_looping": 0}),
    );
    assert_eq!(host.json("incidents --since 0s --summary web-1.json"), json!([]));
}

#[test]
fn failures_name_their_cause_and_have_the_documented_code() {
    let host = Host::with_history();
    host.write("bounds.json", host.text("bounds --json"));
    host.write("cut.json", "{\"event\":\"ready\"}\n{\"event\":\"inc");
    host.write("future.json", r#"[{"schema": 2}]"#);
    for (arguments, code, expected) in [
        ("incidents 9", 1, "loopmon: there is no incident 9"),
        ("bounds --state-dir cut.json", 1, "loopmon: cannot read"),
        ("incidents --summary \x1b[2J", 1, r"loopmon: cannot read \u{1b}[2J"),
        ("incidents --summary bounds.json", 1, "item 1 of the array that ends on line 1: missing field"),
        ("incidents --summary cut.json", 1, "line 2"),
        ("incidents --summary future.json", 1, "upgrade"),
        ("incidents --since soon", 2, "--since"),
        ("incidents 1 --summary", 2, "cannot be used with"),
    ] {
        let output = host.loopmon(arguments).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0), "{arguments}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(expected), "{output:?}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let host = Host::with_history();
    for arguments in ["incidents", "incidents 1", "incidents --summary", "bounds", "bounds --json"] {
        let (_, closed) = io::pipe().unwrap();
        let output = host.loopmon(arguments).stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}
