//! `--action ask`, in the foreground and under the agent.

use loopmon_tests::{Host, Json, Signal, fixtures};

use crate::HASTY;

#[test]
fn it_shows_the_evidence_asks_again_after_a_no_and_acts_on_a_yes() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], &format!("{HASTY} --action ask"));
    target.start_loop("cycle 6 10");

    watch.process.expect_stderr("cycles through");
    watch.process.send("n");
    watch.process.expect_stderr("cycles through");
    target.assert_responsive();
    watch.process.send("Yes");

    target.assert_dies_of(Signal::SIGTERM);
    assert_eq!(watch.incident("ended")["action"], "terminate");
    watch.finish().assert_says(&[&format!("End pid {} (loops)? [y/N]", target.pid())]);
}

#[test]
fn a_yes_that_comes_after_the_loop_has_ended_does_nothing() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], &format!("{HASTY} --action ask"));
    target.start_loop("ring");
    watch.process.expect_stderr("Fingerprint");
    target.run("break");
    watch.incident("recovered");

    watch.process.send("y");
    watch.process.expect_stderr("not open");
    target.assert_responsive();
}

#[test]
fn with_nobody_to_ask_it_only_reports() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.watch(&[&target], &format!("{HASTY} --action ask"));
    watch.process.close_input();
    target.start_loop("cycle 6 10");

    watch.process.expect_stderr("nobody to ask");
    assert_eq!(watch.incident("still_looping")["action"], "report");
    target.assert_responsive();
}

#[test]
fn under_the_agent_the_question_waits_for_act() {
    let host = Host::shared();
    let (mut agent, mut target) = (host.agent(""), host.start(fixtures::loops()));
    host.attach(&target, &format!("{HASTY} --action ask"));
    target.start_loop("cycle 6 10");
    let id = agent.event("question")["id"].clone();
    assert_eq!(host.status()["questions"][0]["id"], id);
    assert!(host.run("status").stdout.contains(&format!("`loopmon act {id}`")));
    target.assert_responsive();

    host.run(&format!("act {id} --action kill")).assert_code(0);
    target.assert_dies_of(Signal::SIGKILL);
    assert!(host.status().list("questions").is_empty());
}
