//! The dissertation's experiment, on separately compiled pre-forking services.

use std::collections::HashSet;

use loopmon_tests::fixtures::MODULES;
use loopmon_tests::{Fixture, Host, Json, Service, Watch, fixtures};

const KILL: &str = "--action kill --patience 300ms";

/// With one worker, every module after the first runs in a replacement that was forked under the watch.
fn ends_the_nine_modules(service: &Service, mut watch: Watch) {
    let mut workers = HashSet::new();
    for (module, finite, result, endless) in MODULES {
        for _ in 0..40 {
            assert_eq!(service.request(&format!("{module} {finite}")).result(), Some(result), "{module}");
        }

        let request = service.request(&format!("{module} {endless}"));
        let worker = request.worker;
        assert!(workers.insert(worker), "worker {worker} was not replaced");
        assert_eq!(request.result(), None, "{module} was answered");

        let incident = watch.incident("ended");
        assert_eq!(incident["pid"], worker, "{incident:#}");
        assert_eq!(incident["function"], module, "{incident:#}");
        assert_eq!(incident["action"], "kill", "{incident:#}");
        assert!(incident.is_loop(), "{incident:#}");
        // A spinning thread gets what a shared host leaves it, which can be half a core.
        assert!(incident.number("cpu_before_percent") > 20.0, "{incident:#}");
        assert!(incident.number("cpu_after_percent") < 5.0, "{incident:#}");
        for field in ["host_cpu_before_percent", "host_cpu_after_percent"] {
            assert!((0.0..=100.0).contains(&incident.number(field)), "{incident:#}");
        }
    }
    assert_eq!(service.request("calc1 7 5").result(), Some(3.0), "the master goes on serving");
    assert_eq!(watch.stop().events("incident").len(), MODULES.len());
}

#[test]
fn the_nine_modules_are_ended_in_a_c_service_that_the_watch_started() {
    let host = Host::alone();
    let (service, watch) = Service::start_watched(&host, fixtures::c_service(), 1, KILL);
    ends_the_nine_modules(&service, watch);
}

#[test]
#[ignore = "long: the demo does the same"]
fn the_nine_modules_are_ended_in_a_rust_service_that_was_already_running() {
    let host = Host::alone();
    let (service, master) = Service::start(fixtures::rust_service(), 1);
    ends_the_nine_modules(&service, host.watch(&[&master], KILL));
}

/// Trains on short counts, then has two workers count for ten seconds.
fn count_for_ten_seconds(service: &Service) -> [Option<f64>; 2] {
    let counts = ["count_up", "count_down"];
    for count in counts {
        for _ in 0..40 {
            assert_eq!(service.request(&format!("{count} 0.0001")).result(), Some(0.0001));
        }
    }
    counts.map(|count| service.request(&format!("{count} 10"))).map(|request| request.result())
}

fn spares_healthy_counts(fixture: Fixture) {
    let host = Host::alone();
    let (service, master) = Service::start(fixture, 2);
    let mut watch = host.watch(&[&master], "--action kill --patience 0s");

    assert_eq!(count_for_ten_seconds(&service), [Some(10.0); 2]);

    for function in ["count_up", "count_down"] {
        let tid = watch.event_where("overdue", |call| call["function"] == function)["tid"].clone();
        let verdict = watch
            .event_where("verdict", |verdict| verdict["tid"] == tid && verdict["eta_seconds"].is_number());
        assert_eq!(verdict["verdict"], "busy");
        assert_eq!(verdict.variable("i")["pattern"], "closing");
        let elapsed =
            watch.event_where("cleared", |cleared| cleared["tid"] == tid).number("elapsed_ms") / 1e3;
        let eta = verdict.number("eta_seconds");
        assert!(elapsed > 5.0, "the count took only {elapsed} s");
        assert!(
            (elapsed / 4.0..elapsed * 4.0).contains(&eta),
            "{eta} s were foretold, and it took {elapsed} s"
        );
    }
    watch.stop_without_alarm();
}

#[test]
fn ten_second_counts_are_spared_in_c() {
    spares_healthy_counts(fixtures::c_service());
}

#[test]
#[ignore = "long: the same as in C"]
fn ten_second_counts_are_spared_in_rust() {
    spares_healthy_counts(fixtures::rust_service());
}

fn the_paper_rule_kills_healthy_counts(fixture: Fixture) {
    let host = Host::shared();
    let (service, master) = Service::start(fixture, 2);
    let mut watch = host.watch(&[&master], &format!("{KILL} --bound emti --rule paper"));

    assert_eq!(count_for_ten_seconds(&service), [None; 2]);

    for function in ["count_up", "count_down"] {
        let incident = watch.event_where("incident", |incident| incident["function"] == function);
        assert_eq!(incident["outcome"], "ended", "{incident:#}");
    }
}

#[test]
fn the_dissertations_method_kills_the_same_counts_in_c() {
    the_paper_rule_kills_healthy_counts(fixtures::c_service());
}

#[test]
#[ignore = "long: the same as in C"]
fn the_dissertations_method_kills_the_same_counts_in_rust() {
    the_paper_rule_kills_healthy_counts(fixtures::rust_service());
}

#[test]
fn only_the_stuck_worker_of_an_unoptimised_service_is_ended() {
    let host = Host::shared();
    let (service, mut master) = Service::start(fixtures::c_service().flag("-O0"), 2);
    let mut watch = host.watch(&[&master], &format!("{KILL} --bound 100ms"));

    let healthy = service.request("count_up 1.5");
    let stuck = service.request("calc2 0.1");

    assert_eq!(watch.incident("ended")["pid"], stuck.worker);
    assert_eq!(healthy.result(), Some(1.5));
    assert!(master.is_running());
}
