//! A hot function is timed in windows.

use std::time::Duration;

use loopmon_tests::{Host, Json, fixtures};

#[test]
fn a_hot_function_is_sampled_and_a_cold_one_beside_it_is_timed_whole() {
    let host = Host::shared();
    let mut target = host.start(fixtures::c_calls());
    let watch = host.watch(&[&target], "--function timed_work --function timed_recursion");
    const HOT_CALLS: f64 = 5e6;
    for _ in 0..2 {
        target.run(&format!("quick {}", HOT_CALLS / 2.0));
        target.run("recurse 1 1");
    }
    assert!(watch.stop().events("overdue").is_empty());

    let (hot, cold) = (host.bound("timed_work"), host.bound("timed_recursion"));
    assert!(hot["windowed"] == true && (1000.0..HOT_CALLS / 5.0).contains(&hot.number("calls")), "{hot:#}");
    assert!(cold["windowed"] == false && cold["calls"] == 2, "{cold:#}");
    assert!(host.run("bounds").stdout.contains("Timed in windows"));
}

#[test]
fn a_hang_that_starts_between_windows_is_caught() {
    let host = Host::shared();
    let mut target = host.start(fixtures::kinds());
    let flags = "--function square_modulo --overhead 0.01% --action kill";
    let mut watch = host.watch(&[&target], flags);
    target.start_loop("recurring_state");
    target.let_run(Duration::from_millis(100));

    assert_eq!(watch.incident("ended")["loop"]["function"], "recurring_state");
    watch.finish();
    assert_eq!(host.bound("square_modulo")["windowed"], true);
}

#[test]
fn a_window_opens_again_and_no_call_spans_the_gap() {
    let host = Host::shared();
    let mut target = host.start(fixtures::c_calls());
    let mut watch = host.watch(&[&target], "--function timed_work --overhead 5% --bound 100ms");
    target.run("quick 5000000");

    loopmon_tests::wait_until("a call is timed again", || {
        target.send("hold");
        target.expect("holding");
        let is_timed = watch.event_within(Duration::from_secs(1), "overdue", |_| true);
        assert!(is_timed.as_ref().is_none_or(|call| call.number("elapsed_ms") < 1500.0), "{is_timed:?}");
        target.run("release");
        is_timed.is_some()
    });
}
