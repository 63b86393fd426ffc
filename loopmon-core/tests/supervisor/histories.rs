//! Thousands of seeded histories, each held to the oracle. `LOOPMON_SEED` plays one again, and prints it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;

use loopmon_core::Settings;
use loopmon_core::model::{Action, Event, Hooks, Outcome, Pid, Policy, Verdict, settings};
use nix::sys::signal::Signal;

use crate::oracle::Oracle;
use crate::program::{Doing, INFINITE, RUNAWAY, STALLED};
use crate::world::{FAIR, IS_TRACING, Weather, World};
use crate::{policy, seconds};

const HISTORIES: u64 = 4000;
const STEPS: usize = 24;

#[test]
fn no_history_breaks_a_promise() {
    let given = std::env::var("LOOPMON_SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let (mut signals, mut for_stalls) = (0, 0);
    IS_TRACING.store(given.is_some(), Ordering::Relaxed);
    for seed in given.map_or(0..HISTORIES, |seed| seed..seed + 1) {
        let mut world = any_world(seed);
        assert!(catch_unwind(AssertUnwindSafe(|| play(&mut world))).is_ok(), "LOOPMON_SEED={seed}");
        signals += world.oracle.sent.len();
        for_stalls += world.oracle.sent.iter().filter(|sent| sent.is_for_stall()).count();
    }
    assert!(
        given.is_some() || for_stalls as u64 > HISTORIES / 50,
        "only {for_stalls} signals were for stalls"
    );
    assert!(
        given.is_some() || signals as u64 > HISTORIES / 2,
        "only {signals} signals: the histories prove little"
    );
}

fn any_world(seed: u64) -> World {
    let mut random = fastrand::Rng::with_seed(!seed);
    let command = |is_wanted: bool| is_wanted.then(|| "/hook".to_owned()).into_iter().collect();
    let hooks =
        Hooks { before: command(random.u8(..3) == 0), after: command(random.bool()), ..Hooks::default() };
    World::seeded(seed, any_policy(&mut random), Settings { hooks, ..Settings::default() })
}

fn play(world: &mut World) {
    for _ in 0..STEPS {
        step(world);
        let time = [0.001, 0.3, 1.5, 6.0][world.random.usize(..4)] * world.random.f64();
        world.run(time);
    }
    assert_nothing_is_lost(world);
}

fn any_policy(random: &mut fastrand::Rng) -> Policy {
    let choices: [&[&str]; 8] = [
        &[
            "action=terminate",
            "action=terminate",
            "action=kill",
            "action=stop",
            "action=SIGUSR1",
            "action=ask",
            "action=cancel or_else=terminate",
            "",
        ],
        &["patience=500ms", "patience=500ms", "patience=500ms", "patience=3s", "patience=auto", ""],
        &["grace=100ms", "grace=2s"],
        &["rate_limit=1/5m", "rate_limit=2/20s", "", ""],
        &["ignore=spared", "never=database", ""],
        &["limit=3s", "", ""],
        &[
            "act_on=infinite",
            "act_on=polling,runaway,repeating,infinite",
            "act_on=stuck",
            "act_on=stuck",
            "act_on=stalled,infinite",
            "act_on=stuck",
            "",
            "",
        ],
        &["stall_after=300ms", "stall_after=300ms", "stall_after=300ms", "stall_after=2s", ""],
    ];
    policy(&choices.map(|options| options[random.usize(..options.len())]).join(" "))
}

fn any_doing(random: &mut fastrand::Rng) -> Doing {
    let (spared, polling) = (Doing::Loop(Verdict::Infinite, "spared"), Doing::Loop(Verdict::Polling, "poll"));
    let all = [RUNAWAY, RUNAWAY, INFINITE, INFINITE, spared, polling, Doing::Work, Doing::Nothing];
    let stalls = [STALLED, STALLED, STALLED, Doing::Stalled("spared"), Doing::Batches, Doing::Reading];
    random
        .choice([&all[..], &stalls, &[Doing::Consuming, Doing::KeepingAlive, Doing::Leaking]].concat())
        .unwrap()
}

fn step(world: &mut World) {
    let mut random = world.random.fork();
    let living: Vec<usize> =
        (0..world.programs.len()).filter(|&index| world.programs[index].is_alive).collect();
    match (random.u8(..24), random.choice(living.iter().copied())) {
        (_, None) | (0..=3, _) => {
            let has_init = world.programs.iter().any(|program| program.identity.pid == Pid(1));
            world.start_as(any_doing(&mut random), |program| {
                program.name = random.choice(["api", "api", "api", "api", "database", "loopmon"]).unwrap();
                (program.ignores_sigterm, program.has_timed_calls) = (random.bool(), random.u8(..3) == 0);
                (program.has_names, program.has_readable_stack) = (random.u8(..10) > 0, random.u8(..10) > 0);
                program.share = random.choice([1.0, 1.0, 0.1]).unwrap();
                (program.can_be_cancelled, program.catches_everything) = (random.u8(..4) > 0, random.bool());
                if !has_init && random.u8(..20) == 0 {
                    program.identity.pid = Pid(1);
                }
            });
        }
        (4..=9, Some(program)) => world.set(program, random.usize(..2), any_doing(&mut random)),
        (10, Some(program)) => world.exit(program),
        (11, Some(program)) => world.programs[program].is_stopped ^= true,
        (12 | 13, _) => world.reload(|spec, _| spec.policy = any_policy(&mut random)),
        (14, _) => world.reload(|spec, _| spec.name.push('2')),
        (15, _) => world.reload(|spec, _| spec.functions.push("handle".into())),
        (16, _) => world
            .reload(|_, all| all.never = settings::globs(&[random.choice(["api", "other"]).unwrap().into()])),
        (17, _) if random.bool() => world.restart(),
        (17, _) => world.crash_and_restart(),
        (18, _) => world.freeze_loopmon(seconds(random.choice([3.0, 60.0]).unwrap())),
        (19 | 20, Some(program)) => {
            let actions = [
                Action::Cancel,
                Action::Terminate,
                Action::Kill,
                Action::Stop,
                Action::Signal(Signal::SIGUSR2),
            ];
            let action = random.choice(actions).unwrap();
            match random.u8(..3) {
                0 => world.order_on_process(world.programs[program].identity.pid, action),
                _ => world.order(random.u64(0..=world.store.len() as u64), action),
            };
        }
        _ => {
            let mut up_to = |most: [u64; 3]| 1..=random.choice(most).unwrap();
            world.weather = Weather {
                look: up_to([300, 2000, 50_000]),
                check: up_to([2, 500, 3000]),
                // A store that is full or locked is slow to give up.
                write: up_to([5, 500, 5000]),
                hook: up_to([50, 2000, 10_000]),
                spoilt_looks: random.choice([0, 10, 50]).unwrap(),
                failed_checks: random.choice([0, 0, 50]).unwrap(),
            };
        }
    }
}

fn assert_nothing_is_lost(world: &mut World) {
    world.weather = FAIR;
    let has_every_incident = |world: &World| {
        let running = world.programs.iter().filter(|program| program.is_alive && !program.is_stopped);
        let mut threads =
            running.flat_map(|program| program.threads.iter().map(move |thread| (program, thread)));
        threads.all(|(program, thread)| {
            ![RUNAWAY, INFINITE].contains(&thread.doing)
                || world.store.values().any(|incident| {
                    let is_its = incident.trail.as_ref().unwrap().process == program.identity
                        && incident.thread.tid == thread.tid;
                    is_its && incident.outcome == Outcome::StillLooping
                })
        })
    };
    // A history can leave a minute of looks unpaid for, which the budget's tenth of a core takes long to pay off.
    world.run_until(seconds(1800.0), has_every_incident);

    (0..world.programs.len()).for_each(|program| world.exit(program));
    world.stop();
    assert!(world.answers.values().all(Option::is_some), "an order got no answer");
    assert!(
        world.oracle.sent.iter().all(|sent| Oracle::is_stored(sent, &world.store)),
        "a signal is not on record"
    );
    for incident in world.store.values() {
        let is_outcome = |(_, event): &&(_, Event)| matches!(event, Event::Incident(told) if told.id == incident.id && told.outcome != Outcome::StillLooping);
        assert_ne!(incident.outcome, Outcome::StillLooping, "an incident stays open for ever");
        assert!(world.events.iter().filter(is_outcome).count() <= 1, "an outcome was told twice");
    }
}
