//! Gathers the evidence about one thread. Both `check` and a watch's looks come through here.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use loopmon_symbols::{Detail, Symbols};

use crate::inspect::{
    self, Bytecode, Goroutine, Language, Limits, MemoryPool, Profile, ReplicaError, Replicator, Runtime,
    Stack, StackError, Subject, ThreadReader, VariableNamer,
};
use crate::model::{
    Activity, Effort, Evidence, Names, Position, ReplicaEvidence, Rule, Run, RunTimes, SlowCounts,
    Surroundings, Task, Tid, Verdict,
};
use crate::process::{Modules, Process, Thread};
use crate::verdict;
use crate::verdict::replica::{Purpose, next_run};

/// Kept back from the deadline, for the last samples and for naming what was found.
const NAMING_TIME: Duration = Duration::from_millis(800);

/// A shorter run would not pay for its replica's start.
const SHORTEST_RUN: Duration = Duration::from_millis(20);
/// A first run or two only teach the next which pages to copy.
const MOST_RUNS_UNSAMPLED: usize = 3;
/// For catching a napper's system calls as they return.
const CATCHING_TIME: Duration = Duration::from_millis(300);
const LONGEST_STRETCH: f64 = 5.0;

/// What the looks at one process's threads share.
pub struct Examiner<'a> {
    process: &'a Process,
    pub modules: Modules,
    pub symbols: &'a Symbols,
    runtime: std::sync::OnceLock<Runtime>,
    language: std::sync::OnceLock<Language>,
    /// A goroutine keeps several threads busy in turn, and is examined once.
    examined_goroutines: Mutex<HashSet<u64>>,
    /// The thread's times when the look began, if its deadline may be stretched.
    stretches_from: Option<RunTimes>,
    /// What a watch's budget allows. `check` has only its deadline.
    limits: Option<(Effort, &'a MemoryPool)>,
    /// It records the locals.
    captures: bool,
    interim: Option<Interim<'a>>,
}

/// Takes what is known of a thread so far, in case its look does not end in time.
pub type Interim<'a> = &'a (dyn Fn(Tid, &Evidence) + Sync);

pub struct Examined {
    pub evidence: Evidence,
    pub longest_pause: Duration,
    /// The CPU that its replicas used.
    pub replica_time: Duration,
    /// Where an interpreter's calls stand for as long as the loop lasts.
    pub positions: Vec<Position>,
    /// Where an interpreter keeps each call's position, outermost first.
    pub cursors: Vec<u64>,
    /// The stack pointer of the innermost native frame that lasted through the samples.
    pub lasting_sp: Option<u64>,
    pub slow_counts: SlowCounts,
}

impl Examined {
    pub fn of(evidence: Evidence, longest_pause: Duration) -> Self {
        let (replica_time, positions, cursors, lasting_sp, slow_counts) = Default::default();
        Self { evidence, longest_pause, replica_time, positions, cursors, lasting_sp, slow_counts }
    }
}

impl<'a> Examiner<'a> {
    /// The reason that is given for a look that panicked.
    pub const BUG: &'static str =
        "loopmon met a bug of its own; please report the message on its standard error";

    pub fn new(process: &'a Process, symbols: &'a Symbols) -> Result<Self, StackError> {
        Ok(Self {
            process,
            modules: Modules::with_perf_map(process.live_thread()?)?,
            symbols,
            runtime: Default::default(),
            language: Default::default(),
            examined_goroutines: Default::default(),
            stretches_from: None,
            limits: None,
            captures: false,
            interim: None,
        })
    }

    /// On a crowded host a replica gets as little of a CPU as its thread does, and needs that much longer.
    pub fn stretching_from(self, times: Option<RunTimes>) -> Self {
        Self { stretches_from: times, ..self }
    }

    pub fn capturing(self, captures: bool) -> Self {
        Self { captures, ..self }
    }

    pub fn posting_to(self, interim: Interim<'a>) -> Self {
        Self { interim: Some(interim), ..self }
    }

    fn post(&self, thread: Thread, evidence: &Evidence) {
        self.interim.inspect(|interim| interim(thread.tid, evidence));
    }

    pub fn within(self, effort: Effort, memory: &'a MemoryPool) -> Self {
        Self { limits: Some((effort, memory)), ..self }
    }

    fn slowdown(&self, thread: Thread) -> f64 {
        let ratio = || {
            let (then, now) = (self.stretches_from?, thread.run_times().ok()?);
            let on_cpu =
                now.on_cpu.checked_sub(then.on_cpu).filter(|&time| time > Duration::from_millis(5))?;
            Some(1.0 + now.starved.checked_sub(then.starved)?.div_duration_f64(on_cpu))
        };
        ratio().map_or(1.0, |ratio| ratio.min(LONGEST_STRETCH))
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.get_or_init(|| Runtime::of(self.process, &self.modules, self.symbols))
    }

    pub fn language(&self) -> &Language {
        self.language.get_or_init(|| Language::of(self.process, &self.modules, self.symbols))
    }

    /// Takes the thread's stack, and unless `activity` says that it waits, follows it in replicas.
    pub fn examine(&self, thread: Thread, activity: Activity, deadline: Instant) -> Examined {
        let only = |activity| Examined::of(Evidence::of(activity), Duration::ZERO);
        // On a crowded host, the threads that take turns at one goroutine may each seem to nap.
        let wakes = matches!(activity, Activity::Running | Activity::Napping);
        let goroutine = wakes.then(|| self.busiest_goroutine(thread)).flatten();
        if goroutine
            .is_some_and(|g| !self.examined_goroutines.lock().is_ok_and(|mut examined| examined.insert(g)))
        {
            return only(if activity == Activity::Running { Activity::Helping } else { activity });
        }
        let stack = match goroutine {
            Some(g) => Goroutine::find(self.process, g, &self.modules, self.symbols)
                .and_then(|found| Ok(found.ok_or(StackError::Gone)?.stack)),
            None => Stack::of_thread(thread, &self.modules, self.symbols, 0),
        };
        match stack {
            Ok(stack) => {
                self.complete(thread, goroutine, &stack, Evidence::of(activity), Purpose::Judge, deadline)
            }
            Err(error) => only(error.into()),
        }
    }

    /// `None` unless it is a Go program.
    pub fn busiest_goroutine(&self, thread: Thread) -> Option<u64> {
        inspect::busiest_goroutine(thread, self.runtime().go_runtime_code.as_ref()?)
    }

    /// Adds the named stack, the samples and the replica's part.
    pub fn complete(
        &self,
        thread: Thread,
        goroutine: Option<u64>,
        stack: &Stack,
        mut evidence: Evidence,
        purpose: Purpose,
        deadline: Instant,
    ) -> Examined {
        let (language, mut longest_pause) = (self.language(), stack.paused);
        let calls = language.calls_of(thread, &self.modules, self.symbols);
        let is_followed =
            matches!(evidence.activity, Activity::Running | Activity::Napping) && purpose != Purpose::Nothing;
        let is_helper = is_followed
            && goroutine.is_none()
            && self.runtime().is_helper(thread, &self.modules, self.symbols);
        if is_followed && !is_helper && calls.is_none() && self.interim.is_some() {
            // Lines can take seconds to find.
            evidence.stack = stack.named_by_symbol(&self.modules, self.symbols);
            self.post(thread, &evidence);
        }
        (evidence.stack, evidence.is_stack_partial) =
            match calls.as_ref().and_then(|calls| calls.stack(self.captures, &mut longest_pause)) {
                Some(own) => (own.frames, !own.is_whole),
                None => (stack.named(&self.modules, self.symbols), false),
            };
        evidence.thread_name = calls.as_ref().and_then(ThreadReader::thread_name);
        evidence.statement = self.captures.then(|| language.statement(thread)).flatten();
        if let Activity::Waiting(_) = evidence.activity {
            evidence.chain = inspect::chain_from(thread);
        }
        let mut examined = Examined::of(evidence, longest_pause);
        examined.cursors = calls.iter().flat_map(ThreadReader::cursors).collect();
        if !is_followed {
            return examined;
        }
        if is_helper {
            let runs = examined.evidence.activity == Activity::Running;
            examined.evidence.activity = if runs { Activity::Helping } else { Activity::Housekeeping };
            return examined;
        }
        self.post(thread, &examined.evidence);
        let (modules, symbols, runtime) = (&self.modules, self.symbols, self.runtime());
        let subject = Subject { thread, goroutine, calls: calls.as_ref(), runtime, modules, symbols };
        let mut profile = Profile::begin(subject);
        self.follow_in_replicas(subject, stack, &mut profile, &mut examined, purpose, deadline);

        let evidence = &mut examined.evidence;
        self.post(thread, evidence);
        if let Some(stretch) = verdict::live::last_stretch(evidence, calls.is_some(), profile.age()) {
            let runs = evidence.activity == Activity::Running;
            let verdict = verdict::judge(evidence, Rule::Exit).verdict;
            let is_clear = evidence.live.as_ref().is_some_and(verdict::live::is_clearly_advancing);
            if verdict == Verdict::Busy && !is_clear {
                profile.count_exchanges();
            }
            profile.take(stretch, runs, deadline);
            // The count needs root, and leaves out what a server sends to one and the same peer.
            let may_serve =
                || verdict == Verdict::Busy && thread.process.listeners().is_ok_and(|all| !all.is_empty());
            if !runs && verdict != Verdict::Polling || runs && may_serve() {
                profile.catch_calls(deadline.min(Instant::now() + CATCHING_TIME));
            }
            let summary = profile.summary();
            // A loop that a replica has found is known more exactly.
            if evidence.replica.iter().flat_map(|replica| &replica.runs).all(|run| run.shape().is_none()) {
                examined.positions = summary.positions;
            }
            (evidence.live, examined.lasting_sp) = (Some(summary.evidence), summary.lasting_sp);
            examined.slow_counts = summary.slow_counts;
        }
        examined.longest_pause = examined.longest_pause.max(profile.longest_pause);
        let place = evidence.replica.iter().flat_map(|replica| &replica.names.place);
        evidence.hint = language.hint(self.process.pid(), evidence.stack.iter().chain(place));
        examined
    }

    fn follow_in_replicas(
        &self,
        subject: Subject,
        stack: &Stack,
        profile: &mut Profile,
        examined: &mut Examined,
        purpose: Purpose,
        deadline: Instant,
    ) {
        let Examined { evidence, longest_pause, .. } = examined;
        let mut replica = ReplicaEvidence::default();
        let runs = evidence.activity == Activity::Running;
        let replicated =
            self.replicator(subject.thread, subject.goroutine, deadline).and_then(|mut replicator| {
                // Samples cost far less than a trace, so they come first, and may leave nothing to trace for.
                let is_worth_tracing = |deadline| {
                    if purpose != Purpose::Judge || !runs || !profile.is_empty() {
                        return true;
                    }
                    profile.take(verdict::live::FIRST_STRETCH, runs, deadline);
                    let is_clear =
                        verdict::live::is_clearly_advancing(evidence.live.insert(profile.summary().evidence));
                    self.post(subject.thread, evidence);
                    if !is_clear {
                        profile.count_exchanges();
                    }
                    !is_clear
                };
                let replicated =
                    self.replicate(subject, &mut replicator, &mut replica, purpose, is_worth_tracing);
                (*longest_pause, examined.replica_time) =
                    (replicator.longest_pause.max(*longest_pause), replicator.cpu_time);
                replicated
            });
        match replicated {
            Ok(()) | Err(ReplicaError::Target(StackError::OutOfTime | StackError::Restless)) => {}
            Err(ReplicaError::Target(StackError::Gone)) => evidence.activity = Activity::Exited,
            Err(error) => replica.failure = Some(error.to_string()),
        }
        if let Some(run) = replica.telling_run().cloned() {
            (replica.names, examined.positions) =
                self.name_loop(&run, subject.calls, deadline, longest_pause);
            if self.language().is_native() && !replica.surroundings.is_interpreted {
                let namer = VariableNamer { stack, modules: &self.modules, symbols: self.symbols };
                namer.name(&run.report.finding, &mut replica.names);
            }
        }
        let calls = replica.telling_run().into_iter().flat_map(|run| &run.report.outside.calls);
        evidence.chain = inspect::chain_through(subject.thread, calls.filter_map(|call| call.descriptor));
        evidence.replica = Some(replica);
    }

    /// Also returns where an interpreter's calls stand for as long as the loop lasts.
    fn name_loop(
        &self,
        run: &Run,
        calls: Option<&ThreadReader>,
        deadline: Instant,
        longest_pause: &mut Duration,
    ) -> (Names, Vec<Position>) {
        let place = |detail| inspect::loop_place(&run.report.finding, detail, &self.modules, self.symbols);
        let watch = |calls: &ThreadReader| {
            calls.watch_cursors(
                &place(Detail::Symbol)?,
                verdict::live::naming_time(run),
                deadline,
                longest_pause,
            )
        };
        let holder = calls.and_then(watch).unwrap_or_default();
        // Only a watch's list of spared loops needs the line of an interpreter's own source.
        let detail =
            if holder.place.is_some() && self.limits.is_none() { Detail::Symbol } else { Detail::Source };
        let names = match holder.place {
            Some(own) => Names { place: Some(own), machine_place: place(detail), ..Names::default() },
            None => Names { place: place(detail), ..Names::default() },
        };
        (names, holder.positions)
    }

    fn replicator<'b>(
        &'b self,
        thread: Thread<'b>,
        goroutine: Option<u64>,
        deadline: Instant,
    ) -> Result<Replicator<'b>, ReplicaError> {
        let deadline = deadline - NAMING_TIME.min(deadline.saturating_duration_since(Instant::now()) / 5);
        Replicator::new(thread, goroutine, &self.modules, self.runtime(), deadline)
    }

    fn replicate<'b>(
        &'b self,
        Subject { thread, calls, .. }: Subject,
        replicator: &mut Replicator<'b>,
        evidence: &mut ReplicaEvidence,
        purpose: Purpose,
        mut is_worth_tracing: impl FnMut(Instant) -> bool,
    ) -> Result<(), ReplicaError> {
        evidence.surroundings =
            inspect::surroundings(thread, &self.modules, self.runtime(), None).map_err(StackError::from)?;
        let (began, allowed) =
            (Instant::now(), replicator.deadline.saturating_duration_since(Instant::now()));
        let mut bytecode = None;
        loop {
            let slowdown = self.slowdown(thread);
            replicator.deadline = began + allowed.mul_f64(slowdown);
            let left = allowed.saturating_sub(began.elapsed().div_f64(slowdown));
            let Some(mut plan) = next_run(evidence, purpose, left) else { break };
            let has_found_loop = evidence.runs.iter().any(|run| run.shape().is_some());
            let is_searching =
                !has_found_loop && (plan.task != Task::Recur || evidence.runs.len() >= MOST_RUNS_UNSAMPLED);
            if is_searching && !is_worth_tracing(replicator.deadline) {
                break;
            }
            if let Some((effort, memory)) = self.limits {
                // Once a run has found a loop, the look is worth its cost.
                let rest =
                    |time: Duration| (!has_found_loop).then(|| time.saturating_sub(replicator.cpu_time));
                plan.budget = rest(effort.search_time).map_or(plan.budget, |rest| plan.budget.min(rest));
                if plan.budget < SHORTEST_RUN {
                    break;
                }
                replicator.limits = Some(Limits { memory, yields_after: effort.yields_after.and_then(rest) });
            }
            std::thread::sleep(plan.delay);
            // Only a thread that has been seen to repeat is worth the pause that this takes.
            if bytecode.is_none() && has_found_loop {
                let found = calls
                    .and_then(|calls| Bytecode::of(calls, &mut replicator.longest_pause))
                    .unwrap_or_default();
                replicator.bytecode = bytecode.insert(found).addresses();
            }
            match replicator.run(&plan) {
                Ok(run) => evidence.runs.push(self.runtime().interpret(run)),
                // The runs so far will be judged, so they need the facts that follow.
                Err(ReplicaError::Target(StackError::OutOfTime | StackError::Restless)) => break,
                Err(error) => return Err(error),
            }
        }
        let Some(run) = evidence.telling_run().cloned() else { return Ok(()) };
        if let Some(shape) = run.shape() {
            // Again, since a proof needs them to hold after the pause as well as before it.
            let later = inspect::surroundings(thread, &self.modules, self.runtime(), Some(self.symbols))
                .map_err(StackError::from)?;
            evidence.surroundings.include(later);
            evidence.exit =
                shape.holder.as_ref().zip(bytecode).and_then(|(holder, bytecode)| bytecode.exit_of(holder));
            // A runtime moves to the heap whatever it hands out.
            let is_unmanaged =
                self.runtime().knowledge.state_register.is_none() && !evidence.surroundings.is_interpreted;
            evidence.surroundings.shares_locals = is_unmanaged
                && may_be_interrupted(&evidence.surroundings)
                && inspect::shares_locals(thread, shape);
            replicator.check_calls(&run.report.outside, &mut evidence.surroundings);
        }
        Ok(())
    }
}

fn may_be_interrupted(around: &Surroundings) -> bool {
    around.other_program_threads > 0 || !around.handlers.is_empty() || around.has_asynchronous_io
}

impl From<StackError> for Activity {
    fn from(error: StackError) -> Self {
        match error {
            StackError::Gone => Self::Exited,
            error => Self::Unreadable(error.to_string()),
        }
    }
}
