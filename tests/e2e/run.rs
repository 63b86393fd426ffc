//! `loopmon run` passes a healthy job through, and ends one that hangs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use loopmon_tests::{Host, Json, Process, Signal, fixtures, procfs, wait_until};
use serde_json::Value;

const NOBODY: u32 = 65534;

/// As a user with no privilege, in a folder that has the jobs.
fn run(host: &Host, flags: &str, script: &str) -> Command {
    for file in ["jobs/test_orders.py", "jobs/orders.test.js", "python/stalls.py"] {
        host.install(&fixtures::source(file), file.rsplit('/').next().unwrap());
    }
    fs::set_permissions(host.path(""), fs::Permissions::from_mode(0o1777)).unwrap();
    let mut command = host.command(host.install(host.binary(), "loopmon"));
    command.uid(NOBODY).gid(NOBODY).env("PATH", "/usr/local/bin:/usr/bin:/bin").env_remove("GITHUB_ACTIONS");
    command.arg("run").args(flags.split_whitespace()).args(["--", "sh", "-c", script]);
    command
}

#[test]
fn streams_and_the_status_pass_through() {
    let host = Host::shared();
    let mut job =
        Process::spawn(&mut run(&host, "--report found", "read line; echo out $line; echo err >&2; exit 7"));
    job.send("in");
    let finished = job.finish();
    assert_eq!((finished.assert_code(7).stdout.trim(), finished.stderr.trim()), ("out in", "err"));
    assert_eq!(fs::read_to_string(host.path("found")).unwrap(), "[]\n");
    assert!(!host.state_dir().exists());

    Process::spawn(&mut run(&host, "", "kill -USR1 $$")).finish().assert_code(128 + Signal::SIGUSR1 as i32);
    host.run("run -- /no/such/program").assert_code(127).assert_says(&["cannot run `/no/such/program`"]);
    host.run("run --limit 1s -- true").assert_code(1).assert_says(&["times no calls"]);
}

#[test]
fn a_loop_ends_the_whole_job_and_its_test_is_named() {
    let host = Host::shared();
    let script = "(trap '' TERM; setsid sleep 600 & echo orphan $!); python3 -m unittest test_orders.Orders.test_settles";
    let mut command = run(&host, "--patience 0s --grace 100ms --report found", script);
    let mut job =
        Process::spawn(command.env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", host.path("")));
    let orphan = job.expect("orphan").parse().unwrap();
    let said = [
        "the test test_orders.py::test_settles is in an endless loop",
        "::error file=test_orders.py,line=8,",
    ];
    job.finish().assert_code(3).assert_says(&said);
    assert!(procfs::has_exited(orphan));
    let found: Value = serde_json::from_slice(&fs::read(host.path("found")).unwrap()).unwrap();
    assert!(
        found[0]["threads"][0].is_loop() && found[0]["threads"][0]["loop"]["function"] == "settle",
        "{found:#}"
    );
}

#[test]
fn a_deadlock_ends_the_job() {
    let host = Host::shared();
    let mut job = Process::spawn(&mut run(
        &host,
        "--patience 0s",
        "python3 -m unittest test_orders.Orders.test_cancels",
    ));
    job.finish()
        .assert_code(3)
        .assert_says(&["the test test_orders.py::test_cancels is deadlocked", "the Lock at"]);
}

#[test]
fn a_test_of_node_is_named_by_its_title() {
    let host = Host::shared();
    let mut job = Process::spawn(&mut run(&host, "--patience 0s", "node --test orders.test.js"));
    job.finish().assert_code(3).assert_says(&["the test \"an even balance settles\""]);
}

#[test]
fn a_stall_is_a_warning_and_a_request_to_stop_shows_where_the_job_is() {
    let host = Host::shared();
    let mut job = Process::start(&mut run(&host, "--stall-after 300ms", "exec python3 stalls.py resend"));
    job.expect_stderr("warning: the job seems to be getting nowhere. It is left to run");
    let family = procfs::family(job.pid());
    job.signal(Signal::SIGTERM);
    job.expect_stderr("told to stop by SIGTERM");
    let finished = job.finish();
    finished.assert_code(128 + Signal::SIGTERM as i32);
    assert!(
        finished.stderr.split_once("told to stop").unwrap().1.contains("resend at"),
        "{}",
        finished.stderr
    );
    wait_until("nothing is left", || family.iter().copied().all(procfs::has_exited));
}
