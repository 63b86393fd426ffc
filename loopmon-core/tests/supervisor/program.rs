//! A simulated process: what its threads really do, and what a sample or a look makes of that.

use std::sync::Arc;
use std::time::Duration;

use loopmon_common::CallKey;
use loopmon_core::model::*;
use loopmon_core::schedule::CallMark;
use loopmon_core::verdict::live::series::summarise;
use loopmon_core::{CpuBound, News, Sample, Tracked, WorkerSample};

/// How long the tracker takes to call a thread CPU-bound.
const NOTICED_AFTER: Duration = Duration::from_millis(850);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doing {
    Nothing,
    Work,
    /// In the function of that name.
    Loop(Verdict, &'static str),
    /// It seems to repeat, and takes a message now and then.
    Consuming,
    /// `while (1);` beside threads that work.
    KeepingAlive,
    /// A runaway that allocates 100 MB a second.
    Leaking,
    /// It gets nowhere in the function of that name, has no loop verdict, and logs on each pass.
    Stalled(&'static str),
    /// It seems stalled at each look, but the number of its batch goes up.
    Batches,
    /// It seems stalled at each look, but reads input between them.
    Reading,
    /// The same, on sockets.
    Serving,
    /// The same, but an outer loop counts a pass every other second.
    Counting,
    Deadlocked,
}

pub const RUNAWAY: Doing = Doing::Loop(Verdict::Runaway, "spin");
pub const STALLED: Doing = Doing::Stalled("parse");
pub const INFINITE: Doing = Doing::Loop(Verdict::Infinite, "spin");

#[derive(Clone, Debug)]
pub struct Thread {
    pub tid: Tid,
    pub doing: Doing,
    pub since: Duration,
    /// Tells this call from every other. It stands in for the return addresses on its stack.
    pub episode: u64,
    pub times: RunTimes,
    pub overdue: Option<Call>,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub identity: Identity,
    pub name: &'static str,
    pub threads: Vec<Thread>,
    pub is_alive: bool,
    pub is_stopped: bool,
    pub ignores_sigterm: bool,
    pub can_be_cancelled: bool,
    pub catches_everything: bool,
    /// Another request was read a millisecond before each call began, and is still open.
    pub has_earlier_request: bool,
    /// Each call is a request, and this is its route's bound, if that is well known.
    pub route: Option<Option<Duration>>,
    /// Its handler has written something since the last look.
    pub has_logged: bool,
    pub has_timed_calls: bool,
    pub has_names: bool,
    /// It waits for another service, which is at work.
    pub is_caller: bool,
    pub has_readable_stack: bool,
    /// No look can examine it.
    pub is_unreadable: bool,
    /// A look that searches for less finds no loop.
    pub search_needed: Duration,
    /// Its first thread's work is a goroutine's, and each new call is a new goroutine with the same record.
    pub is_go: bool,
    /// Of a core, for each thread that wants one.
    pub share: f64,
    pub memory: MemoryUse,
    pub id: Option<ProcessId>,
    pub tracked: Vec<Tracked>,
}

impl Program {
    pub fn new(pid: i32, now: Duration) -> Self {
        let thread = |index: i32| Thread {
            tid: Tid(pid + 1000 * index),
            doing: Doing::Nothing,
            since: now,
            episode: 0,
            times: RunTimes::default(),
            overdue: None,
        };
        Self {
            identity: Identity { pid: Pid(pid), started: now.as_nanos() as u64, realm: String::new() },
            name: "api",
            threads: (0..2).map(thread).collect(),
            is_alive: true,
            is_stopped: false,
            ignores_sigterm: false,
            can_be_cancelled: true,
            catches_everything: false,
            has_earlier_request: false,
            route: None,
            has_logged: false,
            has_timed_calls: false,
            has_names: true,
            is_caller: false,
            has_readable_stack: true,
            is_unreadable: false,
            search_needed: Duration::ZERO,
            is_go: false,
            share: 1.0,
            memory: MemoryUse { resident: 0, room: 8_000_000_000 },
            id: None,
            tracked: Vec::new(),
        }
    }

    pub fn thread(&self, tid: Tid) -> &Thread {
        self.threads.iter().find(|thread| thread.tid == tid).unwrap()
    }

    pub fn run_for(&mut self, time: Duration) {
        for thread in self
            .threads
            .iter_mut()
            .filter(|thread| !matches!(thread.doing, Doing::Nothing | Doing::Deadlocked) && !self.is_stopped)
        {
            thread.times.on_cpu += time.mul_f64(self.share);
            thread.times.starved += time.mul_f64(1.0 - self.share);
            let taken = if thread.doing == Doing::Leaking { 100_000 * time.as_millis() as u64 } else { 0 };
            self.memory = MemoryUse {
                resident: self.memory.resident + taken,
                room: self.memory.room.saturating_sub(taken),
            };
        }
    }

    pub fn cpu(&self, at: Duration) -> CpuSample {
        let ticks = at.as_millis() as u64;
        let process = self.threads.iter().map(|thread| thread.times.on_cpu).sum();
        CpuSample { at, process, host: HostCpu { busy: ticks, idle: ticks } }
    }

    pub fn sample(&self, at: Duration) -> Option<Box<Sample>> {
        let is_bound = |thread: &&Thread| {
            !matches!(thread.doing, Doing::Nothing | Doing::Deadlocked) && !self.is_stopped
        };
        let bound = self
            .threads
            .iter()
            .filter(is_bound)
            .filter(|thread| thread.times.on_cpu + thread.times.starved >= NOTICED_AFTER);
        let bound: Vec<_> = bound.map(|thread| (thread.tid, thread.since)).collect();
        let worker = |tracked: &Tracked| {
            let (tid, mark) = match tracked.worker {
                Worker::Thread(tid) => (tid, CallMark::ReadsAndWrites),
                Worker::Goroutine(_) => (self.threads[0].tid, CallMark::GoroutineId),
            };
            let marks = tracked.call_words.iter().map(|_| (mark, self.thread(tid).episode));
            WorkerSample { worker: tracked.worker, times: self.thread(tid).times, marks: marks.collect() }
        };
        (!bound.is_empty() || !self.tracked.is_empty()).then(|| {
            let bound =
                if self.is_go { CpuBound::Goroutines(!bound.is_empty()) } else { CpuBound::Threads(bound) };
            let (workers, cpu_bound) = (self.tracked.iter().map(worker).collect(), Some(bound));
            Box::new(Sample { at, workers, cpu_bound, memory: Some(self.memory), ..Sample::default() })
        })
    }

    pub fn busy_goroutine(&self) -> Option<News> {
        let Thread { tid, since, doing, times, .. } = self.threads[0];
        let is_noticed = self.is_go && doing != Doing::Nothing && times.on_cpu >= NOTICED_AFTER;
        is_noticed.then_some(News::BusyGoroutine { g: 0xc000, tid, since })
    }

    pub fn deadlocked(&self) -> Option<News> {
        let Thread { tid, .. } = *self.threads.iter().find(|thread| thread.doing == Doing::Deadlocked)?;
        Some(News::Deadlocked { worker: Worker::Thread(tid), tid })
    }

    pub fn requests(&self) -> News {
        let open = |thread: &Thread| {
            Some(OpenRequest {
                request: Request { route: format!("/of/{}", thread.tid), ..Request::default() },
                started: thread.since,
                reader: Some(Worker::Thread(thread.tid)),
                may_be_handed_over: false,
                usual: self.route?,
                usual_cpu: None,
            })
        };
        let own = self.threads.iter().filter(|thread| thread.doing != Doing::Nothing).filter_map(open);
        let earlier =
            |own: OpenRequest| OpenRequest { started: own.started - Duration::from_millis(1), ..own };
        News::Requests(own.clone().filter(|_| self.has_earlier_request).map(earlier).chain(own).collect())
    }

    pub fn call_of(&self, thread: &Thread) -> Call {
        Call {
            key: CallKey {
                pid: self.identity.pid.0 as u32,
                function: 0,
                goroutine: 0,
                frame: thread.tid.0 as u64,
            },
            name: "handle".into(),
            started: thread.since,
            tid: thread.tid,
            frame: CallFrame::Scope { guard: thread.episode },
            code: Arc::new([]),
            arguments: Vec::new(),
        }
    }

    /// `verdict` stands in for the true one, as when a look fails or is in doubt.
    pub fn observe(&self, look: &Look, verdict: Option<Verdict>) -> Observation {
        let thread = self.thread(look.tid);
        let (true_verdict, function) = match thread.doing {
            _ if self.is_unreadable => (Verdict::Unknown, "compute"),
            _ if self.is_stopped => (Verdict::Blocked, "wait"),
            Doing::Nothing => (Verdict::Blocked, "wait"),
            Doing::Deadlocked => (Verdict::Deadlocked, "lock"),
            Doing::Work => (Verdict::Busy, "compute"),
            Doing::Loop(..) if look.effort.search_time < self.search_needed => (Verdict::Busy, "compute"),
            Doing::Loop(verdict, function) => (verdict, function),
            Doing::Consuming => (Verdict::Repeating, "consume"),
            Doing::KeepingAlive => (Verdict::Infinite, "main"),
            Doing::Leaking => (Verdict::Runaway, "leak"),
            Doing::Stalled(function) => (Verdict::Busy, function),
            Doing::Batches | Doing::Reading | Doing::Serving | Doing::Counting => (Verdict::Busy, "serve"),
        };
        let progress = match verdict.unwrap_or(true_verdict) {
            Verdict::Blocked | Verdict::Unknown | Verdict::Deadlocked => None,
            Verdict::Busy if verdict.is_some() => Some(Progress::Unknown),
            Verdict::Busy if function == "compute" => Some(Progress::Advancing),
            _ => Some(Progress::Stalled),
        };
        let verdict = verdict.unwrap_or(true_verdict);
        let done = thread.times.on_cpu.as_micros() as u64;
        let function = Some(function.to_owned()).filter(|_| self.has_names);
        let place = Frame { function, module: Some(self.name.into()), ..Frame::default() };
        // Where a sample lands in a stalled call differs from look to look.
        let place = match thread.doing {
            Doing::Stalled(_) => Frame { file: Some("api.py".into()), line: Some(look.id.0 as u32), ..place },
            _ => place,
        };
        let batch = Number::Integer(if thread.doing == Doing::Batches { done.into() } else { 0 });
        let live = progress.map(|_| LiveEvidence {
            holder: Some(HoldingCall { place: place.clone(), ..HoldingCall::default() }),
            series: summarise("batch".into(), Measure::Value, 0, &[(0.0, batch), (1.0, batch)])
                .into_iter()
                .collect(),
            ..LiveEvidence::default()
        });
        let deadlock = (verdict == Verdict::Deadlocked).then(|| Deadlock {
            parties: Vec::new(),
            chain: Chain { summary: String::new(), links: Vec::new(), end: ChainEnd::Cycle },
            is_cause: true,
            stamps: [((self.identity.pid, look.worker), Stamp::Asleep { turns: thread.episode })].into(),
        });
        let has_frame = look.is_for_order || progress == Some(Progress::Stalled);
        let judgement = Judgement {
            progress,
            place: Some(place.clone()),
            stack: vec![place],
            chain: self.is_caller.then(|| Chain {
                summary: "api waits on orders".into(),
                links: Vec::new(),
                end: ChainEnd::Running,
            }),
            ..Judgement::new(verdict, "so it is")
        };
        let circumstances = Circumstances {
            identity: self.identity.clone(),
            name: self.name.into(),
            executable: Some(format!("/usr/bin/{}", self.name)),
            is_kernel_thread: false,
            is_loopmon: self.name == "loopmon",
            never_by_real_path: Vec::new(),
            open_functions: self.has_timed_calls.then(|| "handle".into()).into_iter().collect(),
            placement: Placement::default(),
            other_threads: 1,
            connections: Connections::default(),
            callers: Vec::new(),
            memory: Some(self.memory),
            loop_frame: (self.has_readable_stack && has_frame)
                .then(|| LoopFrame { frame_end: thread.episode, ..LoopFrame::default() }),
        };
        Observation {
            report: ThreadReport { tid: thread.tid, name: "worker".into(), cpu_percent: None, judgement },
            evidence: Arc::new(Evidence { live, deadlock, ..Evidence::of(Activity::Running) }),
            signs: Signs {
                has_advanced: (matches!(thread.doing, Doing::Consuming | Doing::Stalled(_))
                    || self.has_logged)
                    && look.earlier.is_some(),
                is_keepalive: thread.doing == Doing::KeepingAlive,
                takes_memory: thread.doing == Doing::Leaking,
                is_inconclusive: self.is_stopped || verdict == Verdict::Unknown,
                ..Signs::default()
            },
            circumstances: Some(circumstances),
            call_words: Vec::new(),
            bytes_read: Some(if thread.doing == Doing::Reading { done } else { 0 }),
            exchanges: Some(if thread.doing == Doing::Serving { done } else { 0 }),
            slow_counts: [(0, if thread.doing == Doing::Counting { done as i64 / 2_000_000 } else { 0 })]
                .into_iter()
                .collect(),
        }
    }
}
