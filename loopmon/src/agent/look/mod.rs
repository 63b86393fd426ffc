//! One look at one suspect, on a thread of its own: inspect, then judge.

mod circumstances;
mod markers;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use loopmon_core::News;
use loopmon_symbols::Symbols;

use super::examine::Examiner;
use super::message::{self, Message};
use super::tracker::{self, Catalogue, Note, Request};
use crate::inspect::{self, FirstSight, Goroutine, MemoryPool, Stack, StackError};
use crate::model::{
    Activity, Call, CallFrame, Deadlock, Effort, Evidence, Look, LoopFrame, Observation, Presence, Progress,
    RunTimes, Signs, SlowCounts, ThreadReport, Worker,
};
use crate::probe::{OpenCalls, Sampler};
use crate::process::{Process, Thread, monotonic_now};
use crate::verdict::{self, Growth};

/// A stalled worker's exchanges are counted for this long. If its next look comes later, its stall starts afresh.
const LONGEST_GAP: Duration = Duration::from_secs(3600);

/// What all the looks share.
#[derive(Clone)]
pub struct Instruments {
    pub symbols: Arc<Symbols>,
    /// `None` under `loopmon run`, which has no probes.
    pub sampler: Option<Arc<Sampler>>,
    pub calls: OpenCalls,
    pub memory: Arc<MemoryPool>,
    pub driver: message::Sender,
    pub tracker: tracker::Sender,
}

pub struct LookJob {
    look: Look,
    process: Arc<Process>,
    catalogue: Arc<Catalogue>,
    instruments: Instruments,
    started: Duration,
}

/// Of the thread, when the look began.
#[derive(Clone, Copy, Default)]
struct Baseline {
    times: Option<RunTimes>,
    faults_and_pages: Option<(u64, u64)>,
}

struct Gathered {
    evidence: Evidence,
    loop_frame: Option<LoopFrame>,
    call_words: Vec<u64>,
    slow_counts: SlowCounts,
    replica_time: Duration,
    runs_statement: bool,
}

impl From<Activity> for Gathered {
    fn from(activity: Activity) -> Self {
        Self {
            evidence: Evidence::of(activity),
            loop_frame: None,
            call_words: Vec::new(),
            slow_counts: SlowCounts::default(),
            replica_time: Duration::ZERO,
            runs_statement: false,
        }
    }
}

impl LookJob {
    pub fn new(
        look: Look,
        process: Arc<Process>,
        catalogue: Arc<Catalogue>,
        instruments: Instruments,
    ) -> Self {
        Self { look, process, catalogue, instruments, started: monotonic_now() }
    }

    pub fn run(self) {
        let mut thread = self.process.thread(self.look.tid);
        let before =
            Baseline { times: thread.run_times().ok(), faults_and_pages: thread.faults_and_pages().ok() };
        let mut replica_time = Duration::ZERO;
        // A look that never reported would hold its suspect, and its share of the budget, for good.
        let found = catch_unwind(AssertUnwindSafe(|| {
            let gathered = self.gather(&mut thread, before.times).unwrap_or_else(|error| {
                if matches!(error, StackError::Gone) {
                    self.tell_presence(Presence {
                        tid: self.look.tid,
                        on_stack: Vec::new(),
                        gone: self.look.calls.clone(),
                    });
                }
                Some(Activity::from(error).into())
            })?;
            replica_time = gathered.replica_time;
            Some(self.judge(gathered, thread, before))
        }));
        let found = found.unwrap_or_else(|_| {
            Some(self.judge(Activity::Unreadable(Examiner::BUG.into()).into(), thread, before))
        });
        // The exit of a process is about to be dealt with as such.
        let found = found.filter(|_| self.process.live_thread().is_ok()).map(Box::new);
        let (process, look) = (self.look.process, self.look.id);
        let cpu = Message::news(process, News::Cpu(self.process.cpu_sample(None)));
        self.instruments
            .driver
            .send(Message::Batch(vec![cpu, Message::Looked { process, look, found, replica_time }]));
    }

    /// `None` when it turns out that there is nothing to judge.
    fn gather<'a>(
        &'a self,
        thread: &mut Thread<'a>,
        times: Option<RunTimes>,
    ) -> Result<Option<Gathered>, StackError> {
        let (look, process, symbols) = (&self.look, &self.process, &self.instruments.symbols);
        let examiner = Examiner::new(process, symbols)?
            .stretching_from(times)
            .capturing(look.captures)
            .within(look.effort, &self.instruments.memory);
        let modules = &examiner.modules;
        let reads_and_writes = thread.reads_and_writes().ok();
        let (goroutine, stack, stack_top, is_parked) = match look.worker {
            Worker::Thread(_) => {
                (None, Stack::of_thread(*thread, modules, symbols, highest_frame(&look.calls))?, 0, false)
            }
            Worker::Goroutine(g) => {
                let found = Goroutine::find(process, g, modules, symbols)?.ok_or(StackError::Gone)?;
                *thread = found.thread.unwrap_or(*thread);
                (Some(g), found.stack, found.stack_top, found.is_parked)
            }
        };

        let mut presence = Presence { tid: thread.tid, on_stack: Vec::new(), gone: Vec::new() };
        for call in &look.calls {
            match inspect::is_on_stack(call, &stack, stack_top, modules) {
                Some(true) if self.instruments.calls.has(call) => presence.on_stack.push(call.clone()),
                Some(false) => presence.gone.push(call.clone()),
                _ => {}
            }
        }
        let is_suspect = look.is_suspect_anyway || !presence.on_stack.is_empty();
        self.tell_presence(presence);
        if !is_suspect {
            return Ok(None);
        }

        if let Some(deadlock) = look.seeks_deadlock.then(|| self.deadlock()).flatten() {
            let own = goroutine.is_none().then(|| {
                inspect::thread_stack(*thread, modules, examiner.language(), symbols, look.captures)
            });
            let evidence = Evidence {
                activity: Activity::Parked,
                thread_name: Some(deadlock.parties[0].name.clone()),
                deadlock: Some(deadlock),
                ..own.unwrap_or(Evidence::of(Activity::Parked))
            };
            return Ok(Some(Gathered { evidence, ..Activity::Parked.into() }));
        }

        let activity = match goroutine {
            _ if is_parked => Activity::Parked,
            // The thread that ran it may go to sleep, while it runs on elsewhere.
            Some(g) if stack.sample.registers.is_some() || !Goroutine::is_in_call(process, g) => {
                Activity::Running
            }
            _ => inspect::observe(*thread)?,
        };
        let runs = matches!(activity, Activity::Running | Activity::Napping);
        let markers = runs.then(|| self.sample_markers(*thread, &stack, modules)).flatten();
        let evidence = Evidence { markers, ..Evidence::of(activity) };
        let (purpose, deadline) =
            (verdict::replica_purpose(&evidence, look.rule), Instant::now() + look.effort.replica_time);
        let mut examined = examiner.complete(*thread, goroutine, &stack, evidence, purpose, deadline);
        if look.may_time_out {
            // That line is part of a timeout's fingerprint.
            stack.name_innermost(&mut examined.evidence.stack, modules, symbols);
        }

        let judgement = verdict::judge(&examined.evidence, look.rule);
        let sight = FirstSight {
            stack: &stack,
            stack_top,
            reads_and_writes: reads_and_writes.filter(|_| goroutine.is_none()),
        };
        let holder = || {
            let named = inspect::name_addresses(&stack.instructions().collect::<Vec<_>>(), modules, symbols);
            let sampled = || stack.frames.iter().position(|frame| Some(frame.sp) == examined.lasting_sp);
            let is_sampled = judgement.former_place.is_some();
            if is_sampled { sampled() } else { inspect::depth_of(judgement.place.as_ref()?, &named) }
        };
        Ok(Some(Gathered {
            loop_frame: (look.is_for_order
                || judgement.verdict.repeats()
                || judgement.progress == Some(Progress::Stalled))
            .then(|| sight.loop_frame(&examined.evidence, examined.positions, holder))
            .flatten(),
            call_words: sight.call_words(&examined.cursors),
            slow_counts: examined.slow_counts,
            evidence: examined.evidence,
            replica_time: examined.replica_time,
            runs_statement: examiner.language().statement(*thread).is_some(),
        }))
    }

    fn deadlock(&self) -> Option<Deadlock> {
        let (pid, deadline) = (self.process.pid(), Instant::now() + Effort::FULL.replica_time);
        let found = inspect::deadlock::find(&[pid], &self.instruments.symbols, false, deadline).deadlocks;
        found.into_iter().find(|(id, _)| *id == (pid, self.look.worker)).map(|(_, deadlock)| deadlock)
    }

    fn tell_presence(&self, mut presence: Presence) {
        if self.process.live_thread().is_err() {
            presence.gone.clear();
        }
        let cpu = (!presence.gone.is_empty()).then(|| News::Cpu(self.process.cpu_sample(None)));
        let gone = presence.gone.clone();
        let news = cpu.into_iter().chain([News::Located(self.look.id, presence)]);
        self.instruments
            .driver
            .send(Message::Batch(news.map(|news| Message::news(self.look.process, news)).collect()));
        gone.iter().for_each(|call| self.instruments.calls.discard(call));
    }

    fn judge(&self, gathered: Gathered, thread: Thread, before: Baseline) -> Observation {
        let Gathered { evidence, loop_frame, call_words, slow_counts, runs_statement, .. } = gathered;
        let on_cpu = || thread.run_times().ok()?.on_cpu.checked_sub(before.times?.on_cpu);
        let elapsed = monotonic_now() - self.started;
        let report = ThreadReport {
            tid: thread.tid,
            name: evidence.thread_name.clone().or_else(|| thread.name().ok()).unwrap_or_default(),
            cpu_percent: on_cpu()
                .filter(|_| thread.tid == self.look.tid)
                .map(|time| inspect::percent(time, elapsed)),
            judgement: verdict::judge(&evidence, self.look.rule),
        };
        let verdict = report.judgement.verdict;
        let may_be_stuck = self.look.is_for_order
            || verdict.repeats()
            || verdict.is_stuck()
            || report.judgement.progress == Some(Progress::Stalled)
            || verdict.can_time_out() && !self.look.calls.is_empty();
        let circumstances =
            may_be_stuck.then(|| self.circumstances(thread, &report.judgement, loop_frame).ok()).flatten();

        let callers = circumstances.iter().flat_map(|around| &around.callers);
        for link in callers.flat_map(|chain| &chain.links[..chain.links.len() - 1]) {
            self.instruments.tracker.send(Request::Caller(link.pid, link.tid));
        }
        let chain = report.judgement.chain.as_ref().filter(|chain| chain.ends_at_busy_server());
        if let Some(callee) = chain.and_then(|chain| Process::open(chain.last().pid).ok()) {
            self.instruments
                .tracker
                .send(Request::Note(self.process.clone(), Note::WaitsOn(self.look.worker, callee)));
        }
        let page_size = procfs::page_size();
        let grown = before.faults_and_pages.zip(self.process.thread(self.look.tid).faults_and_pages().ok());
        let growth = grown.map_or_else(Growth::default, |(then, now)| Growth {
            resident: now.1.saturating_sub(then.1) * page_size,
            own_faults: now.0.saturating_sub(then.0),
            page_size,
        });
        let signs = verdict::signs(&evidence, verdict, self.look.earlier.as_deref(), growth);
        let transfers =
            matches!(self.look.worker, Worker::Thread(_)).then(|| thread.transfers().ok()).flatten();
        let bytes_read = transfers.map(|so_far| so_far.bytes_read);
        let is_stalled = report.judgement.progress == Some(Progress::Stalled) && !verdict.is_loop();
        let count = || inspect::count_exchanges(self.process.pid(), self.look.worker, LONGEST_GAP);
        let exchanges = is_stalled.then(count).flatten();
        Observation {
            report,
            evidence: Arc::new(evidence.abridged()),
            signs: Signs { runs_statement, ..signs },
            circumstances,
            call_words,
            bytes_read,
            exchanges,
            slow_counts,
        }
    }
}

fn highest_frame(calls: &[Call]) -> u64 {
    let address = |call: &Call| match call.frame {
        CallFrame::Function { slot: address, .. } | CallFrame::Scope { guard: address } => address,
        CallFrame::GoFunction { .. } | CallFrame::Request { .. } => 0,
    };
    calls.iter().map(address).max().unwrap_or(0)
}
