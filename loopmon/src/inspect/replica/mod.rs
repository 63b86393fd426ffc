//! The agent's side of the replica: it pauses the thread, starts the child, and answers its questions.
//!
//! The child runs the target's code, so whatever it says is hostile. It is told only what the target
//! could learn by itself.

mod descriptors;
mod limiter;
mod live_calls;
mod memory_pool;
mod pages;
mod report;
mod snapshot;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::time::{Duration, Instant};

use loopmon_replica::{Finding, Knowledge, Outside, REPLICA_MODE, Report, Request, Start, Stop, Task};
use loopmon_sandbox::Confined;

use self::descriptors::Descriptors;
use self::limiter::Limiter;
pub use self::limiter::Limits;
use self::live_calls::LiveCalls;
pub use self::memory_pool::MemoryPool;
use self::pages::Pages;
use self::snapshot::Snapshot;
use super::StackError;
use super::runtimes::Runtime;
use crate::model::{Pid, Run, RunPlan, Surroundings};
use crate::process::{Modules, Thread, cpu_time_of};

/// A report is a few kilobytes.
const LONGEST_MESSAGE: usize = 64 << 10;
/// After its budget, for a replica that has to finish a slice and write its report.
const GRACE: Duration = Duration::from_millis(250);
/// A replica is waited for if it gets at least one part in this many of a core.
const LEAST_SHARE: u32 = 16;
/// A new child has new addresses, so an overlap with the target's does not last.
const SPAWN_ATTEMPTS: usize = 12;

#[derive(Debug, thiserror::Error)]
pub enum ReplicaError {
    #[error(transparent)]
    Target(#[from] StackError),
    #[error("loopmon could not start its sandbox: {0}")]
    Sandbox(String),
    #[error("{0}")]
    Unsupported(&'static str),
}

/// Runs replicas of one thread. Each run starts from a new pause, and learns which pages the next should copy.
pub struct Replicator<'a> {
    thread: Thread<'a>,
    modules: &'a Modules,
    runtime: &'a Runtime,
    /// Followed from thread to thread.
    goroutine: Option<u64>,
    pages: Pages,
    descriptors: Descriptors<'a>,
    live_calls: LiveCalls<'a>,
    /// A replica has stopped to wait for a lock.
    has_waited: bool,
    first_pause: Option<Instant>,
    /// Of the interpreted calls on its stack, outermost first.
    pub bytecode: Vec<Range<u64>>,
    pub deadline: Instant,
    pub longest_pause: Duration,
    /// What the replicas so far have used.
    pub cpu_time: Duration,
    /// For the next run.
    pub limits: Option<Limits<'a>>,
}

impl<'a> Replicator<'a> {
    pub fn new(
        thread: Thread<'a>,
        goroutine: Option<u64>,
        modules: &'a Modules,
        runtime: &'a Runtime,
        deadline: Instant,
    ) -> Result<Self, ReplicaError> {
        if !cfg!(target_arch = "x86_64") {
            return Err(ReplicaError::Unsupported(
                "loopmon can follow unmarked code on x86-64 only; mark the loop with LOOPMON_IV",
            ));
        }
        Ok(Self {
            thread,
            modules,
            runtime,
            goroutine,
            pages: Pages::new(thread.memory().map_err(StackError::from)?),
            descriptors: Descriptors::new(thread),
            live_calls: LiveCalls::new(thread, deadline),
            has_waited: false,
            first_pause: None,
            bytecode: Vec::new(),
            deadline,
            longest_pause: Duration::ZERO,
            cpu_time: Duration::ZERO,
            limits: None,
        })
    }

    pub fn run(&mut self, plan: &RunPlan) -> Result<Run, ReplicaError> {
        let child = self.spawn()?;
        let snapshot = Snapshot::take(
            self.thread,
            self.goroutine.map(|g| (g, self.runtime)),
            &mut self.pages,
            &mut self.descriptors,
            self.has_waited,
            self.deadline,
        );
        // First, since an exec would also explain why there is no snapshot.
        self.require_same_program()?;
        let mut snapshot = snapshot?;
        self.longest_pause = self.longest_pause.max(snapshot.paused);
        let paused_at = Instant::now();
        let at = paused_at - *self.first_pause.get_or_insert(paused_at);

        let budget = plan.budget.min(self.deadline.saturating_duration_since(paused_at));
        // A proof must rest on the code exactly as it is.
        let knowledge = match plan.task {
            Task::Recur if !snapshot.is_wound_back => self.runtime.knowledge.without_changes(),
            _ => Knowledge::clone(&self.runtime.knowledge),
        };
        let knowledge = Knowledge { bytecode: self.bytecode.clone(), ..knowledge };
        let start = snapshot
            .start(self.thread, self.modules, plan.task.clone(), budget, knowledge)
            .map_err(StackError::from)?;
        let mut report = self.converse(&child, &start, &mut snapshot, paused_at).unwrap_or_else(|error| {
            let finding = match error.kind() {
                ErrorKind::TimedOut => Finding::Stopped(Stop::OutOfTime),
                ErrorKind::OutOfMemory => Finding::Stopped(Stop::OutOfMemory),
                _ => Finding::Undecided("its replica broke down".into()),
            };
            Report { finding, outside: Outside::default() }
        });
        // A loop that naps is only ever a wait. Any graver finding needs the thread's whole state.
        if snapshot.is_of_sleeper
            && !report.outside.naps
            && matches!(report.finding, Finding::Cycle(_) | Finding::Steady(_))
        {
            report.finding = Finding::Undecided("it was asleep when it was copied".into());
        }
        self.cpu_time += cpu_time_of(Pid(child.pid().cast_signed())).unwrap_or_default();
        self.require_same_program()?;
        self.has_waited |= matches!(report.finding, Finding::Stopped(Stop::Waits(_)));
        Ok(Run {
            task: plan.task.clone(),
            budget,
            at,
            took: paused_at.elapsed(),
            is_consistent: !self.pages.was_late && !self.descriptors.was_late,
            resident: self.thread.process.memory_use().map_or(0, |memory| memory.resident),
            report,
        })
    }

    /// Adds what only the live process can tell about the calls that a loop makes.
    pub fn check_calls(&mut self, outside: &Outside, surroundings: &mut Surroundings) {
        surroundings.moves_data = !outside.calls.is_empty() && self.live_calls.moves_data(&self.descriptors);
        surroundings.descriptors = self.descriptors.facts(&outside.calls, self.deadline);
        self.longest_pause = self.longest_pause.max(self.live_calls.longest_pause);
    }

    /// After an exec, the pages and descriptors may be those of a set-user-ID program.
    fn require_same_program(&self) -> Result<(), ReplicaError> {
        match self.thread.exec_stamp() {
            Ok(stamp) if stamp == self.modules.exec_stamp => Ok(()),
            _ if !self.thread.is_live() => Err(StackError::Gone.into()),
            _ => Err(ReplicaError::Unsupported("it started another program during the look; try again")),
        }
    }

    /// Before the pause, so that the copy is fresh when the replica starts on it.
    fn spawn(&self) -> Result<Confined, ReplicaError> {
        let failed = |error: io::Error| ReplicaError::Sandbox(error.to_string());
        let maps = self.thread.maps().map_err(StackError::from)?;
        let overlaps = |own: &Range<u64>| {
            maps.0
                .iter()
                .any(|mapping| mapping.addresses.start < own.end && own.start < mapping.addresses.end)
        };
        for _ in 0..SPAWN_ATTEMPTS {
            let child = Confined::spawn(REPLICA_MODE).map_err(failed)?;
            match receive(&child, self.deadline + GRACE) {
                Ok(Request::Hello { own_memory }) if !own_memory.iter().any(overlaps) => return Ok(child),
                Ok(Request::Failed(why)) => return Err(ReplicaError::Sandbox(why)),
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::TimedOut => return Err(StackError::OutOfTime.into()),
                Err(error) => return Err(failed(error)),
            }
        }
        Err(ReplicaError::Unsupported(
            "its addresses overlap the replica's; turn address randomisation on (kernel.randomize_va_space)",
        ))
    }

    fn converse(
        &mut self,
        child: &Confined,
        start: &Start,
        snapshot: &mut Snapshot,
        began: Instant,
    ) -> io::Result<Report> {
        let deadline = (began + LEAST_SHARE * start.budget + GRACE).min(self.deadline + GRACE / 2);
        let mut answer = encode(start)?;
        let mut waited = Duration::ZERO;
        let mut limiter = self.limits.map(|limits| Limiter::new(limits, child, self.pages.bytes()));
        loop {
            let deadline = (deadline + waited).min(self.deadline + GRACE / 2);
            self.require_same_program().map_err(io::Error::other)?;
            child.send(&answer, &[], deadline)?;
            limiter.iter_mut().try_for_each(|limiter| limiter.await_message(deadline))?;
            answer = match receive(child, deadline)? {
                Request::Done(report) if report::is_plausible(&report) => return Ok(*report),
                Request::Pages { address, count } => {
                    self.pages.fetch(address, count, &snapshot.maps, self.modules)
                }
                Request::Descriptor(number) => encode(&self.descriptors.describe(number))?,
                Request::ReadFile { descriptor, offset } => self.descriptors.read(descriptor, offset)?,
                Request::ReadyEvents { epoll } => encode(&self.descriptors.ready_events(epoll))?,
                Request::IsMissing(path) => encode(&self.thread.finds_missing(path.as_ref()))?,
                // A replica that went astray on stale pages complains, and is not worth pausing the thread for.
                Request::UsualError { descriptor: Some(libc::STDERR_FILENO), .. } if self.pages.was_late => {
                    encode(&None::<i32>)?
                }
                Request::UsualError { call, .. } => {
                    let asked = Instant::now();
                    let error = self.live_calls.usual_error(call, asked - began - waited);
                    waited += asked.elapsed();
                    encode(&error)?
                }
                Request::Hello { .. } | Request::Done(_) | Request::Failed(_) => {
                    return Err(ErrorKind::InvalidData.into());
                }
            };
        }
    }
}

fn receive(child: &Confined, deadline: Instant) -> io::Result<Request> {
    postcard::from_bytes(&child.receive(LONGEST_MESSAGE, deadline)?).map_err(io::Error::other)
}

fn encode(message: &impl serde::Serialize) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(message).map_err(io::Error::other)
}
