//! When a signal is sent, and when it is not.

use loopmon_core::model::{Action, IncidentKind, Outcome, Verdict, settings};
use nix::sys::signal::Signal::{SIGKILL, SIGTERM};

use crate::program::{Doing, INFINITE, RUNAWAY};
use crate::world::World;
use crate::{policy, seconds};

fn has_signalled(world: &World) -> bool {
    !world.signals().is_empty()
}

#[track_caller]
fn assert_withheld(world: &mut World, words: &str) {
    world.run(30.0);
    let withheld = world.store.values().last().unwrap().withheld.clone().unwrap_or_default();
    assert!(withheld.contains(words), "{withheld}");
}

#[test]
fn a_proof_needs_two_looks_and_any_other_verdict_the_patience() {
    for (doing, expected) in [(INFINITE, 1.0..2.5), (RUNAWAY, 11.0..12.5)] {
        let mut world = World::new(policy("action=kill"));
        world.start(doing);
        let took = world.run_until(seconds(60.0), has_signalled).as_secs_f64();
        assert!(expected.contains(&took), "{doing:?}: {took}");
    }
}

#[test]
fn only_the_verdicts_of_act_on_call_for_the_action() {
    let polling = Doing::Loop(Verdict::Polling, "poll");
    for (act_on, doing, acts) in [
        ("infinite", RUNAWAY, false),
        ("runaway", INFINITE, false),
        ("infinite", polling, false),
        ("polling", polling, true),
    ] {
        let mut world = World::new(policy(&format!("action=kill act_on={act_on}")));
        world.start(doing);
        world.run(60.0);
        assert_eq!(has_signalled(&world), acts, "{act_on}, {doing:?}");
    }
}

#[test]
fn what_a_thread_achieves_between_looks_starts_the_patience_afresh() {
    let mut world = World::new(policy("action=kill patience=1s"));
    world.start(Doing::Consuming);
    world.run(600.0);
    assert_eq!(world.signals(), []);
}

#[test]
fn a_loop_that_recovers_within_the_patience_is_never_signalled() {
    let mut world = World::new(policy("action=kill"));
    let program = world.start(RUNAWAY);
    world.run(9.0);
    world.set(program, 0, Doing::Work);
    world.run(60.0);
    assert_eq!((world.signals(), world.store[&1].outcome), (vec![], Outcome::Recovered));
}

#[test]
fn a_worker_that_recovers_after_the_deciding_look_is_spared_and_uses_up_no_rate_limit() {
    let mut world = World::new(policy("action=kill rate_limit=1/5m"));
    let program = world.start(INFINITE);
    world.run_until(seconds(5.0), |world| !world.store.is_empty());
    world.run(0.1);
    world.set(program, 0, Doing::Work);
    world.run(30.0);
    assert_eq!((world.signals(), world.store[&1].outcome), (vec![], Outcome::Recovered));

    world.start(INFINITE);
    world.run_until(seconds(5.0), has_signalled);
}

#[test]
fn a_last_check_that_keeps_failing_is_told() {
    let mut world = World::new(policy("action=kill"));
    world.weather.failed_checks = 100;
    world.start(INFINITE);
    assert_withheld(&mut world, "a last check could not be made");
    world.weather.failed_checks = 0;
    world.run_until(seconds(60.0), has_signalled);
}

#[test]
fn an_order_that_was_not_carried_out_does_not_stand_in_for_the_patience_later() {
    let mut world = World::new(policy("action=kill patience=2m"));
    world.start(RUNAWAY);
    world.run(3.0);
    world.weather.failed_checks = 100;
    let order = world.order(1, Action::Terminate);
    world.run_until(seconds(30.0), |world| world.answers[&order].is_some());
    assert!(world.answers[&order].as_ref().unwrap().is_err());

    world.weather.failed_checks = 0;
    world.run(80.0);
    assert_eq!(world.signals(), []);
}

#[test]
fn an_order_stands_in_for_the_patience_and_the_rate_limit_and_no_other_guard() {
    let mut world = World::new(policy("rate_limit=0/5m never=database"));
    world.start_as(RUNAWAY, |program| program.ignores_sigterm = true);
    world.start_as(RUNAWAY, |program| program.name = "database");
    world.run(3.0);
    let orders = [1, 2].map(|incident| world.order(incident, Action::Terminate));
    world.run(8.0);
    let answers = orders.map(|order| world.answers[&order].clone().unwrap().map(|incident| incident.command));
    assert!(answers.contains(&Ok("api".into())), "{answers:?}");
    assert!(answers.iter().any(|answer| answer.as_ref().is_err_and(|why| why.contains("never list"))));
    assert_eq!(world.signals(), [SIGTERM, SIGKILL]);
}

#[test]
fn the_rate_limit_outlasts_a_restart_and_a_new_name_and_ends_with_its_window() {
    let mut world = World::new(policy("action=kill rate_limit=1/5m"));
    world.start(INFINITE);
    world.run(3.0);
    world.restart();
    world.start(INFINITE);
    assert_withheld(&mut world, "rate limit");
    world.reload(|spec, _| spec.name = "renamed".into());
    world.start(INFINITE);
    assert_withheld(&mut world, "rate limit");
    world.crash_and_restart();
    world.run(200.0);
    assert_eq!(world.signals(), [SIGKILL]);

    world.run(100.0);
    assert_eq!(world.signals(), [SIGKILL, SIGKILL]);
}

#[test]
fn a_reload_that_spares_a_process_stops_a_signal_that_is_on_its_way() {
    let mut world = World::new(policy("action=kill"));
    world.weather.check = 1500..=1500;
    world.start(INFINITE);
    world.run(2.5);
    world.reload(|_, all| all.never = settings::globs(&["api".into()]));
    assert_withheld(&mut world, "never list");
    assert_eq!(world.signals(), []);
}

#[test]
fn no_signal_follows_a_request_to_stop_whenever_that_comes() {
    let mut spared = 0;
    for hundredths in (0..400).step_by(2) {
        let mut world = World::new(policy("action=kill"));
        world.start(INFINITE);
        world.run(f64::from(hundredths) / 100.0);
        let before = world.signals();
        world.begin_to_stop();
        world.run(1.0);
        assert_eq!(world.signals(), before);
        spared += usize::from(before.is_empty());
    }
    assert!((1..200).contains(&spared), "the moments lie on both sides of the signal");
}

#[test]
fn a_look_that_was_under_way_when_the_hook_ended_is_no_ground_to_act() {
    let mut world = World::new(policy("action=kill limit=3s"));
    world.reload(|_, all| all.hooks.before = vec!["/hook".into()]);
    (world.weather.look, world.weather.hook) = (8000..=8000, 600_000..=600_000);
    let program = world.start_as(Doing::Work, |program| program.has_timed_calls = true);
    world.run_until(seconds(60.0), World::is_hook_running);

    // No look starts beside a hook, except under a watch that has yet to take the incident over.
    let (old, looks) = (world.join_new_watch(program), world.costs.len());
    world.run_until(seconds(60.0), |world| world.costs.len() > looks);
    world.run(4.0);
    world.release(old);
    world.end_hooks();

    world.run_until(seconds(120.0), has_signalled);
    assert_eq!((world.store.len(), world.costs.len()), (1, looks + 3));
}

#[test]
fn a_thread_that_only_calls_a_running_service_is_spared() {
    let mut world = World::new(policy("action=kill act_on=polling"));
    world.start_as(Doing::Loop(Verdict::Polling, "poll"), |program| program.is_caller = true);
    assert_withheld(&mut world, "only a caller");
    assert_eq!(world.signals(), []);
}

#[test]
fn an_ignore_that_cannot_be_evaluated_withholds_the_action_unless_it_is_a_fingerprint() {
    let mut world = World::new(policy("action=kill ignore=cyc"));
    world.start_as(INFINITE, |program| program.has_names = false);
    assert_withheld(&mut world, "`cyc` may ignore it");
    world.reload(|spec, _| spec.policy = policy("action=kill ignore=059f2ce8b8a4"));
    world.run_until(seconds(60.0), has_signalled);
}

#[test]
fn an_empty_loop_beside_working_threads_is_reported_and_spared_unless_it_is_in_a_call() {
    let mut world = World::new(policy("action=kill"));
    world.start(Doing::KeepingAlive);
    assert_withheld(&mut world, "its loop is empty");
    world.start_as(Doing::KeepingAlive, |program| program.has_timed_calls = true);
    world.run_until(seconds(5.0), has_signalled);
}

#[test]
fn only_a_loops_own_growth_cuts_its_patience_short() {
    let mut world = World::new(policy("action=kill ignore=leak patience=1m"));
    let program = world.start_as(RUNAWAY, |program| program.memory.room = 1_000_000_000);
    world.set(program, 1, Doing::Leaking);
    world.run(30.0);
    assert_eq!(world.signals(), []);

    let mut world = World::new(policy("action=kill patience=1m"));
    world.start_as(Doing::Leaking, |program| program.memory.room = 1_000_000_000);
    world.run_until(seconds(9.0), has_signalled);
}

#[test]
fn the_limit_ends_a_call_that_is_busy_or_polling_and_counts_no_starved_time() {
    for (doing, share, expected) in [
        (Doing::Work, 1.0, 20.0..27.0),
        (Doing::Loop(Verdict::Polling, "poll"), 1.0, 20.0..22.0),
        (Doing::Loop(Verdict::Polling, "poll"), 0.1, 200.0..210.0),
    ] {
        let mut world = World::new(policy("action=kill limit=20s"));
        world.start_as(doing, |program| (program.has_timed_calls, program.share) = (true, share));
        let took = world.run_until(seconds(300.0), has_signalled).as_secs_f64();
        assert!(expected.contains(&took), "{doing:?} at {share}: {took}");
        world.run_until(seconds(1.0), |world| world.store[&1].kind == IncidentKind::Timeout);
    }
}

#[test]
fn a_storm_does_not_put_off_its_own_cure() {
    let mut world = World::new(policy("action=kill"));
    for _ in 0..20 {
        world.start_as(RUNAWAY, |program| program.share = 0.1);
    }
    world.run_until(seconds(5.0), |world| world.store.len() == 20);
    world.run_until(seconds(25.0), |world| world.signals().len() == 20);
}

#[test]
fn time_that_a_process_spends_stopped_is_no_evidence() {
    let mut world = World::new(policy("action=kill"));
    let program = world.start(RUNAWAY);
    world.run(3.0);
    world.programs[program].is_stopped = true;
    world.run(100.0);
    world.programs[program].is_stopped = false;
    assert!(world.run_until(seconds(60.0), has_signalled) > seconds(7.0));
}

#[test]
fn a_guard_withholds_the_action_only_from_what_it_names() {
    for (guard, is_spared) in [
        ("ignore=sp*", true),
        ("ignore=work?r", true),
        ("ignore=handle", true),
        ("never=api", true),
        ("never=/usr/bin/*", true),
        ("ignore=spi", false),
        ("never=/usr/sbin/*", false),
    ] {
        let mut world = World::new(policy(&format!("action=kill {guard}")));
        world.start_as(INFINITE, |program| program.has_timed_calls = true);
        world.run(10.0);
        assert_eq!(
            (world.store[&1].withheld.is_some(), has_signalled(&world)),
            (is_spared, !is_spared),
            "{guard}"
        );
    }
}
