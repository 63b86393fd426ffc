//! `loopmon demo`.

use std::collections::HashSet;
use std::fs;
use std::time::{Duration, Instant};

use loopmon_tests::{Host, Json, Process, Signal, Watch, procfs, wait_until};

#[test]
fn the_demo_ends_nine_workers_and_spares_the_slow_request_within_a_minute() {
    let host = Host::alone();
    let start = Instant::now();

    let demo = host.run("demo --json --state-dir state");

    demo.assert_code(0);
    assert!(start.elapsed() < Duration::from_secs(60));
    let mut ended = demo.events("incident");
    ended.retain(|incident| incident["outcome"] == "ended");
    for distinct in ["pid", "function"] {
        let values: HashSet<_> = ended.iter().map(|incident| incident[distinct].to_string()).collect();
        assert_eq!(values.len(), 9, "{distinct}: {values:?}");
    }
    for incident in &ended {
        assert!(incident.is_loop(), "{incident:#}");
        assert!(incident.number("cpu_before_percent") > incident.number("cpu_after_percent"), "{incident:#}");
    }
    assert!(!demo.events("cleared").is_empty(), "the slow request was never a suspect");
    assert_eq!(host.incidents().len(), 9);
    assert!(host.bounds().len() >= 9);
}

#[test]
#[ignore = "long: a second run of the whole demo"]
fn the_demo_tells_people_of_each_answer_and_leaves_nothing_behind() {
    let host = Host::alone();
    let temporary = host.path("tmp");
    fs::create_dir(&temporary).unwrap();

    let demo = Process::spawn(host.loopmon("demo").env_remove("LOOPMON_STATE_DIR").env("TMPDIR", &temporary))
        .finish();

    demo.assert_code(0);
    for fact in ["503", "200", "CPU"] {
        assert!(demo.stdout.contains(fact), "no `{fact}` in:\n{}", demo.stdout);
    }
    assert_eq!(fs::read_dir(temporary).unwrap().count(), 0);
}

#[test]
fn no_worker_of_the_demo_outlives_sigkill_of_loopmon() {
    let host = Host::shared();
    let mut demo = Watch::start(&mut host.loopmon("demo --json --state-dir state"));
    demo.event("overdue");
    let family = procfs::family(demo.process.pid());
    assert!(family.len() > 2, "{family:?}");

    demo.process.signal(Signal::SIGKILL);

    let is_gone = |&pid| procfs::status(pid, "State").is_none_or(|state| state.starts_with('Z'));
    wait_until("the service is gone", || family.iter().all(is_gone));
}
