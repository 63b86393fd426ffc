//! Threads that wait for good.

use loopmon_core::model::{IncidentKind, Outcome};

use crate::program::Doing;
use crate::world::World;
use crate::{policy, seconds};

#[test]
fn a_deadlock_is_acted_on_only_when_asked_and_its_patience_is_wall_time() {
    let mut world = World::new(policy("action=kill patience=3s"));
    world.start(Doing::Deadlocked);
    world.run(100.0);
    assert!(
        world.signals().is_empty() && world.store[&1].kind == IncidentKind::Deadlock && !world.store[&1].due
    );

    let mut world = World::new(policy("action=kill patience=3s act_on=deadlocked"));
    world.start(Doing::Deadlocked);
    assert!(world.run_until(seconds(5.0), |world| !world.signals().is_empty()) > seconds(3.0));
}

#[test]
fn one_that_is_broken_within_the_patience_has_recovered() {
    let mut world = World::new(policy("action=kill act_on=stuck"));
    let program = world.start(Doing::Deadlocked);
    world.run(9.0);
    world.set(program, 0, Doing::Nothing);
    world.run(60.0);
    assert!(world.signals().is_empty() && world.store[&1].outcome == Outcome::Recovered);
}
