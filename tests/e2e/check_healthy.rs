//! Healthy programs that look like endless loops get no loop verdict, and the loops that they resemble still do.

use std::process::Command;
use std::time::Duration;

use loopmon_tests::{Check, Fixture, Host, Json, Process, fixtures};

/// Enough for a runtime to compile the loop.
const WARM_UP: Duration = Duration::from_millis(400);

fn check(command: &mut Command) -> Check {
    let host = Host::shared();
    let mut target = Process::start(command);
    target.let_run(WARM_UP);
    let check = host.check(&target, "--timeout 40s");
    assert!(target.is_running(), "{command:?} ended during its check");
    check
}

fn native(kind: &str, level: &str) -> Check {
    check(Command::new(Fixture::new("c/lookalikes.c").flag(level).build()).arg(kind))
}

fn script(runtime: &str, source: &str, arguments: &[&str]) -> Check {
    check(Command::new(runtime).arg(fixtures::source(source)).args(arguments))
}

fn python(kind: &str) -> Check {
    script("python3", "python/lookalikes.py", &[kind])
}

/// A thread that was never examined would pass too, so it has to have been seen at work.
#[track_caller]
fn assert_spared(kind: &str, check: &Check) {
    assert!(["busy", "polling"].contains(&check.verdict()), "{kind}: {:#}", check.gravest());
}

#[track_caller]
fn assert_awaits(kind: &str, check: &Check, whom: &str) {
    assert_eq!(check.verdict(), "polling", "{kind}: {:#}", check.gravest());
    assert!(check.gravest()["unless"].to_string().contains(whom), "{kind}: {:#}", check.gravest());
}

#[test]
fn native_work_until_told_to_stop_is_polling_and_says_who_tells_it() {
    for (kind, whom) in [
        ("poll_rings", "another thread"),
        ("bench_phase", "`phase`"),
        ("phase_on_stack", "another thread"),
        ("alarm_bench", "SIGALRM"),
        ("until_terminated", "SIGTERM"),
    ] {
        assert_awaits(kind, &native(kind, "-O2"), whom);
    }
}

#[test]
fn a_search_whose_test_has_no_branch_is_busy() {
    for kind in ["random_search", "constant_time_search", "vector_search"] {
        let check = native(kind, "-O2");
        assert_eq!(check.verdict(), "busy", "{kind}: {:#}", check.gravest());
    }
}

#[test]
fn a_finite_loop_that_keeps_a_block_from_each_long_pass_is_busy() {
    for kind in ["keep_blocks", "fill_blocks"] {
        assert_spared(kind, &native(kind, "-O2"));
    }
    assert_spared("keep_blocks", &python("keep_blocks"));
}

#[test]
fn an_empty_loop_beside_a_worker_is_reported() {
    native("keepalive", "-O2").assert_verdict("infinite");
}

#[test]
fn a_loop_over_its_own_locals_is_found_beside_threads_and_handlers() {
    for level in ["-O0", "-O2"] {
        let check = native("stuck_in_company", level);
        assert!(check.gravest().is_loop(), "{level}: {:#}", check.gravest());
    }
    let check = python("stuck_in_company");
    assert!(check.gravest().is_loop(), "{:#}", check.gravest());
}

#[test]
fn python_waits_and_timed_work_are_spared() {
    for kind in
        ["alive", "get_nowait", "counter_thread", "alarm_bench", "long_passes", "inner_loop", "poll_deques"]
    {
        assert_spared(kind, &python(kind));
    }
}

#[test]
fn a_goroutine_that_works_until_its_context_ends_is_spared() {
    assert_spared("go", &check(&mut Command::new(Fixture::new("go/until_done.go").build())));
}

#[test]
fn a_wait_on_shared_memory_in_node_is_spared() {
    assert_spared("node", &script("node", "node/atomics.js", &[]));
}

#[test]
fn a_wait_for_a_ruby_thread_is_spared() {
    assert_spared("ruby", &script("ruby", "ruby/alive.rb", &[]));
}

#[test]
fn a_search_for_a_minimum_in_java_is_spared() {
    assert_spared("java", &script("java", "java/Minimum.java", &[]));
}

#[test]
fn a_jvms_own_threads_are_known_whatever_their_names() {
    let alone = script("java", "java/Company.java", &[]);
    assert_awaits("alone", &alone, "SIGTERM");
    assert!(!alone.gravest()["unless"].to_string().contains("another thread"), "{:#}", alone.gravest());
    assert_awaits(
        "in company",
        &script("java", "java/Company.java", &["G1 of the program"]),
        "another thread",
    );
}

#[test]
fn a_stop_flag_counts_whatever_its_type_and_wherever_it_is_tested() {
    for kind in ["until_state_changes", "until_callee_refuses", "drain_until_terminated"] {
        assert_awaits(kind, &native(kind, "-O2"), "SIGTERM");
    }
    assert_awaits("until_interrupted", &python("until_interrupted"), "SIGINT");
}

#[test]
fn an_error_that_another_process_can_lift_is_a_wait() {
    assert_awaits("until_reopened", &native("until_reopened", "-O2"), "EIO");
    assert_awaits("until_linked", &native("until_linked", "-O2"), "EINVAL");
}
