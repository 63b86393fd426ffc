//! Who gets in at the agent's socket, and what a bad client can do.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::UnixStream;

use loopmon_tests::{Finished, Host, Json, Process, fixtures, procfs, wait_until};
use serde_json::{Value, json};

use crate::HASTY;

const READERS: &str = "readers = 4242";

fn run_as_nobody(host: &Host, groups: &str, arguments: &str) -> Finished {
    let reachable = host.path("loopmon");
    if !reachable.exists() {
        host.install(host.binary(), "loopmon");
    }
    let mut command = host.command("setpriv");
    command.args(["--reuid=65534", "--regid=65534", groups]).arg(reachable).args(arguments.split(' '));
    Process::spawn(&mut command).finish()
}

#[test]
fn a_reader_sees_everything_and_changes_nothing() {
    let host = Host::shared();
    let (mut agent, mut target) = (host.agent(READERS), host.start(fixtures::loops()));
    host.attach(&target, HASTY);
    target.start_loop("ring");
    agent.incident("still_looping");

    let reader = |arguments: &str| run_as_nobody(&host, "--groups=7,4242", arguments);
    assert_eq!(reader("status --json").assert_code(0).json()["watches"][0]["pids"][0], target.pid());
    assert_eq!(reader("incidents --json").assert_code(0).json()[0]["pid"], target.pid());
    assert!(reader("incidents 1 --json").assert_code(0).json()["evidence"].is_object());
    reader("bounds").assert_code(0);
    for change in ["act 1", "detach 1", &format!("attach --action kill --pid {}", target.pid())] {
        reader(change).assert_code(1).assert_says(&["only root"]);
    }
    target.assert_responsive();
}

#[test]
fn captured_values_reach_neither_a_reader_nor_the_log() {
    const SECRET: &str = "invoice-7731";
    let host = Host::shared();
    let mut agent = host.agent(READERS);
    let mut python = std::process::Command::new("python3");
    let target = Process::start(python.arg(fixtures::source("python/poison_task.py")).arg(SECRET));
    host.attach(&target, "--capture --action ask --patience 0s");
    agent.event("question");

    for arguments in ["status --json", "incidents --json", "incidents 1 --json"] {
        assert!(host.run(arguments).assert_code(0).stdout.contains(SECRET), "{arguments}");
        let read = run_as_nobody(&host, "--groups=4242", arguments).assert_code(0).stdout.clone();
        assert!(read.contains("poison_task.py") && !read.contains(SECRET), "{read}");
    }
    assert!(!agent.stop().stdout.contains(SECRET));
}

#[test]
fn a_stranger_is_refused_by_his_credentials_whatever_the_files_mode() {
    let host = Host::shared();
    let mut agent = host.agent(READERS);
    run_as_nobody(&host, "--clear-groups", "status").assert_code(1).assert_says(&["permission denied"]);
    fs::set_permissions(host.state_dir().join("agent.sock"), Permissions::from_mode(0o666)).unwrap();
    let refused = run_as_nobody(&host, "--clear-groups", "status");
    assert_eq!(refused.assert_code(1).assert_says(&["permission denied"]).stdout, "");

    agent.reload(&host, "");
    agent.event("reloaded");
    run_as_nobody(&host, "--groups=4242", "status").assert_code(1).assert_says(&["permission denied"]);
}

#[test]
fn clients_that_send_garbage_or_never_read_hold_up_nothing() {
    let host = Host::shared();
    let (mut agent, mut target) = (host.agent(""), host.start(fixtures::loops()));
    host.attach(&target, &format!("{HASTY} --action kill"));
    let connect = || UnixStream::connect(host.state_dir().join("agent.sock")).unwrap();
    for garbage in [&b"\xff\xfe\0\n"[..], b"{\"detach\":-1}\n", &[b'['; 100_000], &[b' '; 3 << 20]] {
        let (mut client, mut answer) = (connect(), [0; 7]);
        let _ = client.write_all(garbage).and_then(|()| client.write_all(b"\n"));
        client.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"{\"Err\":");
    }
    let mut idle: Vec<_> = (0..100).map(|_| connect()).collect();
    idle.iter_mut().step_by(2).for_each(|client| drop(client.write_all(b"\"status\"\n")));

    target.start_loop("cycle 6 10");
    agent.incident("ended");
    wait_until("the idle clients have been dropped", || host.run("status").status.success());
    assert!(host.status().number("uptime_seconds") >= 0.0);
}

#[test]
fn a_second_agent_on_one_state_folder_is_refused_and_the_first_goes_on() {
    let host = Host::shared();
    let first = host.agent("");
    host.run("agent --config /dev/null").assert_code(1).assert_says(&["already running"]);
    assert_eq!(host.status()["pid"], first.process.pid());
    first.stop();
    assert!(!host.state_dir().join("agent.sock").exists());
}

#[test]
fn a_state_folder_may_be_deeper_than_a_sockets_path() {
    let host = Host::shared();
    let folder = format!("--state-dir {}", host.path("deep".repeat(50)).display());
    let _agent = Process::spawn(&mut host.loopmon(&format!("agent --config /dev/null {folder}")));
    wait_until("it answers", || host.run(&format!("status {folder}")).status.success());
    host.run("status").assert_code(1);
}

/// The first released format's two incidents, and copies of the second up to `count`. Incident 3 is damaged.
fn fill_store(host: &Host, count: u32) {
    fs::DirBuilder::new().mode(0o700).create(host.state_dir()).unwrap();
    let file = host.state_dir().join("loopmon.db");
    let store = rusqlite::Connection::open(&file).unwrap();
    store.execute_batch(include_str!("../../loopmon/tests/data/store-version1.sql")).unwrap();
    let copy = "WITH RECURSIVE ids (new) AS (VALUES (3) UNION ALL SELECT new + 1 FROM ids WHERE new < ?)
                INSERT INTO incidents
                SELECT new, new, opened_ms, last_seen_ms, pid, tid, fingerprint, outcome, iif(new = 3, '{}', incident), NULL
                FROM ids, incidents WHERE id = 2";
    store.execute(copy, [count]).unwrap();
    // The agent would prune them as too old.
    let renew = "UPDATE incidents SET last_seen_ms = 1000 * unixepoch(); UPDATE statistics SET saved_ms = 1000 * unixepoch()";
    store.execute_batch(renew).unwrap();
    drop(store);
    fs::set_permissions(file, Permissions::from_mode(0o600)).unwrap();
}

#[test]
fn a_long_history_takes_the_agent_no_more_memory_than_a_short_one() {
    let host = Host::shared();
    fill_store(&host, 10_000);
    let agent = host.agent(READERS);
    let peak = || procfs::bytes(agent.process.pid(), "status", "VmHWM").unwrap();
    // Loading the probes took more than the agent holds now, so the peak starts afresh.
    fs::write(format!("/proc/{}/clear_refs", agent.process.pid()), "5").unwrap();
    let before = peak();

    let summary = run_as_nobody(&host, "--groups=4242", "incidents --summary --json");
    assert_eq!(summary.assert_code(0).assert_says(&["incident 3 is left out"]).json()[0]["incidents"], 9_999);
    assert!(peak() - before < 8 << 20, "it grew from {before} to {} bytes", peak());
}

#[test]
fn the_history_is_asked_for_and_given_in_its_released_form() {
    let host = Host::shared();
    fill_store(&host, 4);
    let _agent = host.agent("");
    let ask = |request: &str| {
        let (mut client, mut answer) =
            (UnixStream::connect(host.state_dir().join("agent.sock")).unwrap(), String::new());
        writeln!(client, "{request}").and_then(|()| client.read_to_string(&mut answer)).unwrap();
        assert_eq!(answer.lines().count(), 1);
        serde_json::from_str::<Value>(&answer).unwrap().get("Ok").expect(&answer).clone()
    };
    let since = |seconds: u64| {
        ask(&json!({"incidents": {"since": {"secs_since_epoch": seconds, "nanos_since_epoch": 0}}})
            .to_string())
    };
    let history = since(0);
    assert_eq!(Vec::from_iter(history.list("incidents").iter().map(|incident| &incident["id"])), [1, 2, 4]);
    assert_eq!(history["undecodable"], json!([3]));
    assert_eq!(since(1 << 40), json!({"incidents": [], "undecodable": []}));

    assert_eq!(ask(r#"{"incident":1}"#), json!([history["incidents"][0], {"markers": [], "bursts": []}]));
    assert_eq!(ask(r#"{"incident":4}"#), json!([history["incidents"][2], null]));
    assert_eq!(ask(r#"{"incident":5}"#), Value::Null);
    let statistics = ask(r#""statistics""#);
    assert!(statistics[0][0]["function"] == "calc1" && statistics[0][1]["calls"] == 4, "{statistics}");
}
