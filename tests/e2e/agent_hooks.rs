//! Commands that run before and after an action.

use std::fs;

use loopmon_tests::{Host, Json, fixtures, procfs, wait_until};
use serde_json::Value;

use crate::HASTY;

fn hook(moment: &str, script: &str, host: &Host) -> String {
    format!(
        "{moment} = ['/bin/sh', '-c', {:?}, {:?}, '$(touch injected); a b']\n",
        format!("cd \"$0\"; {script}"),
        host.path("")
    )
}

fn await_file(host: &Host, name: &str) -> String {
    let read = || fs::read_to_string(host.path(name)).unwrap_or_default();
    wait_until(&format!("the hook has written {name}"), || read().ends_with('\n'));
    read()
}

#[test]
fn one_runs_while_the_target_lives_and_one_after_and_its_name_stays_text() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let before =
        format!("cat >before; sleep 1; grep State /proc/{}/status >alive; echo \"$1\" >word", target.pid());
    let mut agent = host.agent(&format!(
        "[hooks]\n{}{}",
        hook("before", &before, &host),
        hook("after", "cat >after", &host)
    ));
    let name = "`touch x`'\"\x1b[2J";
    target.send(&format!("name_process {name}"));
    host.attach(&target, &format!("{HASTY} --action kill"));
    target.start_loop("cycle 6 10");

    let id = agent.incident("ended")["id"].clone();
    let [before, after] = ["before", "after"].map(|name| await_file(&host, name).parse::<Value>().unwrap());
    assert!(
        before["id"] == id && before["planned_action"] == "kill" && before["signals"].is_null(),
        "{before:#}"
    );
    assert!(after["id"] == id && after["outcome"] == "ended" && after.text("command") == name, "{after:#}");
    assert!(await_file(&host, "alive").contains("sleeping"));
    assert_eq!(await_file(&host, "word"), "$(touch injected); a b\n");
    assert!(!host.path("injected").exists() && !host.path("x").exists());
}

#[test]
fn one_that_hangs_is_killed_with_its_children_and_the_action_goes_ahead() {
    let host = Host::shared();
    let hanging = hook("before", "sleep 100 & echo $! >child; wait", &host);
    let (mut agent, mut target) =
        (host.agent(&format!("[hooks]\ndeadline = '1s'\n{hanging}")), host.start(fixtures::loops()));
    host.attach(&target, &format!("{HASTY} --action kill"));
    target.start_loop("cycle 6 10");

    agent.process.expect_stderr("killed at its deadline");
    agent.incident("ended");
    let child = await_file(&host, "child").trim().parse().unwrap();
    wait_until("the hook's child is dead", || {
        procfs::status(child, "State").is_none_or(|state| state.starts_with('Z'))
    });
}

#[test]
fn what_a_hook_leaves_running_ends_with_the_agent_even_if_that_is_killed() {
    let host = Host::shared();
    let detaching = hook("after", "setsid sleep 100 & echo $! >child", &host);
    let (mut agent, mut target) =
        (host.agent(&format!("[hooks]\n{detaching}")), host.start(fixtures::loops()));
    host.attach(&target, &format!("{HASTY} --action kill"));
    target.start_loop("cycle 6 10");
    agent.incident("ended");
    let child = await_file(&host, "child").trim().parse().unwrap();
    wait_until("the hook has left its child behind", || {
        let parent = procfs::status(child, "PPid").expect("the child lives").parse().unwrap();
        procfs::status(parent, "Name").is_some_and(|name| name != "sh")
    });

    agent.kill();
    wait_until("the hook's child is dead", || procfs::has_exited(child));
}
