//! All that goes into the supervisor, and all that comes out.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use wildmatch::WildMatch;

use crate::authorize::{PastAction, Permit};
use crate::model::{
    Action, Call, CallStatistics, CpuSample, Event, Evidence, Frame, FunctionId, FunctionKey, Hooks,
    Identity, Incident, Look, LookId, MemoryUse, Observation, OpenRequest, Origin, Pid, Presence, ProcessId,
    RunTimes, Tid, WatchId, WatchSpec, Worker,
};
use crate::schedule::{Budget, CallMark};

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// It never goes back. Every `Duration` that stands for a moment is on this clock.
    pub monotonic: Duration,
    /// Only for the records.
    pub wall: SystemTime,
}

/// What holds for every watch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// Beside each policy's own list.
    pub never: Vec<WildMatch>,
    pub hooks: Hooks,
    pub budget: Budget,
    /// The processes are those of one job, which is meant to end. So none is a poller by design, and looks are brief.
    pub guards_job: bool,
}

#[derive(Debug)]
pub enum Input {
    Configure(Settings),
    /// A watch has started, or changed.
    Watch {
        id: WatchId,
        spec: Box<WatchSpec>,
        origin: Origin,
    },
    WatchEnded(WatchId),
    /// An earlier agent left this incident open.
    Resume {
        incident: Box<Incident>,
        is_alive: bool,
    },
    /// What was stored of how long a watch's functions have held a thread.
    Places(Vec<(FunctionKey, CallStatistics)>),
    /// What earlier agents did, for the rate limits.
    PastActions(Vec<PastAction>),
    /// A process that has joined a watch. One that changes watches is released, and joins under a new id.
    Joined {
        process: ProcessId,
        watch: WatchId,
        identity: Identity,
        name: String,
    },
    Process(ProcessId, News),
    /// The answer to [`Effect::Store`].
    Stored {
        id: u64,
    },
    /// The answer to [`Effect::RunHook`].
    HookEnded {
        hook: HookId,
        failure: Option<String>,
    },
    Order(Order),
    /// From now on, no look starts and no signal is sent.
    Stop,
}

/// What is learned of one process.
#[derive(Debug)]
pub enum News {
    /// It comes about three times a second, and just before any news that can open or close an incident.
    Cpu(CpuSample),
    /// It comes as often, while the process has a suspect or a CPU-bound thread.
    Sample(Box<Sample>),
    /// This many more timed calls have finished.
    Calls(u64),
    /// A request that this suspect read has been answered.
    Answered(Worker),
    /// A request that may have been among the [`News::Requests`] has been answered, whoever read it.
    AnsweredListed {
        started: Duration,
    },
    AnomalyScore(AnomalyScore),
    Overdue {
        call: Call,
        bound: Duration,
        /// Its `auto` bound, if that is well known.
        usual: Option<Duration>,
    },
    /// The oldest of those that are open now. It comes with each sample, and with each new suspect.
    Requests(Vec<OpenRequest>),
    /// A call that was overdue is open no more.
    Returned {
        call: Call,
        at: Duration,
    },
    /// These functions have lost their probes for a while, so their returns will go unseen.
    Untimed(Vec<FunctionId>),
    /// These threads keep waking, in a process whose counters are unusual for it.
    Anomalous(Vec<Tid>),
    /// The busiest goroutine of a process that has been CPU-bound since then.
    BusyGoroutine {
        g: u64,
        tid: Tid,
        since: Duration,
    },
    /// A search has found that this worker is a cause of a deadlock.
    Deadlocked {
        worker: Worker,
        tid: Tid,
    },
    Located(LookId, Presence),
    /// The answer to [`Effect::Look`]. `found` is `None` when there was nothing to judge.
    Looked {
        look: LookId,
        found: Option<Box<Observation>>,
        cost: Duration,
    },
    /// The answer to [`Effect::Signal`].
    Checked(Checked),
    Executed,
    Exited {
        is_success: bool,
    },
    /// It is no longer watched, and may live on.
    Released,
}

/// What is read of a process without pausing it.
#[derive(Debug, Default)]
pub struct Sample {
    pub at: Duration,
    /// One for each of the workers that [`Effect::Track`] named.
    pub workers: Vec<WorkerSample>,
    /// `None` while the window in which that is measured goes on.
    pub cpu_bound: Option<CpuBound>,
    pub memory: Option<MemoryUse>,
    pub name: Option<String>,
    pub is_exiting: bool,
}

#[derive(Debug)]
pub struct WorkerSample {
    pub worker: Worker,
    pub times: RunTimes,
    pub marks: Vec<(CallMark, u64)>,
}

#[derive(Debug)]
pub enum CpuBound {
    /// Each with the time since which it has been.
    Threads(Vec<(Tid, Duration)>),
    /// Whether a Go program is as a whole, since no thread of it stays with one piece of work.
    Goroutines(bool),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct AnomalyScore {
    pub score: f64,
    /// It has been high for two readings or more.
    pub is_sustained: bool,
}

/// How the last check before a signal came out.
#[derive(Debug)]
pub enum Checked {
    Sent,
    /// The thread was not in the call or the loop where the look found it.
    Left,
    /// It could not be told in time, for this reason.
    Unsure(String),
    Revoked,
    Gone,
    /// The kernel refused the signal.
    Failed(String),
    /// This call cannot be cancelled, for this reason.
    CannotCancel(String),
}

/// An operator's order to act. It stands in for the patience, and for nothing else: a fresh look must still find
/// the loop, the stall or the call, and the guards still apply.
#[derive(Debug)]
pub struct Order {
    pub id: OrderId,
    pub subject: Subject,
    pub action: Action,
    /// The loop that the operator was asked about.
    pub shown: Option<Frame>,
}

/// What an order is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Incident(u64),
    /// The gravest suspect of this process, which need not have an incident.
    Process(Pid),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Incident(id) => write!(f, "incident {id}"),
            Self::Process(pid) => write!(f, "pid {pid}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OrderId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HookId(pub u64);

#[derive(Debug)]
pub enum Effect {
    Look(Box<Look>),
    /// Make the last check, and send the signal if it passes.
    Signal(Box<Permit>),
    /// The permit for this process must not be used, if it has not been yet.
    Revoke(ProcessId),
    /// Only one is under way at a time. An incident whose id is 0 is new.
    Store {
        incident: Box<Incident>,
        evidence: Option<Arc<Evidence>>,
    },
    RunHook(Box<HookRun>),
    Event(Event),
    Warning(String),
    /// The incident once its signal has been sent, or why nothing was done.
    Answer(OrderId, Result<Box<Incident>, String>),
    /// Sample these workers from now on, in place of those that were named before.
    Track(ProcessId, Vec<Tracked>),
    /// Learn no bound from the calls that are open on this worker.
    DoNotLearn(ProcessId, Worker),
    /// Add this length to the stored statistics of a place.
    Learn(FunctionKey, Duration),
    /// Send [`News::Cpu`], even if the process has exited.
    Measure(ProcessId),
    /// No effect will name this process again.
    Forget(ProcessId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracked {
    pub worker: Worker,
    /// For [`CallMark::Word`]. `None` if no marks are wanted at all.
    pub call_words: Option<Vec<u64>>,
    pub needs_memory: bool,
    /// Requests may be queueing behind it.
    pub is_stuck: bool,
}

#[derive(Debug)]
pub struct HookRun {
    pub id: HookId,
    pub moment: Moment,
    pub command: Vec<String>,
    pub deadline: Duration,
    pub incident: Incident,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// This action is due.
    Before(Action),
    After,
}

impl Moment {
    pub fn name(self) -> &'static str {
        if self == Self::After { "after" } else { "before" }
    }
}
