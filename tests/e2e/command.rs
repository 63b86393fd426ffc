//! `watch -- COMMAND`: its status, its signals, its output and its user.

use std::process::Command;

use loopmon_tests::{Finished, Host, Process, Signal, fixtures};

use crate::HASTY;

fn run_script(mut watch: Command, script: &str) -> Finished {
    Process::spawn(watch.args(["--", "sh", "-c", script])).finish()
}

#[test]
fn the_commands_status_is_passed_on() {
    let host = Host::shared();
    run_script(host.loopmon("watch"), "exit 0").assert_code(0);
    run_script(host.loopmon("watch"), "exit 42").assert_code(42);
    run_script(host.loopmon("watch"), "kill -USR1 $$").assert_code(128 + Signal::SIGUSR1 as i32);
}

#[test]
fn the_commands_output_stays_out_of_the_json() {
    let host = Host::shared();
    assert!(run_script(host.loopmon("watch"), "echo hel''lo").stdout.contains("hello"));

    let finished = run_script(host.loopmon("watch --json"), "echo hel''lo");
    finished.assert_says(&["hello"]);
    assert_eq!(finished.events("ready").len(), 1);
}

#[test]
fn a_command_that_dies_of_a_forwarded_signal_is_a_clean_exit() {
    let host = Host::shared();
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let mut watch = host.watch_command("", fixtures::loops().build(), &[]);
        watch.process.expect_stderr("ready");
        watch.process.signal(signal);
        watch.process.finish().assert_code(0);
    }
}

#[test]
fn a_command_that_handles_the_forwarded_signal_decides_the_status() {
    let host = Host::shared();
    let mut watch = host.watch_command("", "sh", &["-c", "trap 'exit 7' TERM; echo trap''ped; read -r _"]);
    watch.process.expect_stderr("trapped");

    watch.process.signal(Signal::SIGTERM);

    watch.process.finish().assert_code(7);
}

#[test]
fn a_loop_in_the_commands_first_moment_is_caught() {
    let host = Host::shared();
    let mut command = host.loopmon(&format!("watch --json {HASTY} --action kill --"));
    let mut watch = Process::spawn(command.arg(fixtures::loops().build()));

    watch.send("cycle 6 10");

    let finished = watch.finish();
    finished.assert_code(128 + Signal::SIGKILL as i32);
    assert_eq!(finished.events("incident")[0]["function"], "cycle");
}

const NOBODY: &str = "65534";

/// The command's real and effective user, and all its groups.
fn identity(watch: Command) -> String {
    let finished = run_script(watch, r#"echo "I am $(id -ru) $(id -u) $(id -G)""#);
    finished.assert_code(0);
    finished.stdout.lines().find_map(|line| line.strip_prefix("I am ")).unwrap().to_owned()
}

fn through_sudo(mut watch: Command) -> Command {
    watch.envs([("SUDO_UID", NOBODY), ("SUDO_GID", NOBODY), ("SUDO_USER", "nobody")]);
    watch
}

#[test]
fn the_command_runs_as_the_named_user_with_none_of_roots_groups() {
    let host = Host::shared();
    for user in ["nobody", NOBODY] {
        assert_eq!(identity(host.loopmon(&format!("watch --user {user}"))), [NOBODY; 3].join(" "));
    }
}

#[test]
fn under_sudo_the_command_runs_as_the_caller_unless_root_is_asked_for() {
    let host = Host::shared();
    assert_eq!(identity(through_sudo(host.loopmon("watch"))), [NOBODY; 3].join(" "));
    assert!(identity(through_sudo(host.loopmon("watch --user root"))).starts_with("0 0 "));
}

#[test]
fn an_unprivileged_commands_loop_is_ended() {
    let host = Host::shared();
    let program = host.install(&fixtures::loops().build(), "loops");
    let mut watch = host.watch_command(&format!("{HASTY} --action kill --user nobody"), program, &[]);

    watch.process.send("cycle 6 10");

    assert_eq!(watch.incident("ended")["function"], "cycle");
}

#[test]
fn the_command_inherits_no_descriptor_or_blocked_signal_of_loopmons() {
    let host = Host::shared();
    for program in [["ls", "-m", "/proc/self/fd"], ["grep", "SigBlk", "/proc/self/status"]] {
        let unwatched = Process::spawn(host.command(program[0]).args(&program[1..])).finish().stdout;
        let watched = Process::spawn(host.loopmon("watch --json --").args(program)).finish().stderr;
        assert!(watched.lines().any(|line| line == unwatched), "{watched}\nagainst\n{unwatched}");
    }
}
