//! Who gets in at the agent's socket, and what a bad client can do.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use loopmon_tests::{Finished, Host, Json, Process, fixtures, wait_until};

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
