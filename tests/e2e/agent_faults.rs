//! What can go wrong around the agent.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use loopmon_tests::{
    Agent, Cgroup, Fixture, Host, Json, Process, Signal, Tmpfs, fixtures, procfs, wait_until,
};

use crate::HASTY;

#[test]
fn killed_at_any_moment_it_harms_no_target_and_loses_no_incident() {
    let host = Host::shared();
    let (mut agent, mut target) = (host.agent(""), host.start(fixtures::loops()));
    host.attach(&target, HASTY);
    target.start_loop("ring");
    let id = agent.incident("still_looping")["id"].clone();
    agent.kill();

    // Spread over its start, its first look and the confirmation.
    for moment in 0..20 {
        agent = Agent::spawn(&mut host.loopmon("agent --json --config /dev/null"));
        std::thread::sleep(Duration::from_millis(moment * moment * 3));
        agent.kill();
        target.assert_responsive();
    }
    agent = host.agent("");
    target.run("break");
    assert_eq!(agent.incident("recovered")["id"], id);
    assert_eq!(host.incidents().len(), 1);
}

#[test]
fn an_action_in_flight_is_resolved_on_restart() {
    let host = Host::shared();
    let agent = host.agent("");
    let [mut stubborn, mut dying, mut mended] = [(); 3].map(|()| host.start(fixtures::loops()));
    for target in [&mut stubborn, &mut dying, &mut mended] {
        host.attach(target, &format!("{HASTY} --action terminate --grace 8s"));
        target.send("catch 15");
        target.start_loop("ring");
    }
    let is_signalled = |incident: &&serde_json::Value| incident["signals"].is_array();
    wait_until("each has had its SIGTERM", || host.incidents().iter().filter(is_signalled).count() == 3);
    agent.kill();
    dying.signal(Signal::SIGKILL);
    dying.wait();
    mended.run("break");

    let mut agent = host.agent("");
    let mut signals_of = |target: &Process| {
        agent
            .event_where("incident", |incident| {
                incident["pid"] == target.pid() && incident["outcome"] == "ended"
            })
            .list("signals")
            .len()
    };
    assert_eq!([&dying, &mended, &stubborn].map(&mut signals_of), [1, 1, 2]);
    stubborn.assert_dies_of(Signal::SIGKILL);
    mended.assert_responsive();
    assert_eq!(host.incidents().len(), 3);
}

#[test]
fn on_a_full_disk_it_goes_on_and_saves_everything_once_there_is_room() {
    let host = Host::shared();
    fs::create_dir(host.state_dir()).unwrap();
    let _disk = Tmpfs::mount(&host.state_dir(), "size=2m");
    let mut agent = host.agent("");
    let [mut stuck, lasting] = [(); 2].map(|()| host.start(fixtures::loops()));
    let filler = host.state_dir().join("filler");
    fs::write(&filler, vec![1; 4 << 20]).unwrap_err();

    host.run(&format!("attach --pid {}", lasting.pid())).assert_code(0).assert_says(&["may not survive"]);
    host.attach(&stuck, &format!("{HASTY} --action kill"));
    stuck.start_loop("cycle 6 10");
    agent.incident("ended");

    fs::remove_file(filler).unwrap();
    agent.process.expect_stderr("can be written again");
    agent.kill();
    let _agent = host.agent("");
    assert!(host.watch_of(lasting.pid()).is_some() && host.incidents()[0]["outcome"] == "ended");
}

#[test]
fn rings_that_overflow_are_counted_and_no_process_is_lost() {
    let host = Host::shared();
    let mut agent = host.agent("");
    let mut caller = host.start(fixtures::c_calls());
    let script = r#"echo ready; read -r go; for i in $(seq 4000); do (:); done; exec 3<&0; "$0" <&3 & wait"#;
    let mut forker = Process::start(host.command("bash").args(["-c", script]).arg(fixtures::loops().build()));
    host.attach(&caller, "--function timed_work --overhead off");
    host.attach(&forker, &format!("{HASTY} --action kill"));

    agent.process.signal(Signal::SIGSTOP);
    caller.run("quick 40000");
    forker.send("go");
    forker.expect("ready");
    forker.start_loop("cycle 6 10");
    agent.process.signal(Signal::SIGCONT);

    assert_eq!(agent.incident("ended")["command"], "loops");
    assert!(host.status().number("dropped_calls") > 0.0);
    wait_until("the dead are forgotten", || host.status()["enrolled_processes"] == 1);
    assert!(agent.stop().events("overdue").iter().all(|call| call["pid"] != caller.pid()));
}

#[test]
fn a_clock_step_neither_cuts_the_patience_short_nor_ages_the_history() {
    let host = Host::shared();
    let library = Fixture::new("c/stepped_clock.c").flag("-shared").flag("-fPIC").build();
    let mut command = host.loopmon("agent --json --config /dev/null");
    let mut agent =
        Agent::start(&host, command.env("LD_PRELOAD", library).env("CLOCK_STEP", host.path("step")));
    let [mut patient, mut control] = [(); 2].map(|()| host.start(fixtures::loops()));
    host.attach(&patient, "--bound 100ms --patience 1h --action kill");
    host.attach(&control, &format!("{HASTY} --action kill"));
    let tid = patient.start_loop("ring");
    agent.loop_verdict(tid);
    wait_until("its incident is stored", || !host.incidents().is_empty());

    const YEAR: i64 = 365 * 24 * 3600;
    fs::write(host.path("step"), YEAR.to_string()).unwrap();
    agent.reload(&host, "");
    assert_ne!(agent.event("reloaded").text("time")[..4], host.incidents()[0].text("opened")[..4]);
    let tid = control.start_loop("ring");
    agent.loop_verdict(tid);
    fs::write(host.path("step"), (-YEAR).to_string()).unwrap();

    let incident = agent.incident("ended");
    assert!(incident["pid"] == control.pid() && incident.number("duration_ms") < 60e3, "{incident:#}");
    assert_eq!(host.incidents().len(), 2);
    patient.assert_responsive();
}

#[test]
fn time_in_a_frozen_cgroup_is_no_evidence() {
    let host = Host::shared();
    let cgroup = Cgroup::new("frozen");
    let mut agent = host.agent("");
    let [mut frozen, mut control] = [(); 2].map(|()| host.start(fixtures::loops()));
    cgroup.add(frozen.pid());
    host.attach(&frozen, "--bound 100ms --patience 3s --action kill");
    host.attach(&control, "--bound 100ms --patience 4s --action kill");
    let tid = frozen.start_loop("ring");
    agent.loop_verdict(tid);
    cgroup.set_frozen(true);

    control.start_loop("ring");
    assert_eq!(agent.incident("ended")["pid"], control.pid());
    assert!(frozen.is_running() && !procfs::is_stopped(frozen.pid()));
    cgroup.set_frozen(false);
    let incident = agent.event_where("incident", |incident| incident["pid"] == frozen.pid());
    assert_eq!(incident["outcome"], "ended");
}

#[test]
fn a_name_of_quotes_escapes_and_bad_bytes_stays_text() {
    let host = Host::shared();
    let program = host.install(&fixtures::loops().build(), OsStr::from_bytes(b"a'\"\x1b[2J\xff\n;--"));
    let (mut agent, mut target) = (host.agent(""), Process::start(&mut host.command(program)));
    let attached = host.run(&format!("attach --pid {} {HASTY} --action ask", target.pid()));
    target.start_loop("cycle 6 10");
    assert!(agent.event("question").text("command").starts_with("a'\"\x1b[2J"));

    agent.kill();
    let mut agent = host.agent("");
    let shown = ["status", "status --json", "incidents", "incidents 1"].map(|command| host.run(command));
    agent.event("question");
    for output in shown.iter().chain([&attached, &host.run("act 1")]) {
        assert!(
            output.assert_code(0).stdout.contains("[2J") && !output.stdout.contains('\x1b'),
            "{output:?}"
        );
    }
    agent.incident("ended");
}
