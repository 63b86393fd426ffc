//! A watch on code with no markers, whose verdicts come from the replica.

use std::process::Command;

use loopmon_tests::{Host, Json, Process, Signal, Watch, fixtures, wait_until};

#[test]
fn a_proof_does_not_wait_for_the_patience() {
    let host = Host::shared();
    let mut target = host.start(fixtures::kinds());
    let mut watch = host.watch(&[&target], "--action kill --patience 1h");
    target.start_loop("recurring_state");

    let incident = watch.incident("ended");
    assert_eq!(incident["verdict"], "infinite");
    assert_eq!(incident["loop"]["function"], "recurring_state");
    target.assert_dies_of(Signal::SIGKILL);
}

#[test]
fn a_timed_function_gets_the_verdict_of_an_unprobed_one() {
    let host = Host::shared();
    for (kind, verdict) in [("recurring_state", "infinite"), ("stepping_over", "runaway")] {
        let mut target = host.start(fixtures::kinds());
        let mut watch =
            host.watch(&[&target], &format!("--function {kind} --function square_modulo --bound 50ms"));
        let tid = target.start_loop(kind);

        assert_eq!(watch.event("overdue")["function"], kind);
        assert_eq!(watch.loop_verdict(tid)["verdict"], verdict);
    }
}

#[test]
fn an_inference_is_acted_on_and_a_long_count_beside_it_is_not() {
    let host = Host::shared();
    let [mut stuck, mut working] = [(); 2].map(|()| host.start(fixtures::kinds()));
    let mut watch = host.watch(&[&stuck, &working], "--action kill --patience 1s");
    working.start_loop("long_count");
    stuck.start_loop("running_away");

    assert_eq!(watch.event_where("verdict", |verdict| verdict["pid"] == working.pid())["verdict"], "busy");
    assert_eq!(watch.incident("ended")["pid"], stuck.pid());
    assert_eq!(watch.stop().events("incident").len(), 1);
    assert!(working.is_running());
}

#[test]
fn a_wait_is_acted_on_only_when_asked() {
    let host = Host::shared();
    let mut target = host.start(fixtures::kinds());
    target.run("idle 1");
    target.start_loop("spin_wait");

    let mut watch = host.watch(&[&target], "--action kill --patience 0s");
    watch.event_where("verdict", |verdict| verdict["verdict"] == "polling");
    watch.stop_without_alarm();

    let mut watch = host.watch(&[&target], "--action kill --patience 0s --act-on polling");
    assert_eq!(watch.incident("ended")["verdict"], "polling");
}

#[test]
fn a_goroutine_is_followed_from_thread_to_thread() {
    let host = Host::shared();
    let mut target = host.start(loopmon_tests::Fixture::new("go/wandering.go"));
    let mut watch = host.watch(&[&target], "--action kill --patience 1s");
    target.send("count");
    assert_eq!(watch.event("verdict")["verdict"], "busy");
    target.send("stop");
    target.expect("done");

    target.send("wander");
    let incident = watch.incident("ended");
    assert_eq!(incident["loop"].text("function"), "main.wander", "{incident:#}");
    assert_eq!(watch.finish().events("incident").len(), 1);
}

#[test]
fn the_next_untimed_request_of_a_busy_thread_ends_the_back_off() {
    let host = Host::shared();
    let mut target = Process::start(Command::new("python3").arg(fixtures::source("python/one_by_one.py")));
    let mut command = host.loopmon(&format!("watch --json --pid {}", target.pid()));
    let mut watch = Watch::start(command.env("LOOPMON_LOG", "debug"));
    // One is always queued. A request that begins during a look is found by that look, so it may take several.
    target.send("3");
    wait_until("the back-off has ended", || {
        target.expect("taken");
        let has_ended = watch.process.has_written_to_stderr("it has gone on to another call");
        target.send(if has_ended { "hang" } else { "3" });
        has_ended
    });

    assert_eq!(watch.loop_verdict(target.pid())["loop"]["function"], "hang");
}
