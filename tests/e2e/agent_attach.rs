//! `attach`, `detach`, `status`, `act` and `top`.

use loopmon_tests::{Host, Json, Process, Signal, fixtures, wait_until};

use crate::HASTY;

#[test]
fn without_an_agent_they_exit_1_and_say_how_to_start_one() {
    let host = Host::shared();
    let target = host.start(fixtures::loops());
    for command in ["status", "top", "detach 1", "act 1", &format!("attach --pid {}", target.pid())] {
        host.run(command).assert_code(1).assert_says(&["no agent", "systemctl start loopmon"]);
    }
}

#[test]
fn an_attached_watch_acts_and_ends_with_its_process() {
    let host = Host::shared();
    let (mut agent, mut target) = (host.agent(""), host.start(fixtures::loops()));
    let watch = host.attach(&target, &format!("{HASTY} --action terminate"));
    assert_eq!(watch.list("pids"), [target.pid()]);
    assert_eq!(host.status()["watches"][0]["policy"]["action"], "terminate");

    target.start_loop("cycle 6 10");
    assert_eq!(agent.incident("ended")["function"], "cycle");
    target.assert_dies_of(Signal::SIGTERM);
    wait_until("the watch is gone", || host.status().list("watches").is_empty());
    assert_eq!(host.incidents().len(), 1);
}

#[test]
fn a_detached_process_is_left_alone_and_its_id_is_not_used_again() {
    let host = Host::shared();
    let (mut agent, [mut detached, mut control]) =
        (host.agent(""), [(); 2].map(|()| host.start(fixtures::loops())));
    let flags = format!("{HASTY} --action kill");
    let id = host.attach(&detached, &flags)["id"].clone();
    host.run(&format!("attach --pid {}", detached.pid())).assert_code(1).assert_says(&["detach it first"]);
    host.run(&format!("detach {id}")).assert_code(0);
    host.run(&format!("detach {id}")).assert_code(1).assert_says(&["no watch"]);

    agent.kill();
    agent = host.agent("");
    assert_ne!(host.attach(&control, &flags)["id"], id);
    detached.start_loop("cycle 6 10");
    control.start_loop("cycle 6 10");
    assert_eq!(agent.incident("ended")["pid"], control.pid());
    assert_eq!(host.watch_of(detached.pid()), None);
    detached.assert_responsive();
}

#[test]
fn an_attached_watch_survives_a_restart_whole() {
    let host = Host::shared();
    let (agent, mut target) = (host.agent(""), host.start(fixtures::loops()));
    let before =
        host.attach(&target, &format!("{HASTY} --action kill --ignore nothing* --function walk_ring"));
    agent.kill();

    let mut agent = host.agent("");
    for field in ["id", "name", "target", "functions", "policy", "pids"] {
        assert_eq!(host.status()["watches"][0][field], before[field]);
    }
    target.start_loop("cycle 6 10");
    assert_eq!(agent.incident("ended")["pid"], target.pid());
}

#[test]
fn an_attached_watch_never_passes_to_a_reused_pid() {
    let host = Host::shared();
    let script = r#"
        start() { "$0" agent --config /dev/null >&2 & agent=$!; until "$0" status >/dev/null 2>&1; do sleep 0.1; done; }
        at_pid_9000() { echo 8999 >/proc/sys/kernel/ns_last_pid; sleep 100 & echo 100 >/proc/sys/kernel/ns_last_pid; }
        start; kill -STOP $agent; at_pid_9000; kill -CONT $agent
        "$0" attach --pid 9000 --action kill >&2 || exit
        kill -9 $agent 9000; wait; sleep 0.1
        at_pid_9000; start; kill -0 9000 && "$0" status --json"#;
    let mut namespace = host.command("unshare");
    namespace.args(["--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script]);
    let status = Process::spawn(namespace.arg(host.binary())).finish().assert_code(0).json();
    assert!(status.list("watches").is_empty() && status["enrolled_processes"] == 0, "{status:#}");
}

#[test]
fn a_mistaken_attach_is_refused_and_leaves_nothing() {
    let host = Host::shared();
    let (_agent, target) = (host.agent(""), host.start(fixtures::loops()));
    let misspelt = format!("attach --pid {} --function walk_rng", target.pid());
    host.run(&misspelt).assert_code(1).assert_says(&["did you mean `walk_ring`"]);
    host.run("attach --exe /no/such/program").assert_code(1).assert_says(&["no such file"]);
    host.run("attach --cgroup /no/such/cgroup").assert_code(1).assert_says(&["no cgroup"]);
    host.run("attach --host --action kill").assert_code(2).assert_says(&["whole host"]);
    assert!(host.status().list("watches").is_empty());
}

#[test]
fn act_ends_a_reported_loop_without_waiting_for_the_patience() {
    let host = Host::shared();
    let (mut agent, mut target) = (host.agent(""), host.start(fixtures::loops()));
    host.attach(&target, "--bound 100ms --patience 1h --grace 200ms");
    target.send("catch 15");
    let tid = target.start_loop("ring");
    agent.loop_verdict(tid);
    let suspect = host.status()["watches"][0]["suspects"][0].clone();
    assert!(suspect.is_loop() && suspect["loop"]["function"] == "walk_ring", "{suspect:#}");

    let acted = host.run(&format!("act --json {}", suspect["incident"])).assert_code(0).json();
    assert_eq!(acted["signals"][0]["signal"], "SIGTERM");
    target.assert_dies_of(Signal::SIGKILL);
    assert_eq!(agent.incident("ended")["action"], "terminate");
    host.run(&format!("act {}", suspect["incident"])).assert_code(1).assert_says(&["not open"]);
}

#[test]
fn act_spares_a_process_on_the_never_list_and_one_that_has_recovered() {
    let host = Host::shared();
    let mut agent = host.agent("never = ['precious']");
    for (name, cause) in [("precious", "never list"), ("other", "")] {
        let mut target = host.start(fixtures::loops());
        target.send(&format!("name_process {name}"));
        host.attach(&target, HASTY);
        target.start_loop("ring");
        let id = agent.event_where("incident", |incident| incident["pid"] == target.pid())["id"].clone();
        if name == "other" {
            target.run("break");
        }
        host.run(&format!("act {id} --action kill")).assert_code(1).assert_says(&[cause]);
        target.assert_responsive();
    }
}

#[test]
fn top_draws_on_a_terminal_until_q_and_puts_it_back() {
    let host = Host::shared();
    let (mut agent, mut target) = (host.agent(""), host.start(fixtures::loops()));
    host.attach(&target, HASTY);
    let mut terminal = host.command("script");
    terminal.args(["--quiet", "--return", "/dev/null", "--command"]);
    let mut top = Process::spawn(terminal.arg(format!("{} top --interval 100ms", host.binary().display())));
    top.expect_anywhere("No suspects");
    let tid = target.start_loop("ring");
    agent.loop_verdict(tid);
    top.expect_anywhere("walk_ring");

    top.send("q");
    const LEAVES_SCREEN: &str = "\x1b[?1049l";
    assert!(top.finish().assert_code(0).stdout.contains(LEAVES_SCREEN));
}
