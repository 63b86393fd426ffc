use proptest::prelude::*;

use super::*;
use crate::model::WaitKind::*;
use crate::model::{ChainEnd, Party, Tid, Worker};

/// The tens of a thread's number are its process.
fn id(thread: i32) -> WaiterId {
    (Pid(thread / 10 * 10), Worker::Thread(Tid(thread)))
}

fn on(thread: i32) -> Vec<Waker> {
    vec![Waker::Worker(id(thread))]
}

fn any_of(process: i32) -> Vec<Waker> {
    vec![Waker::Process(Pid(process))]
}

type Row = (i32, WaitKind, Vec<Waker>);

fn graph(rows: &[Row]) -> WaitGraph {
    let waiter = |(thread, kind, wakers): &Row| (id(*thread), Waiter::new(*kind, "it", wakers.clone()));
    WaitGraph { waiters: rows.iter().map(waiter).collect(), ..WaitGraph::default() }
}

#[track_caller]
fn assert_deadlocked(graph: &WaitGraph, causes: &[i32], held_up: &[i32]) {
    let stuck = solve(graph);
    assert_eq!(stuck.causes, causes.iter().copied().map(id).collect());
    assert_eq!(stuck.deadlocked[causes.len()..], held_up.iter().copied().map(id).collect::<Vec<_>>());
}

#[test]
fn a_cycle_of_owners_is_a_deadlock_whatever_else_runs() {
    let rows = [(10, Completion, on(11)), (11, Lock, on(12)), (12, Lock, on(11)), (13, Open, vec![])];
    assert_deadlocked(&graph(&rows), &[11, 12], &[10]);
    assert_deadlocked(&graph(&[(10, Lock, on(10)), (11, Open, vec![])]), &[10], &[]);
}

#[test]
fn a_lock_whose_holder_can_run_is_none() {
    for holder in [Open, Signal] {
        assert_deadlocked(&graph(&[(10, Lock, on(11)), (11, holder, vec![])]), &[], &[]);
    }
    assert_deadlocked(&graph(&[(10, Lock, on(11))]), &[], &[]);
}

#[test]
fn a_lock_without_an_owner_is_hidden_only_by_a_thread_of_the_program_that_can_run() {
    let beside = |kind| graph(&[(10, Lock, any_of(10)), (11, kind, any_of(10))]);
    assert_deadlocked(&beside(Open), &[], &[]);
    assert_deadlocked(&beside(Signal), &[10], &[]);
    assert_deadlocked(&beside(Condition), &[10], &[]);
    let mut with_collector = beside(Open);
    with_collector.waiters.get_mut(&id(11)).unwrap().is_housekeeping = true;
    assert_deadlocked(&with_collector, &[10], &[]);
}

#[test]
fn a_pool_without_work_is_idle_while_a_signal_could_bring_some() {
    let pool = |main, wakers| graph(&[(10, main, wakers), (11, Condition, any_of(10))]);
    assert_deadlocked(&pool(Signal, vec![]), &[], &[]);
    let mut joined = pool(Completion, on(11));
    assert_deadlocked(&joined, &[10, 11], &[]);
    joined.handles_signals.insert(Pid(10));
    assert_deadlocked(&joined, &[], &[]);
}

#[test]
fn a_parent_that_only_waits_for_a_deadlock_is_not_its_cause() {
    let rows = [(10, Completion, any_of(20)), (20, Completion, any_of(30)), (30, Completion, any_of(20))];
    assert_deadlocked(&graph(&rows), &[20, 30], &[10]);
}

#[test]
fn the_story_names_each_holder() {
    let graph = graph(&[(10, Completion, on(11)), (11, Lock, on(12)), (12, Lock, on(11))]);
    let party = |thread| {
        let (command, name, waits_for, stack) = ("api".into(), "io".into(), String::new(), Vec::new());
        (
            id(thread),
            Party { pid: Pid(10), tid: Tid(thread), goroutine: None, command, name, waits_for, stack },
        )
    };
    let found = explain(id(11), (&graph, &solve(&graph)), &[10, 11, 12].map(party).into(), &BTreeMap::new());
    let found = found.unwrap();
    let waits: Vec<_> = found.parties.iter().map(|party| party.waits_for.as_str()).collect();
    assert_eq!(waits, ["it, which thread 12 (io) holds", "it, which thread 11 (io) holds"]);
    assert_eq!(found.chain.summary, "thread 11 (io) waits on thread 12 (io), which waits on thread 11 (io)");
    assert!(found.is_cause && found.chain.end == ChainEnd::Cycle);
}

fn rows() -> impl Strategy<Value = Vec<Row>> {
    let thread = || (1..4, 0..3).prop_map(|(process, index)| 10 * process + index);
    let waker = prop_oneof![
        thread().prop_map(|thread| Waker::Worker(id(thread))),
        thread().prop_map(|thread| Waker::Process(id(thread).0)),
    ];
    let kind = prop::sample::select(vec![Lock, Lock, Completion, Condition, Signal, Open]);
    prop::collection::vec((thread(), kind, prop::collection::vec(waker, 0..3)), 0..12)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn nothing_that_can_run_can_wake_the_stuck(rows in rows()) {
        let graph = graph(&rows);
        let stuck = solve(&graph);
        for waker in stuck.all.iter().flat_map(|id| &graph.waiters[id].wakers) {
            match waker {
                Waker::Worker(id) => prop_assert!(stuck.all.contains(id)),
                Waker::Process(pid) => {
                    let mut threads = graph.waiters.iter().filter(|(id, _)| id.0 == *pid).peekable();
                    prop_assert!(threads.peek().is_some() && threads.all(|(_, waiter)| waiter.kind != Open));
                }
            }
        }
    }

    #[test]
    fn a_wait_that_turns_out_open_adds_no_deadlock(rows in rows(), index: prop::sample::Index) {
        prop_assume!(!rows.is_empty());
        let mut graph = graph(&rows);
        let before = solve(&graph).all;
        graph.waiters.insert(id(index.get(&rows).0), Waiter::open());
        prop_assert!(solve(&graph).all.is_subset(&before));
    }
}
