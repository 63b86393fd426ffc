//! Threads that get nowhere without a loop verdict: `--stall-after`, `--act-on stalled` and `act --pid`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use loopmon_tests::{Fixture, Host, Json, Process, Signal, fixtures};

/// Other tests share the cores, so a look that waits for the budget could wait for long.
const EAGER: &str = "--stall-after 300ms --patience 200ms --inspection-cpu off";
const EXCHANGES: &str = "it receives data or serves new clients";
const JOBS: &str = "it finishes one job after another, and nothing shows how many are left";

fn start(host: &Host, function: &str) -> Process {
    Process::start(host.command("python3").arg(fixtures::source("python/stalls.py")).arg(function))
}

#[test]
fn a_loop_that_logs_on_each_pass_is_a_stall_and_is_only_reported() {
    let host = Host::shared();
    let mut target = start(&host, "resend");
    let mut watch = host.watch(&[&target], &format!("{EAGER} --action kill"));

    let incident = watch.incident("still_looping");
    assert!(incident["kind"] == "stall" && incident["progress"] == "stalled", "{incident:#}");
    assert!(incident["due"] == false && incident["action"] == "report", "{incident:#}");
    assert_eq!(incident["loop"].text("function"), "resend");
    watch.stop();
    assert!(target.is_running());

    for (command, words) in [
        ("incidents".to_owned(), "still stalled"),
        (format!("incidents {}", incident["id"]), "stalled, still stalled"),
        ("incidents --summary".to_owned(), "1 incident of 1 stall"),
    ] {
        let shown = host.run(command.as_str()).stdout;
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn a_stall_is_ended_when_asked_and_a_long_export_beside_it_is_not() {
    let host = Host::shared();
    let mut working = start(&host, "export");
    let mut stalled = start(&host, "resend");
    let mut watch = host.watch(&[&working, &stalled], &format!("{EAGER} --action kill --act-on stalled"));

    watch.event_where("verdict", |verdict| {
        verdict["pid"] == working.pid() && verdict["progress"] == "advancing"
    });
    let incident = watch.incident("ended");
    assert!(incident["pid"] == stalled.pid() && incident["kind"] == "stall", "{incident:#}");
    stalled.assert_dies_of(Signal::SIGKILL);
    assert!(watch.stop().events("incident").iter().all(|incident| incident["pid"] != working.pid()));
    assert!(working.is_running());
}

/// Keeps the server's CPU full until it has gone.
fn saturate(kind: &str, host: &Host) -> Process {
    let mut server =
        Process::spawn(host.command("python3").arg(fixtures::source("python/saturated.py")).arg(kind));
    let port: u16 = server.expect("ready").trim().parse().expect("it prints its port");
    for _ in 0..3 {
        let mut client = BufReader::new(TcpStream::connect(("127.0.0.1", port)).expect("it listens"));
        std::thread::spawn(move || {
            while client.get_mut().write_all(b"next\n").is_ok()
                && client.read_line(&mut String::new()).is_ok_and(|length| length > 0)
            {}
        });
    }
    server
}

fn outlives_the_action_on_stalls(kind: &str, reason: &str) {
    let host = Host::shared();
    let mut server = saturate(kind, &host);
    let policy = "--stall-after 1s --patience 1s --inspection-cpu off --action kill --act-on stuck";
    let mut watch = host.watch(&[&server], policy);

    let is_told =
        |event: &serde_json::Value| event["progress_reason"] == reason || event["event"] == "incident";
    let first = watch.first_where(is_told);
    assert_eq!(first["event"], "verdict", "{first:#}");
    server.let_run(Duration::from_secs(5));
    watch.stop_without_alarm();
    assert!(server.is_running());
}

#[test]
fn an_event_loop_that_is_never_idle_is_no_stall() {
    outlives_the_action_on_stalls("event_loop", EXCHANGES);
}

#[test]
fn nor_is_a_worker_that_answers_what_other_threads_have_read() {
    outlives_the_action_on_stalls("worker_thread", EXCHANGES);
}

#[test]
fn nor_is_a_pools_thread_that_is_fed_through_memory() {
    outlives_the_action_on_stalls("executor", JOBS);
}

#[test]
fn nor_is_a_function_that_native_code_calls_again_and_again() {
    outlives_the_action_on_stalls("batch", JOBS);
}

/// Each look finds it stalled in a search. The stall's `seconds` are several times those of a pass.
fn counts_its_passes(command: &mut Command, seconds: u64) {
    let host = Host::shared();
    let mut target = Process::start(command.arg("1000"));
    let policy = "--patience 0s --inspection-cpu off --action kill --act-on stuck";
    let mut watch = host.watch(&[&target], &format!("--stall-after {seconds}s {policy}"));

    watch.event("verdict");
    (0..2 * seconds).for_each(|_| target.let_run(Duration::from_secs(1)));
    watch.stop_without_alarm();
    assert!(target.is_running());
}

#[test]
fn nor_is_a_slow_outer_loop_that_counts_in_a_register() {
    counts_its_passes(&mut Command::new(Fixture::new("c/passes.c").build()), 6);
}

#[test]
fn nor_is_one_that_counts_on_its_stack() {
    counts_its_passes(Command::new("node").arg(fixtures::source("node/passes.js")), 6);
}

#[test]
#[ignore = "long: a pass takes several seconds"]
fn nor_is_one_whose_iterator_is_a_callers() {
    counts_its_passes(Command::new("python3").arg(fixtures::source("python/passes.py")), 20);
}

#[test]
fn the_counter_in_a_compiled_frame_is_found_though_the_frames_size_varies() {
    let host = Host::shared();
    let mut target =
        Process::start(Command::new("node").arg(fixtures::source("node/rounds.js")).arg("900000000"));
    target.let_run(Duration::from_secs(1));
    for _ in 0..3 {
        let report = host.check(&target, "--timeout 40s").report;
        assert!(report["verdict"] == "busy" && report["progress"] != "stalled", "{report:#}");
    }
}

#[test]
fn an_operator_can_end_a_suspect_that_has_no_incident() {
    let host = Host::shared();
    let (mut agent, idle) = (host.agent(""), host.start(fixtures::loops()));
    let mut target = start(&host, "export");
    host.attach(&idle, "");
    host.attach(&target, "");
    host.run(&format!("act --pid {}", idle.pid())).assert_code(1).assert_says(&["not a suspect"]);

    agent.event_where("verdict", |verdict| verdict["pid"] == target.pid());
    assert!(host.incidents().is_empty());
    host.run(&format!("act --pid {} --action kill", target.pid())).assert_code(0);

    target.assert_dies_of(Signal::SIGKILL);
    let incident = agent.incident("ended");
    assert!(incident["kind"] == "order" && incident["trail"]["is_ordered"] == true, "{incident:#}");
}
