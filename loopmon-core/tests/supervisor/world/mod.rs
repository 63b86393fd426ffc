//! Plays everything around the supervisor: the tracker, the looks, the last checks, the store and the hooks.

mod effects;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use loopmon_core::authorize::PastAction;
use loopmon_core::model::*;
use loopmon_core::*;
use nix::sys::signal::Signal;

use crate::oracle::{Oracle, Seen};
use crate::program::{Doing, Program};
use crate::seconds;

pub static IS_TRACING: AtomicBool = AtomicBool::new(false);

const SAMPLE_INTERVAL: Duration = Duration::from_millis(290);
const BOUND: Duration = Duration::from_secs(1);

/// How long things take, in milliseconds, and how often in a hundred they go wrong.
#[derive(Clone, Debug)]
pub struct Weather {
    pub look: RangeInclusive<u64>,
    pub check: RangeInclusive<u64>,
    pub write: RangeInclusive<u64>,
    pub hook: RangeInclusive<u64>,
    pub spoilt_looks: u8,
    pub failed_checks: u8,
}

pub const FAIR: Weather =
    Weather { look: 200..=300, check: 1..=2, write: 2..=5, hook: 50..=60, spoilt_looks: 0, failed_checks: 0 };

enum Pending {
    Sample,
    Look { program: usize, look: Box<Look>, found: Box<Observation>, began: Duration, cost: Duration },
    Check(usize, Box<Permit>),
    Write(Box<Incident>),
    Hook(Box<HookRun>),
    Exit(usize),
    Unwind(usize, usize),
}

pub struct World {
    pub now: Duration,
    pub random: fastrand::Rng,
    pub weather: Weather,
    pub supervisor: Supervisor,
    pub spec: WatchSpec,
    pub settings: Settings,
    pub programs: Vec<Program>,
    pub store: BTreeMap<u64, Incident>,
    pub oracle: Oracle,
    /// What the user has seen, and when.
    pub events: Vec<(Duration, Event)>,
    pub answers: BTreeMap<OrderId, Option<Result<Box<Incident>, String>>>,
    pub hooks: Vec<(Moment, u64)>,
    /// When each look ended, and the CPU that it took.
    pub costs: Vec<(Duration, Duration)>,
    pub learned: Vec<(FunctionKey, Duration)>,
    watch: WatchId,
    pending: BTreeMap<(Duration, u64), Pending>,
    revoked: Vec<ProcessId>,
    owners: BTreeMap<ProcessId, usize>,
    last_number: u64,
}

impl World {
    pub fn new(policy: Policy) -> Self {
        Self::seeded(0, policy, Settings::default())
    }

    pub fn seeded(seed: u64, policy: Policy, settings: Settings) -> Self {
        let now = seconds(1000.0);
        let spec = WatchSpec {
            name: "api".into(),
            target: Target::Unit("api".into()),
            functions: Vec::new(),
            policy,
        };
        let (programs, store, oracle, events, answers, hooks, costs, pending, revoked, owners) =
            Default::default();
        let (random, supervisor) =
            (fastrand::Rng::with_seed(seed), Supervisor::new("host".into(), clocks(now)));
        let mut world = Self {
            now,
            random,
            weather: FAIR,
            supervisor,
            spec,
            settings,
            programs,
            store,
            oracle,
            events,
            answers,
            hooks,
            costs,
            learned: Vec::new(),
            watch: 0,
            pending,
            revoked,
            owners,
            last_number: 0,
        };
        world.boot();
        world
    }

    pub fn start(&mut self, doing: Doing) -> usize {
        self.start_as(doing, |_| ())
    }

    /// It gets the lowest pid that is free, so pids are soon used again.
    pub fn start_as(&mut self, doing: Doing, adjust: impl FnOnce(&mut Program)) -> usize {
        let is_free =
            |pid: &i32| !self.programs.iter().any(|other| other.is_alive && other.identity.pid.0 == *pid);
        let mut program = Program::new((2..).find(is_free).unwrap(), self.now);
        program.identity.started += self.programs.len() as u64;
        adjust(&mut program);
        self.programs.push(program);
        let index = self.programs.len() - 1;
        self.join(index);
        self.set(index, 0, doing);
        index
    }

    /// The thread begins a new call.
    pub fn set(&mut self, program: usize, thread: usize, doing: Doing) {
        let (now, episode) = (self.now, self.number());
        let thread = &mut self.programs[program].threads[thread];
        (thread.doing, thread.since, thread.episode) = (doing, now, episode);
        if let Some(call) = thread.overdue.take() {
            self.tell(program, News::Returned { call, at: now });
        }
    }

    pub fn exit(&mut self, program: usize) {
        self.tell(program, News::Exited { is_success: false });
        (self.programs[program].is_alive, self.programs[program].id) = (false, None);
    }

    /// With another name or other functions it is a new watch, as the tracker has it.
    pub fn reload(&mut self, change: impl FnOnce(&mut WatchSpec, &mut Settings)) {
        let (old, old_never) = (self.spec.clone(), self.settings.never.clone());
        change(&mut self.spec, &mut self.settings);
        if old.policy != self.spec.policy || old_never != self.settings.never {
            self.oracle.distrust(self.now);
        }
        self.input(Input::Configure(self.settings.clone()));
        if (&old.name, &old.functions) == (&self.spec.name, &self.spec.functions) {
            self.input(Input::Watch {
                id: self.watch,
                spec: self.spec.clone().into(),
                origin: Origin::Configuration,
            });
        } else {
            self.release_all();
            self.input(Input::WatchEnded(self.watch));
            self.start_watch();
        }
        self.poll();
    }

    /// The program joins a new watch. Returns its id under the old one, which has yet to release it.
    pub fn join_new_watch(&mut self, program: usize) -> ProcessId {
        let old = self.programs[program].id.unwrap();
        self.start_watch();
        old
    }

    pub fn release(&mut self, process: ProcessId) {
        self.input(Input::Process(process, News::Released));
        self.poll();
    }

    pub fn is_hook_running(&self) -> bool {
        self.pending.values().any(|pending| matches!(pending, Pending::Hook(_)))
    }

    pub fn end_hooks(&mut self) {
        let hooks: Vec<_> =
            self.pending.extract_if(.., |_, pending| matches!(pending, Pending::Hook(_))).collect();
        hooks.into_iter().for_each(|(_, hook)| self.finish(hook));
    }

    pub fn restart(&mut self) {
        self.stop();
        self.crash_and_restart();
    }

    /// The tracker has yet to let the processes go.
    pub fn begin_to_stop(&mut self) {
        self.input(Input::Stop);
        self.oracle.is_stopping = true;
    }

    pub fn stop(&mut self) {
        self.begin_to_stop();
        self.release_all();
        self.poll();
        self.run_until(seconds(600.0), |world| world.supervisor.is_drained());
    }

    /// Whatever was under way is lost.
    pub fn crash_and_restart(&mut self) {
        self.pending.retain(|_, pending| matches!(pending, Pending::Exit(_)));
        self.answers.retain(|_, answer| answer.is_some());
        self.oracle.forget_unstored(&self.store);
        self.supervisor = Supervisor::new("host".into(), clocks(self.now));
        self.boot();
    }

    /// The processes run on, and loopmon does not.
    pub fn freeze_loopmon(&mut self, time: Duration) {
        self.now += time;
        self.programs.iter_mut().for_each(|program| program.run_for(time));
        self.oracle.distrust(self.now);
    }

    pub fn order(&mut self, incident: u64, action: Action) -> OrderId {
        self.give_order(Subject::Incident(incident), action)
    }

    pub fn order_on_process(&mut self, pid: Pid, action: Action) -> OrderId {
        self.give_order(Subject::Process(pid), action)
    }

    fn give_order(&mut self, subject: Subject, action: Action) -> OrderId {
        let id = OrderId(self.number());
        self.answers.insert(id, None);
        self.oracle.note_order(id, subject, action, self.now);
        self.input(Input::Order(Order { id, subject, action, shown: None }));
        id
    }

    pub fn signals(&self) -> Vec<Signal> {
        self.oracle.sent.iter().filter_map(|sent| sent.signal).collect()
    }

    pub fn run(&mut self, count: f64) {
        self.advance(self.now + seconds(count), |_| false);
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn run_until(&mut self, longest: Duration, is_done: impl Fn(&Self) -> bool) -> Duration {
        let began = self.now;
        assert!(self.advance(began + longest, is_done), "not within {longest:?}: {:#?}", self.store);
        self.now - began
    }

    fn advance(&mut self, end: Duration, is_done: impl Fn(&Self) -> bool) -> bool {
        loop {
            self.poll();
            if is_done(self) || self.now >= end {
                return is_done(self);
            }
            let timer = self.supervisor.next_timeout().map_or(end, |(at, _)| at.min(end));
            match self.pending.first_entry().filter(|first| first.key().0 <= timer) {
                Some(first) => {
                    self.now = self.now.max(first.key().0);
                    let pending = first.remove();
                    self.finish(pending);
                }
                None => self.now = timer,
            }
        }
    }

    fn boot(&mut self) {
        self.input(Input::Configure(self.settings.clone()));
        self.start_watch();
        self.input(Input::PastActions(self.store.values().filter_map(PastAction::of).collect()));
        for incident in
            self.store.clone().into_values().filter(|incident| incident.outcome == Outcome::StillLooping)
        {
            let process = &incident.trail.as_ref().unwrap().process;
            let is_alive =
                self.programs.iter().any(|program| program.is_alive && program.identity == *process);
            self.input(Input::Resume { incident: incident.into(), is_alive });
        }
        self.after(Duration::ZERO, Pending::Sample);
    }

    fn start_watch(&mut self) {
        self.watch += 1;
        self.input(Input::Watch {
            id: self.watch,
            spec: self.spec.clone().into(),
            origin: Origin::Configuration,
        });
        (0..self.programs.len()).for_each(|program| self.join(program));
    }

    fn join(&mut self, index: usize) {
        let (process, program) = (ProcessId(self.number()), &mut self.programs[index]);
        if program.is_alive {
            (program.id, program.tracked) = (Some(process), Vec::new());
            program.threads.iter_mut().for_each(|thread| thread.overdue = None);
            let (identity, name) = (program.identity.clone(), program.name.into());
            self.owners.insert(process, index);
            self.input(Input::Joined { process, watch: self.watch, identity, name });
            self.measure(process);
        }
    }

    fn release_all(&mut self) {
        for program in 0..self.programs.len() {
            self.tell(program, News::Released);
            self.programs[program].id = None;
        }
    }

    fn trace(&self, what: &impl std::fmt::Debug) {
        if IS_TRACING.load(Ordering::Relaxed) {
            println!("{:.3} {what:?}", self.now.as_secs_f64());
        }
    }

    fn input(&mut self, input: Input) {
        self.trace(&input);
        self.supervisor.handle(clocks(self.now), input);
    }

    fn measure(&mut self, id: ProcessId) {
        self.input(Input::Process(id, News::Cpu(self.programs[self.owners[&id]].cpu(self.now))));
    }

    pub fn tell(&mut self, program: usize, news: News) {
        if let Some(id) = self.programs[program].id {
            self.measure(id);
            self.input(Input::Process(id, news));
        }
    }

    fn number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

fn clocks(monotonic: Duration) -> Now {
    Now { monotonic, wall: SystemTime::UNIX_EPOCH + monotonic }
}
