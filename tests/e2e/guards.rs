//! What is never signalled, whatever the verdict.

use std::process::Command;

use loopmon_tests::{Host, Json, Process, Watch, fixtures, procfs};
use serde_json::Value;

use crate::HASTY;

/// Starts a loop under `--action kill` and the guard, and checks that the guard saves it.
fn withheld(host: &Host, mut target: Process, guard: &str) -> Value {
    let mut watch = host.watch(&[&target], &format!("{HASTY} --action kill {guard}"));
    target.start_loop("cycle 6 10");
    let incident = watch.incident("still_looping");
    assert_withheld(&incident);
    watch.stop();
    target.assert_responsive();
    incident
}

#[track_caller]
fn assert_withheld(incident: &Value) {
    assert!(incident["due"] == true && incident["action"] == "report", "{incident:#}");
    assert!(incident["signals"].is_null() && incident["withheld"].is_string(), "{incident:#}");
}

#[track_caller]
fn assert_reason(incident: &Value, word: &str) {
    assert!(incident.text("withheld").contains(word), "{incident:#}");
}

#[test]
fn an_ignored_function() {
    let host = Host::shared();
    assert_reason(&withheld(&host, host.start(fixtures::loops()), "--ignore other --ignore cyc*"), "ignore");
}

#[test]
fn an_ignored_fingerprint_holds_for_another_process() {
    let host = Host::shared();
    let first = withheld(&host, host.start(fixtures::loops()), "--ignore cycle");
    let guard = format!("--ignore {}", first.text("fingerprint"));
    assert_reason(&withheld(&host, host.start(fixtures::loops()), &guard), "ignore");
}

/// A name too long for the kernel's 15 bytes, so that only the executable's own can match.
const DATABASE: &str = "precious-database-server";

fn database(host: &Host) -> Process {
    Process::start(&mut Command::new(host.install(&fixtures::loops().build(), DATABASE)))
}

#[test]
fn the_never_list_by_path() {
    let host = Host::shared();
    assert_reason(&withheld(&host, database(&host), "--never /*/loopmon-test-*/precious-*"), "never");
}

#[test]
fn the_never_list_by_file_name() {
    let host = Host::shared();
    assert_reason(&withheld(&host, database(&host), &format!("--never {DATABASE}")), "never");
}

#[test]
fn the_never_list_by_a_name_that_the_process_gave_itself() {
    let host = Host::shared();
    let mut target = database(&host);
    target.send("name_process checkpointer");
    target.assert_responsive();
    assert_reason(&withheld(&host, target, "--never checkpoint*"), "never");
}

#[test]
fn a_containers_first_process_is_ended_and_the_incident_says_what_goes_with_it() {
    let host = Host::shared();
    let mut container = Process::start(
        Command::new("unshare").args(["--pid", "--kill-child"]).arg(fixtures::loops().build()),
    );
    let first = procfs::family(container.pid())[1];
    let mut watch = host.watch(&[&container], &format!("{HASTY} --action kill"));

    container.start_loop("cycle 6 10");

    let incident = watch.incident("ended");
    assert_eq!(incident["pid"], first);
    assert_eq!(incident["ends_container"], true);
}

/// The test's own pid namespace stands in for the host, with the fixture as its pid 1.
#[test]
fn the_pid_1_that_loopmon_runs_under() {
    let host = Host::shared();
    let script = format!(
        r#"mkfifo go; (read -r _ <go; exec "$0" watch --json --pid 1 {HASTY} --action kill) & exec "$1" >&2"#
    );
    let mut command = host.command("unshare");
    command.args(["--pid", "--kill-child", "--mount-proc", "sh", "-c", &script]);
    let mut namespace = Process::spawn(command.arg(host.binary()).arg(fixtures::loops().build()));
    namespace.expect_stderr("ready");
    std::fs::write(host.path("go"), "\n").unwrap();
    let mut watch = Watch::when_ready(namespace);

    watch.process.send("cycle 6 10");

    let incident = watch.incident("still_looping");
    assert_eq!(incident["pid"], 1);
    assert_withheld(&incident);
}

#[test]
fn loopmon_itself() {
    let host = Host::shared();
    let mut command = host.command("sh");
    command.args(["-c", r#"exec "$0" watch --action kill --pid $$"#]).arg(host.binary());
    Process::spawn(&mut command).finish().assert_code(1).assert_says(&["itself"]);
}

#[test]
fn an_ignore_that_cannot_be_evaluated_for_want_of_names() {
    let host = Host::shared();
    let script =
        "sub spin { my $x = 0; $x = ($x + 2) % 10 while $x != 3 } syswrite STDOUT, qq(ready\n); spin";
    let target = Process::start(Command::new("perl").args(["-e", script]));
    let mut watch = host.watch(&[&target], "--action kill --patience 0s --ignore spin");
    assert!(watch.incident("still_looping").text("withheld").contains("`spin` may ignore it"));
    assert!(!procfs::has_exited(target.pid()));
}
