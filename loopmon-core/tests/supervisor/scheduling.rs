//! When looks happen, and what they cost together.

use std::time::Duration;

use loopmon_core::News;
use loopmon_core::model::{SuspectStatus, Verdict};

use crate::program::{Doing, RUNAWAY};
use crate::world::World;
use crate::{policy, seconds};

fn suspect(world: &World) -> SuspectStatus {
    world.supervisor.watches(world.now).remove(0).suspects.remove(0)
}

/// The most that the looks of any one minute cost, from `since` on.
fn dearest_minute(world: &World, since: Duration) -> Duration {
    let minute = |from: Duration| {
        let within = world.costs.iter().filter(|(at, _)| (from..from + seconds(60.0)).contains(at));
        within.map(|(_, cost)| *cost).sum()
    };
    world.costs.iter().filter(|(at, _)| *at >= since).map(|&(at, _)| minute(at)).max().unwrap()
}

#[test]
fn a_hang_that_follows_a_long_healthy_call_is_named_within_three_seconds() {
    for has_timed_calls in [false, true] {
        let mut world = World::new(policy(""));
        let program = world.start_as(Doing::Work, |program| program.has_timed_calls = has_timed_calls);
        world.run(21.0);
        let before = suspect(&world);
        assert!(before.verdict == Some(Verdict::Busy) && before.verdict_age_ms > Some(1000.0), "{before:?}");

        world.set(program, 0, RUNAWAY);
        world.run(1.2);
        assert_ne!(suspect(&world).verdict, Some(Verdict::Busy));
        world.run_until(seconds(1.8), |world| suspect(world).verdict == Some(Verdict::Runaway));
    }
}

#[test]
fn healthy_suspects_cost_a_tenth_of_a_core_after_a_burst() {
    for (count, job) in [(1, 600.0), (10, 600.0), (100, 600.0), (10, 2.0), (10, 10.0)] {
        let mut world = World::new(policy(""));
        let (began, programs) = (world.now, (0..count).map(|_| world.start(Doing::Work)).collect::<Vec<_>>());
        while world.now < began + seconds(600.0) {
            world.run(job);
            programs.iter().for_each(|&program| world.set(program, 0, Doing::Work));
        }
        let (first, later) = (dearest_minute(&world, began), dearest_minute(&world, began + seconds(120.0)));
        let all: Duration = world.costs.iter().map(|(_, cost)| *cost).sum();
        assert!(
            first < seconds(13.0) && later < seconds(9.0) && all < seconds(66.0),
            "{count} of {job} s: {first:?}, {later:?}, {all:?}"
        );
    }
}

#[test]
fn a_hang_is_found_at_once_beside_healthy_suspects_that_have_used_up_the_budget() {
    let mut world = World::new(policy(""));
    (0..10).for_each(|_| _ = world.start(Doing::Work));
    world.run(30.0);
    world.start(RUNAWAY);
    world.run_until(seconds(2.0), |world| !world.store.is_empty());
}

#[test]
fn a_hang_that_its_first_look_missed_gets_another() {
    let mut world = World::new(policy(""));
    (0..10).for_each(|_| _ = world.start(Doing::Work));
    world.run(5.0);
    world.programs[9].threads[0].doing = RUNAWAY;
    world.run_until(seconds(300.0), |world| !world.store.is_empty());
}

#[test]
fn a_hang_does_not_inherit_the_brief_looks_of_the_healthy_call_before_it() {
    for (is_go, tenths) in [false, true].into_iter().flat_map(|is_go| (60..140).map(move |at| (is_go, at))) {
        let mut world = World::new(policy(""));
        let program = world
            .start_as(Doing::Work, |program| (program.is_go, program.search_needed) = (is_go, seconds(0.5)));
        world.run(f64::from(tenths) / 10.0);
        world.set(program, 0, RUNAWAY);
        world.run_until(seconds(8.0), |world| !world.store.is_empty());
    }
}

#[test]
fn a_look_that_saw_nothing_does_not_vouch_for_the_call() {
    let mut world = World::new(policy(""));
    let program = world.start_as(RUNAWAY, |program| program.search_needed = seconds(0.5));
    world.programs[program].is_unreadable = true;
    world.run_until(seconds(10.0), |world| !world.costs.is_empty());
    world.programs[program].is_unreadable = false;
    world.run_until(seconds(10.0), |world| !world.store.is_empty());
}

#[test]
fn a_goroutines_loop_is_not_found_again_on_the_threads_that_it_keeps_waking() {
    let mut world = World::new(policy(""));
    world.weather.look = 2000..=2000;
    let program = world.start_as(RUNAWAY, |program| program.is_go = true);
    world.tell(program, News::Anomalous(vec![world.programs[program].threads[0].tid]));
    world.run(30.0);
    assert_eq!(world.store.len(), 1, "{:#?}", world.store);
}
