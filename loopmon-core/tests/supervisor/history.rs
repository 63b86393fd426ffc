//! How history shortens a wait, and how it lengthens one.

use std::time::Duration;

use crate::program::{Doing, RUNAWAY, STALLED};
use crate::world::World;
use crate::{policy, seconds};

const AUTO: &str = "action=kill act_on=stuck patience=auto";

fn time_to_signal(world: &mut World) -> Duration {
    world.run_until(seconds(200.0), |world| !world.signals().is_empty())
}

#[test]
fn a_request_far_beyond_a_well_known_bound_is_ended_in_seconds_and_any_other_as_usual() {
    for (settings, doing, bound, least, most) in [
        (AUTO, RUNAWAY, Some(0.1), 1.5, 3.0),
        (AUTO, STALLED, Some(0.1), 2.0, 4.0),
        (AUTO, RUNAWAY, Some(1.5), 6.0, 8.0),
        (AUTO, RUNAWAY, Some(60.0), 10.0, 13.0),
        (AUTO, RUNAWAY, None, 10.0, 13.0),
        (AUTO, STALLED, None, 20.0, 32.0),
        ("action=kill", RUNAWAY, Some(0.1), 10.0, 13.0),
    ] {
        let mut world = World::new(policy(settings));
        world.start_as(doing, |program| program.route = Some(bound.map(seconds)));
        let took = time_to_signal(&mut world).as_secs_f64();
        assert!((least..most).contains(&took), "{settings} {doing:?} {bound:?}: {took}");
        assert_eq!(world.store[&1].serving.request.as_ref().unwrap().route, "/of/2");
    }
}

#[test]
fn one_that_advances_is_never_acted_on_however_late_it_is() {
    for doing in [Doing::Work, Doing::Batches, Doing::Reading, Doing::Serving, Doing::Consuming] {
        let mut world = World::new(policy(AUTO));
        world.start_as(doing, |program| program.route = Some(Some(seconds(0.1))));
        world.run(300.0);
        assert_eq!(world.signals(), [], "{doing:?}");
    }
}

#[test]
fn a_recovery_teaches_its_place_a_longer_wait_and_no_other_place() {
    for (function, least, most) in [("parse", 26.0, 45.0), ("other", 1.0, 4.0)] {
        let mut world = World::new(policy(AUTO));
        let program = world.start(STALLED);
        world.run(15.0);
        world.set(program, 0, Doing::Nothing);
        world.run(60.0);
        world.start_as(Doing::Stalled(function), |program| program.route = Some(Some(seconds(0.1))));
        let took = time_to_signal(&mut world).as_secs_f64();
        assert!((least..most).contains(&took), "{function}: {took}");
    }
}

#[test]
fn a_worker_without_requests_learns_how_long_its_calls_hold_it() {
    let mut world = World::new(policy(AUTO));
    for _ in 0..31 {
        let program = world.start(Doing::Work);
        world.run(7.0);
        world.set(program, 0, Doing::Nothing);
        world.run(60.0);
    }
    let holds = world.learned.iter().filter(|(place, _)| place.function == "compute in api");
    assert_eq!(holds.filter(|(_, length)| (seconds(5.0)..seconds(9.0)).contains(length)).count(), 31);
}
