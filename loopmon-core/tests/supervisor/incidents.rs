//! An incident's life, and its hooks.

use loopmon_core::model::{Event, Hooks, IncidentKind, Outcome, Tally};
use loopmon_core::{Moment, Settings};
use nix::sys::signal::Signal::{SIGABRT, SIGKILL, SIGTERM};

use crate::program::{Doing, INFINITE, RUNAWAY};
use crate::world::World;
use crate::{policy, seconds};

fn outcomes(world: &World) -> Vec<Outcome> {
    world.store.values().map(|incident| incident.outcome).collect()
}

fn with_hooks(settings: &str) -> World {
    let hooks = Hooks { before: vec!["/before".into()], after: vec!["/after".into()], ..Hooks::default() };
    World::seeded(0, policy(settings), Settings { hooks, ..Settings::default() })
}

#[test]
fn terminate_kills_only_a_loop_that_outlasts_the_grace() {
    for (recovers, expected) in [(false, &[SIGTERM, SIGKILL][..]), (true, &[SIGTERM])] {
        let mut world = World::new(policy("action=terminate"));
        let program = world.start_as(INFINITE, |program| program.ignores_sigterm = true);
        world.run(6.0);
        if recovers {
            world.set(program, 0, Doing::Work);
        }
        world.run(30.0);
        assert_eq!((&world.signals()[..], outcomes(&world)), (expected, vec![Outcome::Ended]));
    }
}

#[test]
fn a_second_loop_is_not_called_withheld_while_its_process_has_its_grace() {
    let mut world = World::new(policy("action=terminate grace=20s"));
    let program = world.start_as(INFINITE, |program| program.ignores_sigterm = true);
    world.set(program, 1, INFINITE);
    world.run(15.0);
    let withheld: Vec<_> = world.store.values().map(|incident| incident.withheld.clone()).collect();
    assert_eq!((world.signals(), withheld), (vec![SIGTERM], vec![None, None]));
}

#[test]
fn the_look_that_decides_begins_after_the_hook_has_ended() {
    for hook in (100..8000).step_by(100) {
        let mut world = with_hooks("action=kill");
        (world.weather.hook, world.weather.look) = (hook..=hook, 1000..=1000);
        world.start(INFINITE);
        world.run_until(seconds(60.0), |world| !world.hooks.is_empty());
        let took = world.run_until(seconds(60.0), |world| !world.signals().is_empty());
        assert!(took.as_millis() >= 1000, "a hook of {hook} ms, and a signal {took:?} after its end");
    }
}

#[test]
fn the_loops_of_one_process_share_one_signal() {
    let mut world = World::new(policy("action=terminate"));
    let program = world.start(INFINITE);
    world.set(program, 1, INFINITE);
    world.run(10.0);
    assert_eq!((world.signals(), outcomes(&world)), (vec![SIGTERM], vec![Outcome::Ended; 2]));
    assert!(
        world
            .store
            .values()
            .all(|incident| incident.signals.len() == 1 && incident.cpu.cpu_after_percent == Some(0.0))
    );
}

#[test]
fn a_reload_that_changes_the_functions_goes_on_with_an_open_incident() {
    let mut world = World::new(policy(""));
    let program = world.start(RUNAWAY);
    world.run(5.0);
    world.reload(|spec, _| spec.functions = vec!["handle".into()]);
    world.run(5.0);
    assert!(!world.events.iter().any(|(_, event)| matches!(event, Event::Incident(_))));
    world.exit(program);
    world.run(2.0);
    assert_eq!(outcomes(&world), [Outcome::EndedByOther]);
}

#[test]
fn a_restart_finishes_a_terminate_but_only_on_fresh_looks() {
    let mut world = World::new(policy("action=terminate"));
    world.start_as(INFINITE, |program| program.ignores_sigterm = true);
    world.run(3.0);
    world.crash_and_restart();
    assert!(world.run_until(seconds(10.0), |world| world.signals() == [SIGTERM, SIGKILL]) > seconds(5.0));
    world.run(1.0);
    assert_eq!(outcomes(&world), [Outcome::Ended]);
}

#[test]
fn a_pid_that_is_used_again_inherits_no_incident() {
    let mut world = World::new(policy("action=kill"));
    let program = world.start(RUNAWAY);
    world.run(9.0);
    world.exit(program);
    let heir = world.start(Doing::Work);
    world.run(30.0);
    assert_eq!(world.programs[program].identity.pid, world.programs[heir].identity.pid);
    assert_eq!((world.signals(), outcomes(&world)), (vec![], vec![Outcome::EndedByOther]));
}

#[test]
fn in_a_storm_every_hook_runs() {
    let mut world = with_hooks("action=kill");
    world.weather.hook = 5000..=5000;
    (0..20).for_each(|_| _ = world.start(INFINITE));
    world.run(60.0);
    let after = world.hooks.iter().filter(|(moment, _)| *moment == Moment::After).count();
    assert_eq!((world.signals().len(), world.hooks.len(), after), (20, 40, 20));
}

#[test]
fn a_hook_that_is_dropped_is_counted() {
    let hooks = Hooks { after: vec!["/after".into()], ..Hooks::default() };
    let mut world = World::seeded(0, policy("action=kill"), Settings { hooks, ..Settings::default() });
    world.weather.hook = 60_000..=60_000;
    (0..20).for_each(|_| _ = world.start(INFINITE));
    world.run(10.0);
    world.stop();
    assert_eq!(world.supervisor.totals()["api"][&Tally::HookFailure], 4);
}

#[test]
fn a_loop_that_ends_during_the_hook_is_not_acted_on() {
    let mut world = with_hooks("action=kill");
    world.weather.hook = 5000..=5000;
    let program = world.start(INFINITE);
    world.run(4.0);
    world.set(program, 0, Doing::Work);
    world.run(30.0);
    assert_eq!((world.signals(), outcomes(&world)), (vec![], vec![Outcome::Recovered]));
}

#[test]
fn a_slow_store_holds_up_no_look_and_loses_no_news() {
    let mut world = World::new(policy(""));
    world.weather.write = 5000..=5000;
    let programs = [(); 3].map(|()| world.start(RUNAWAY));
    world.run(3.0);
    assert_eq!(world.events.iter().filter(|(_, event)| matches!(event, Event::Verdict { .. })).count(), 3);
    programs.into_iter().for_each(|program| world.exit(program));
    world.run(60.0);
    assert_eq!(outcomes(&world), [Outcome::EndedByOther; 3]);
}

#[test]
fn sigkill_never_rests_on_a_look_from_early_in_the_grace() {
    let mut world = World::new(policy("action=terminate first_signal=SIGABRT grace=3s"));
    let program = world.start(INFINITE);
    world.run_until(seconds(5.0), |world| !world.signals().is_empty());
    world.run(2.7);
    // It stays in the same call, so only a new look can tell.
    world.programs[program].threads[0].doing = Doing::Work;
    world.run(60.0);
    assert_eq!(world.signals(), [SIGABRT]);
}

#[test]
fn a_process_that_is_stopped_within_the_grace_is_killed_only_once_it_loops_again() {
    let mut world = World::new(policy("action=terminate"));
    let program = world.start_as(INFINITE, |program| program.ignores_sigterm = true);
    world.run(3.0);
    world.programs[program].is_stopped = true;
    world.run(60.0);
    assert_eq!((world.signals(), outcomes(&world)), (vec![SIGTERM], vec![Outcome::StillLooping]));
    world.programs[program].is_stopped = false;
    world.run_until(seconds(40.0), |world| outcomes(world) == [Outcome::Ended]);
}

#[test]
fn a_timeout_that_proves_to_be_a_loop_stays_one_incident() {
    let mut world = World::new(policy("limit=2s"));
    let program = world.start_as(Doing::Work, |program| program.has_timed_calls = true);
    world.run_until(seconds(30.0), |world| world.store.get(&1).is_some_and(|incident| incident.due));
    assert_eq!(world.store[&1].kind, IncidentKind::Timeout);
    world.programs[program].threads[0].doing = RUNAWAY;
    world.run_until(seconds(120.0), |world| world.store[&1].kind == IncidentKind::Loop);
    assert!(!world.store[&1].due && world.store.len() == 1);
}

#[test]
fn a_handlers_output_does_not_put_off_sigkill() {
    let mut world = World::new(policy("action=terminate"));
    world.start_as(RUNAWAY, |program| program.ignores_sigterm = true);
    world.run_until(seconds(13.0), |world| world.signals() == [SIGTERM]);
    world.run_until(seconds(6.0), |world| world.signals() == [SIGTERM, SIGKILL]);
}
