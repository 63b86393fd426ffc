//! Threads that get nowhere without a loop verdict, and orders about a process.

use loopmon_core::News;
use loopmon_core::model::{Action, Event, Incident, IncidentKind, Outcome, Progress, Tally, Verdict};
use nix::sys::signal::Signal::{SIGKILL, SIGTERM};

use crate::program::{Doing, RUNAWAY, STALLED};
use crate::world::World;
use crate::{policy, seconds};

const POLLING: Doing = Doing::Loop(Verdict::Polling, "poll");

fn has_signalled(world: &World) -> bool {
    !world.signals().is_empty()
}

fn has_incident(world: &World) -> bool {
    !world.store.is_empty()
}

fn told(world: &World) -> Vec<&Incident> {
    let incidents = world.events.iter().map(|(_, event)| event);
    incidents
        .filter_map(|event| if let Event::Incident(told) = event { Some(&**told) } else { None })
        .collect()
}

fn total(world: &World, tally: Tally) -> u64 {
    world.supervisor.totals()["api"].get(&tally).copied().unwrap_or(0)
}

#[track_caller]
fn order_on(world: &mut World, program: usize, action: Action) -> Result<Box<Incident>, String> {
    let order = world.order_on_process(world.programs[program].identity.pid, action);
    world.run_until(seconds(20.0), |world| world.answers[&order].is_some());
    world.answers[&order].clone().unwrap()
}

#[test]
fn a_stall_is_told_once_and_never_acted_on_unless_the_policy_asks() {
    let mut world = World::new(policy("action=kill patience=1s"));
    world.reload(|_, all| all.hooks.before = vec!["/hook".into()]);
    let program = world.start(STALLED);
    // The first look takes five seconds.
    let took = world.run_until(seconds(20.0), has_incident);
    assert!(took > seconds(16.0), "{took:?}");
    world.run(600.0);
    let [told] = told(&world)[..] else { panic!("{:#?}", world.events) };
    assert_eq!((told.kind, told.due, told.outcome), (IncidentKind::Stall, false, Outcome::StillLooping));
    assert_eq!((world.signals(), &world.hooks[..]), (vec![], &[][..]));

    world.set(program, 0, Doing::Nothing);
    world.run_until(seconds(5.0), |world| total(world, Tally::StallOutcome(Outcome::Recovered)) == 1);
    let of_loops = [Tally::Incident, Tally::Outcome(Outcome::Recovered)].map(|tally| total(&world, tally));
    assert_eq!((total(&world, Tally::Stall), of_loops), (1, [0, 0]));
}

#[test]
fn a_stall_that_the_policy_acts_on_has_the_patience_after_its_incident_opens() {
    for act_on in ["stalled", "stuck"] {
        let mut world = World::new(policy(&format!("action=terminate act_on={act_on} stall_after=2s")));
        world.start_as(STALLED, |program| program.ignores_sigterm = true);
        world.run_until(seconds(10.0), has_incident);
        let took = world.run_until(seconds(13.0), has_signalled);
        assert!(took >= seconds(10.0), "{took:?}");
        world.run(10.0);
        assert_eq!((world.signals(), world.store[&1].outcome), (vec![SIGTERM, SIGKILL], Outcome::Ended));
    }
}

#[test]
fn acting_on_stalls_alone_leaves_a_loop_to_its_verdict() {
    let mut world = World::new(policy("action=kill act_on=stalled"));
    world.start(RUNAWAY);
    world.run(120.0);
    assert_eq!((world.signals(), world.store[&1].kind), (vec![], IncidentKind::Loop));
}

#[test]
fn a_worker_that_gets_somewhere_between_looks_is_no_stall() {
    for doing in [Doing::Work, Doing::Batches, Doing::Reading, Doing::Serving] {
        let mut world = World::new(policy("action=kill act_on=stuck stall_after=1s patience=0s"));
        world.start(doing);
        world.run(300.0);
        assert!(world.store.is_empty(), "{doing:?}");
    }
}

#[test]
fn nor_is_one_whose_outer_loop_counts_a_pass_now_and_then() {
    let mut world = World::new(policy("action=kill act_on=stuck stall_after=3s patience=0s"));
    world.start(Doing::Counting);
    world.run(300.0);
    assert!(world.costs.len() > 2 && world.store.is_empty());
}

#[test]
fn a_worker_that_goes_from_call_to_call_is_no_stall() {
    for (jobs, has_timed_calls) in
        [([STALLED; 2], true), ([STALLED; 2], false), ([STALLED, Doing::Stalled("other")], false)]
    {
        let mut world = World::new(policy(""));
        let program = world.start_as(STALLED, |program| program.has_timed_calls = has_timed_calls);
        for job in jobs.into_iter().cycle().take(40) {
            world.set(program, 0, job);
            world.run(9.0);
        }
        assert!(world.store.is_empty(), "{jobs:?}, {has_timed_calls}");
    }
}

#[test]
fn a_worker_whose_timed_calls_keep_within_their_bound_is_no_stall() {
    let mut world = World::new(policy(""));
    let program = world.start_as(STALLED, |program| program.has_timed_calls = true);
    for _ in 0..1000 {
        world.programs[program].threads[0].since = world.now;
        world.tell(program, News::Calls(20));
        world.run(0.1);
    }
    assert!(world.costs.len() > 2 && world.store.is_empty());
}

#[test]
fn an_event_loop_is_no_stall_until_it_stops_answering() {
    let mut world = World::new(policy("act_on=stuck action=kill"));
    let program = world.start(STALLED);
    let worker = loopmon_core::model::Worker::Thread(world.programs[program].threads[0].tid);
    for _ in 0..1000 {
        world.tell(program, News::Answered(worker));
        world.run(0.1);
    }
    assert!(world.costs.len() > 2 && world.store.is_empty());
    world.run_until(seconds(120.0), has_incident);
}

#[test]
fn polling_is_a_stall_only_in_a_worker_that_has_done_something_else() {
    let mut world = World::new(policy(""));
    let (poller, worker) = (world.start(POLLING), world.start(Doing::Nothing));
    world.run(100.0);
    world.set(poller, 0, Doing::Nothing);
    world.run(10.0);
    world.set(poller, 0, POLLING);
    world.run(100.0);
    assert!(world.store.is_empty());

    world.set(worker, 0, POLLING);
    world.run_until(seconds(13.0), has_incident);
    world.restart();
    world.run(100.0);
    let stalls: Vec<_> = world.store.values().map(|stall| (stall.pid, stall.outcome)).collect();
    assert_eq!(stalls, [(world.programs[worker].identity.pid, Outcome::StillLooping)]);
}

#[test]
fn time_that_a_thread_spends_starved_does_not_make_it_a_stall() {
    let mut world = World::new(policy(""));
    world.start_as(STALLED, |program| program.share = 0.1);
    assert!(world.run_until(seconds(200.0), has_incident) > seconds(100.0));
}

#[test]
fn a_stall_that_gets_a_loop_verdict_or_reaches_the_limit_goes_on_as_that() {
    let mut world = World::new(policy("action=kill"));
    let program = world.start(STALLED);
    world.run(20.0);
    world.programs[program].threads[0].doing = RUNAWAY;
    world.run_until(seconds(60.0), |world| world.store[&1].kind == IncidentKind::Loop);
    assert!(world.run_until(seconds(15.0), has_signalled) > seconds(9.0));
    assert_eq!((world.store.len(), total(&world, Tally::Incident)), (1, 1));

    let mut world = World::new(policy("action=kill limit=40s"));
    world.start_as(STALLED, |program| program.has_timed_calls = true);
    world.run(30.0);
    assert_eq!(world.store[&1].kind, IncidentKind::Stall);
    world.run_until(seconds(20.0), has_signalled);
    world.run_until(seconds(1.0), |world| world.store[&1].kind == IncidentKind::Timeout);
}

#[test]
fn a_stall_that_moves_on_is_recovered_and_spared_whenever_that_comes() {
    for tenths in 0..60 {
        let mut world = World::new(policy("action=kill act_on=stalled stall_after=1s patience=3s"));
        let program = world.start(STALLED);
        world.run_until(seconds(10.0), has_incident);
        world.run(f64::from(tenths) / 10.0);
        if !has_signalled(&world) {
            world.set(program, 0, Doing::Work);
            world.run(60.0);
            assert_eq!((world.signals(), world.store[&1].outcome), (vec![], Outcome::Recovered));
        }
    }
}

#[test]
fn a_timed_call_does_not_stand_in_for_a_stalls_frame() {
    let mut world = World::new(policy("action=kill act_on=stalled"));
    world.start_as(STALLED, |program| (program.has_timed_calls, program.has_readable_stack) = (true, false));
    world.run(60.0);
    assert!(world.store[&1].withheld.as_ref().is_some_and(|why| why.contains("could not be read")));
}

#[test]
fn a_stalls_fingerprint_is_the_same_wherever_a_sample_lands_and_can_be_ignored() {
    let mut world = World::new(policy(""));
    world.start(STALLED);
    world.run(30.0);
    world.start(STALLED);
    world.run(60.0);
    let [first, second] = [1, 2].map(|id| world.store[&id].clone());
    assert_ne!(first.thread.judgement.place, second.thread.judgement.place);
    assert_eq!(first.fingerprint, second.fingerprint);

    world.reload(|spec, _| {
        spec.policy = policy(&format!("action=kill act_on=stalled ignore={}", first.fingerprint))
    });
    world.run(60.0);
    assert!(world.store.values().all(|stall| stall.withheld.is_some()) && !has_signalled(&world));
}

#[test]
fn a_change_of_progress_is_told_once_two_looks_agree() {
    let mut world = World::new(policy(""));
    let program = world.start(Doing::Work);
    for doing in [Doing::Work, STALLED, Doing::Work, STALLED, STALLED, STALLED] {
        world.programs[program].threads[0].doing = doing;
        let looks = world.costs.len();
        world.run_until(seconds(120.0), |world| world.costs.len() > looks);
    }
    let told = world.events.iter().filter_map(|(_, event)| match event {
        Event::Verdict { thread, .. } => thread.judgement.progress,
        _ => None,
    });
    assert_eq!(told.collect::<Vec<_>>(), [Progress::Advancing, Progress::Stalled]);
    assert_eq!(world.supervisor.watches(world.now)[0].suspects[0].progress, Some(Progress::Stalled));
}

#[test]
fn stalls_keep_within_the_budget_and_hold_up_no_loop() {
    for doing in [STALLED, Doing::Batches] {
        let mut world = World::new(policy("stall_after=1s"));
        (0..20).for_each(|_| _ = world.start(doing));
        for _ in 0..20 {
            world.run(30.0);
            let program = world.start(RUNAWAY);
            let pid = world.programs[program].identity.pid;
            let is_its =
                |incident: &Incident| incident.pid == pid && incident.outcome == Outcome::StillLooping;
            world.run_until(seconds(3.0), |world| world.store.values().any(is_its));
            world.exit(program);
        }
        let cost: std::time::Duration = world.costs.iter().map(|(_, cost)| *cost).sum();
        assert!(cost < seconds(72.0), "{doing:?}: {cost:?}");
        assert_eq!(total(&world, Tally::Stall), if doing == STALLED { 20 } else { 0 });
    }
}

#[test]
fn an_order_about_a_process_ends_its_suspect_and_leaves_a_record() {
    for (doing, kind) in
        [(Doing::Work, IncidentKind::Order), (STALLED, IncidentKind::Stall), (RUNAWAY, IncidentKind::Loop)]
    {
        let mut world = World::new(policy("stall_after=1h"));
        let program = world.start_as(doing, |program| program.ignores_sigterm = true);
        world.run(1.0);
        assert_eq!(order_on(&mut world, program, Action::Terminate).unwrap().kind, kind);
        world.run(10.0);
        assert_eq!((world.signals(), world.store[&1].outcome), (vec![SIGTERM, SIGKILL], Outcome::Ended));
    }
}

#[test]
fn an_order_about_a_process_needs_a_suspect_in_the_same_call_that_no_guard_spares() {
    let mut world = World::new(policy("never=database stall_after=1h"));
    let (idle, moving) = (world.start(Doing::Nothing), world.start(Doing::Work));
    let spared = world.start_as(Doing::Work, |program| program.name = "database");
    world.run(5.0);
    world.programs[moving].threads[0].doing = STALLED;
    for (program, words) in [(moving, "same call"), (idle, "not a suspect"), (spared, "never list")] {
        let why = order_on(&mut world, program, Action::Kill).unwrap_err();
        assert!(why.contains(words), "{why}");
    }
    world.run(100.0);
    assert_eq!(world.signals(), []);
}

#[test]
fn an_order_about_a_stall_rests_on_two_looks_even_after_a_restart() {
    let mut world = World::new(policy(""));
    world.start(STALLED);
    world.run(30.0);
    world.restart();
    let looks = world.costs.len();
    world.order(1, Action::Kill);
    world.run_until(seconds(20.0), has_signalled);
    assert_eq!(world.costs.len(), looks + 2);
}
