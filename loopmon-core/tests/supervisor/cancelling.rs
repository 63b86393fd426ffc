//! `cancel`, and what follows where it fails.

use loopmon_core::Moment;
use loopmon_core::model::{Action, Incident, Outcome};
use nix::sys::signal::Signal::{SIGKILL, SIGTERM};

use crate::program::{Doing, INFINITE, RUNAWAY, STALLED};
use crate::world::World;
use crate::{policy, seconds};

fn steps(incident: &Incident) -> Vec<&str> {
    incident.signals.iter().map(|sent| sent.signal.as_str()).collect()
}

#[test]
fn the_outcome_is_cancelled_once_the_thread_has_left_and_nothing_is_learned() {
    for doing in [INFINITE, STALLED] {
        let mut world = World::new(policy("action=cancel or_else=kill act_on=stuck"));
        let program = world.start(doing);
        world.run(100.0);
        let incident = &world.store[&1];
        assert_eq!((incident.outcome, steps(incident)), (Outcome::Cancelled, vec!["cancel"]));
        assert!(incident.process_survived && incident.cpu.cpu_after_percent == Some(0.0));
        assert!(world.programs[program].is_alive && world.learned.is_empty());
    }
}

#[test]
fn a_hang_that_follows_an_answer_is_another_incident() {
    let mut world = World::new(policy("action=cancel or_else=kill"));
    let program = world.start_as(INFINITE, |program| program.catches_everything = true);
    world.run_until(seconds(5.0), |world| world.store.get(&1).is_some_and(|it| !it.signals.is_empty()));
    let worker = loopmon_core::model::Worker::Thread(world.programs[program].threads[0].tid);
    world.tell(program, loopmon_core::News::Answered(worker));
    world.run_until(seconds(30.0), |world| world.store.len() == 2);
    assert_eq!((world.store[&1].outcome, steps(&world.store[&1])), (Outcome::Cancelled, vec!["cancel"]));
}

#[test]
fn a_pools_thread_is_credited_only_with_the_answer_to_its_own_request() {
    for (offset, outcome) in [(0.0, Outcome::Cancelled), (0.001, Outcome::Ended)] {
        let mut world = World::new(policy("action=cancel or_else=kill"));
        let program = world
            .start_as(INFINITE, |program| (program.catches_everything, program.route) = (true, Some(None)));
        world.run_until(seconds(5.0), |world| world.store.get(&1).is_some_and(|it| !it.signals.is_empty()));
        let started = world.programs[program].threads[0].since + seconds(offset);
        world.tell(program, loopmon_core::News::AnsweredListed { started });
        world.run(30.0);
        assert_eq!(world.store[&1].outcome, outcome);
    }
}

#[test]
fn where_two_requests_fit_the_answer_to_one_shows_nothing() {
    for (answers, outcome) in [(1, Outcome::Ended), (2, Outcome::Cancelled)] {
        let mut world = World::new(policy("action=cancel or_else=kill"));
        let program = world.start_as(INFINITE, |program| {
            (program.catches_everything, program.route, program.has_earlier_request) =
                (true, Some(None), true)
        });
        world.run_until(seconds(5.0), |world| world.store.get(&1).is_some_and(|it| !it.signals.is_empty()));
        let since = world.programs[program].threads[0].since;
        for started in [since - seconds(0.001), since].into_iter().take(answers) {
            world.tell(program, loopmon_core::News::AnsweredListed { started });
        }
        world.run(30.0);
        assert_eq!(world.store[&1].outcome, outcome);
    }
}

#[test]
fn what_cannot_be_cancelled_gets_the_other_action_at_once() {
    let mut world = World::new(policy("action=cancel or_else=terminate"));
    world.start_as(INFINITE, |program| (program.can_be_cancelled, program.ignores_sigterm) = (false, true));
    world.run_until(seconds(2.5), |world| !world.signals().is_empty());
    world.run(20.0);
    assert_eq!(world.signals(), [SIGTERM, SIGKILL]);
    assert_eq!(world.store[&1].not_cancelled.as_deref(), Some("it is native"));
}

#[test]
fn it_is_tried_three_times_and_then_gives_way_after_the_grace() {
    for (or_else, expected, outcome) in [
        ("kill", &["cancel", "cancel", "cancel", "SIGKILL"][..], Outcome::Ended),
        ("report", &["cancel", "cancel", "cancel"], Outcome::StillLooping),
    ] {
        let mut world = World::new(policy(&format!("action=cancel or_else={or_else}")));
        world.start_as(INFINITE, |program| program.catches_everything = true);
        world.run(200.0);
        let incident = &world.store[&1];
        assert_eq!((&steps(incident)[..], incident.outcome), (expected, outcome));
        assert!(incident.not_cancelled.is_some() && incident.due);
        assert!(incident.signals.get(3).is_none_or(|kill| kill.at_ms >= incident.signals[0].at_ms + 5000.0));
    }
}

#[test]
fn the_next_calls_of_the_same_function_get_their_own_patience() {
    let mut world = World::new(policy("action=cancel or_else=kill"));
    let program = world.start(RUNAWAY);
    world.run_until(seconds(20.0), |world| !world.oracle.sent.is_empty());
    world.run(0.01);
    world.set(program, 0, RUNAWAY);
    world.run(8.0);
    world.set(program, 0, Doing::Nothing);
    world.run(30.0);
    assert_eq!(world.oracle.sent.len(), 1);
}

#[test]
fn the_hook_runs_again_before_the_other_action() {
    let mut world = World::new(policy("action=cancel or_else=kill"));
    world.reload(|_, all| all.hooks.before = vec!["/hook".into()]);
    world.start_as(INFINITE, |program| program.can_be_cancelled = false);
    world.run(20.0);
    assert_eq!(world.hooks, [(Moment::Before(Action::Cancel), 1), (Moment::Before(Action::Kill), 1)]);
}

#[test]
fn a_worker_that_keeps_hanging_in_one_place_gives_way() {
    let mut world = World::new(policy("action=cancel or_else=kill"));
    let program = world.start(INFINITE);
    for _ in 0..5 {
        world.run(6.0);
        assert_eq!(world.signals(), []);
        world.set(program, 0, INFINITE);
    }
    world.run(6.0);
    assert_eq!(steps(&world.store[&6]), ["SIGKILL"]);
}

#[test]
fn an_order_to_cancel_never_leads_to_a_signal_that_the_policy_would_not_send() {
    let mut world = World::new(policy("action=ask or_else=kill"));
    world.start_as(INFINITE, |program| program.can_be_cancelled = false);
    world.run(5.0);
    let order = world.order(1, Action::Cancel);
    world.run(60.0);
    assert!(world.answers[&order].clone().unwrap().unwrap_err().ends_with("it is native"));
    assert!(world.signals().is_empty() && world.supervisor.questions().len() == 1);
}
