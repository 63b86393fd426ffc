//! What makes a proof, and what makes a wait.

use loopmon_replica::{CallResult, Input, Motion, ServedCall, Walk};

use super::*;
use crate::model::{DescriptorFacts, Exit};
use crate::verdict::samples::{cycle, evidence, steady, test, with_threads};

const SHARED: Input = Input { address: 0x5000, is_flag: false, is_local: false };
const FLAG: Input = Input { is_flag: true, ..SHARED };
const LOCAL: Input = Input { is_local: true, ..FLAG };

fn replicated(run: Run, around: Surroundings) -> ReplicaEvidence {
    evidence(run, around).replica.unwrap()
}

fn verdict(run: Run, around: Surroundings) -> Verdict {
    judge(&replicated(run, around)).0.verdict
}

/// A long pass that writes memory, so that nothing but its inputs makes it look like a wait.
fn working(inputs: &[Input]) -> Shape {
    Shape {
        iterations: 1,
        comparisons: 100_000,
        inputs: inputs.into(),
        reads_writable_memory: true,
        writes_memory: true,
        ..Shape::default()
    }
}

fn alone() -> Surroundings {
    Surroundings::default()
}

fn with_handler() -> Surroundings {
    Surroundings { handlers: vec!["SIGUSR1".into()], ..alone() }
}

fn with_ending_handler() -> Surroundings {
    Surroundings { ending_handlers: vec!["SIGTERM".into()], ..alone() }
}

fn calling(result: CallResult) -> Run {
    let mut run = steady(working(&[]));
    run.report.outside.calls.push(ServedCall { call: 0, descriptor: Some(3), subject: None, result });
    run
}

#[test]
fn a_proof_needs_a_closed_cycle_from_one_pause() {
    let is_proof = |run| proof(&replicated(run, alone())).is_some();
    let changed = |change: fn(&mut Run)| {
        let mut run = cycle(working(&[]));
        change(&mut run);
        run
    };
    assert!(is_proof(cycle(working(&[FLAG]))));
    for (flaw, run) in [
        ("its state changes", steady(working(&[]))),
        ("a torn copy", changed(|run| run.is_consistent = false)),
        ("a system call", changed(|run| run.report.outside.asks = true)),
        ("a deadline on the way", changed(|run| run.report.outside.has_outrun_clock = true)),
        ("part of the cycle unseen", changed(|run| run.report.finding = Finding::Cycle(Shape::default()))),
        ("a mapped file", cycle(Shape { reads_foreign: Some(0x5000), ..working(&[]) })),
        ("shared output", cycle(Shape { writes_shared: true, ..working(&[]) })),
        ("code that changes", cycle(Shape { rewrites_code: true, ..working(&[]) })),
    ] {
        assert!(!is_proof(run), "{flaw}");
    }
}

#[test]
fn a_proof_needs_nobody_who_could_interfere() {
    let is_proof = |shape, around| proof(&replicated(cycle(shape), around)).is_some();
    for around in [
        with_threads(),
        with_handler(),
        with_ending_handler(),
        Surroundings { has_timers: true, ..alone() },
        Surroundings { has_asynchronous_io: true, ..alone() },
    ] {
        assert!(!is_proof(working(&[FLAG]), around.clone()), "{around:?}");
    }
    assert!(is_proof(Shape::default(), with_threads()), "no thread can write a register");
    assert!(is_proof(working(&[SHARED]), with_ending_handler()), "it does not look for a request to end");
}

#[test]
fn a_loop_that_tests_something_shared_waits_if_anybody_can_write_it() {
    for around in [with_threads(), with_handler(), Surroundings { has_asynchronous_io: true, ..alone() }] {
        assert_eq!(verdict(steady(working(&[SHARED])), around.clone()), Verdict::Polling, "{around:?}");
        assert_eq!(verdict(steady(working(&[])), around.clone()), Verdict::Repeating, "{around:?}");
    }
    assert_eq!(verdict(steady(working(&[SHARED])), alone()), Verdict::Repeating);
    assert_eq!(verdict(steady(working(&[FLAG])), with_ending_handler()), Verdict::Polling);
}

#[test]
fn a_runtimes_own_threads_and_handlers_are_not_waited_for() {
    let around = Surroundings { other_threads: 9, handlers_are_runtimes: true, ..with_handler() };
    assert_eq!(verdict(steady(working(&[FLAG])), around), Verdict::Repeating);
}

#[test]
fn a_local_is_shared_only_if_its_address_is() {
    assert_eq!(verdict(steady(working(&[LOCAL])), with_threads()), Verdict::Repeating);
    let around = Surroundings { shares_locals: true, ..with_threads() };
    assert_eq!(verdict(steady(working(&[LOCAL])), around), Verdict::Polling);
}

#[test]
fn a_counter_does_not_run_away_from_a_bound_that_another_thread_can_move() {
    let counting = |inputs| steady(Shape { tests: vec![test(Motion::Moving, &[40, 41])], ..working(inputs) });
    assert_eq!(verdict(counting(&[SHARED]), with_threads()), Verdict::Polling);
    assert_eq!(verdict(counting(&[]), with_threads()), Verdict::Runaway);
}

#[test]
fn a_search_for_the_end_of_a_ring_is_no_wait_and_a_round_of_queues_is() {
    let ring = |expects_ring| cycle(Shape { walk: Walk::Ring, expects_ring, ..working(&[SHARED]) });
    assert_eq!(verdict(ring(false), with_threads()), Verdict::Repeating);
    assert_eq!(verdict(ring(true), with_threads()), Verdict::Polling);
}

#[test]
fn locks_or_work_without_an_exit_are_left_to_the_other_threads() {
    for shape in [Shape { synchronizes: true, ..working(&[]) }, Shape { has_no_exit: true, ..working(&[]) }] {
        assert_eq!(verdict(steady(shape.clone()), with_threads()), Verdict::Polling);
        assert_eq!(verdict(steady(shape), alone()), Verdict::Repeating);
    }
}

#[test]
fn a_pending_alarm_ends_any_loop() {
    let signals = vec!["SIGALRM".to_owned()];
    let handled = Surroundings { handlers: signals.clone(), ..alone() };
    assert_eq!(verdict(steady(working(&[])), handled.clone()), Verdict::Repeating);
    assert_eq!(verdict(steady(working(&[])), Surroundings { alarms: signals, ..handled }), Verdict::Polling);
}

#[test]
fn decisions_that_come_from_the_leaping_clock_show_nothing() {
    let shape = Shape { follows_clock: true, tests: vec![test(Motion::Moving, &[40, 41])], ..working(&[]) };
    assert_eq!(verdict(steady(shape), alone()), Verdict::Busy);
}

#[test]
fn an_interpreted_loop_waits_according_to_its_exits() {
    let waits = |exit, around| {
        let around = Surroundings { is_interpreted: true, ..around };
        let evidence = ReplicaEvidence { exit, ..replicated(steady(working(&[FLAG])), around) };
        judge(&evidence).0.verdict == Verdict::Polling
    };
    for (exit, for_threads, for_handlers) in [
        (Some(Exit::Locals), false, false),
        (Some(Exit::Variables), false, false),
        (Some(Exit::Object), true, false),
        (Some(Exit::Native), true, false),
        (Some(Exit::Shared), true, true),
        (Some(Exit::Absent), true, true),
        (None, true, true),
    ] {
        let found = [with_threads(), with_handler(), alone()].map(|around| waits(exit, around));
        assert_eq!(found, [for_threads, for_handlers, false], "{exit:?}");
    }
}

#[test]
fn a_call_is_a_wait_only_if_its_result_can_change() {
    let with_child = Surroundings { has_children: true, ..alone() };
    for (result, around, expected) in [
        (CallResult::Error(libc::EAGAIN), alone(), Verdict::Polling),
        (CallResult::NothingReady, alone(), Verdict::Polling),
        (CallResult::Error(libc::EBADF), with_threads(), Verdict::Repeating),
        (CallResult::EndOfStream, with_threads(), Verdict::Repeating),
        (CallResult::EndOfFile, alone(), Verdict::Repeating),
        (CallResult::EndOfFile, with_child.clone(), Verdict::Polling),
        (CallResult::FileData, with_child, Verdict::Polling),
    ] {
        assert_eq!(verdict(calling(result), around), expected, "{result:?}");
    }
}

#[test]
fn an_error_lasts_only_where_nobody_can_replace_or_reopen_its_object() {
    let facts = |may_grow| Surroundings {
        descriptors: vec![DescriptorFacts { number: 3, name: "/run/pipe".into(), may_grow }],
        ..alone()
    };
    for error in [libc::EINVAL, libc::EISDIR, libc::EPIPE, libc::EIO] {
        let on_descriptor = || calling(CallResult::Error(error));
        let mut on_path = on_descriptor();
        on_path.report.outside.calls[0].descriptor = None;
        assert_eq!(verdict(on_descriptor(), facts(false)), Verdict::Repeating, "{error}");
        assert_eq!(verdict(on_descriptor(), facts(true)), Verdict::Polling, "{error}");
        assert_eq!(verdict(on_path, alone()), Verdict::Polling, "{error}");
    }
}
