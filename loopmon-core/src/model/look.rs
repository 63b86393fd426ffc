//! A look: one examination of one suspect, from the request to what it found.

use std::sync::Arc;
use std::time::Duration;

use wildmatch::WildMatch;

use super::{
    Call, Chain, Connections, Evidence, Identity, LoopFrame, MemoryUse, Placement, ProcessId, Rule,
    SlowCounts, ThreadReport, Tid, Worker,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LookId(pub u64);

#[derive(Clone, Debug)]
pub struct Look {
    pub id: LookId,
    pub process: ProcessId,
    pub worker: Worker,
    /// The thread on which the worker was last seen.
    pub tid: Tid,
    /// Its overdue calls.
    pub calls: Vec<Call>,
    /// It is to be judged even if none of those is on its stack.
    pub is_suspect_anyway: bool,
    /// It begins with a search for a deadlock.
    pub seeks_deadlock: bool,
    /// Its policy has a limit.
    pub may_time_out: bool,
    pub rule: Rule,
    /// It records the locals.
    pub captures: bool,
    /// An operator's order may rest on it, so it gathers the circumstances and a frame whatever it finds.
    pub is_for_order: bool,
    pub effort: Effort,
    /// The evidence of the look before, if that found a loop.
    pub earlier: Option<Arc<Evidence>>,
    /// The never lists, for the look to follow their links.
    pub never: Vec<WildMatch>,
}

/// How much a look may cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effort {
    /// How long its replicas may run in all, and how long while none has found a loop.
    pub replica_time: Duration,
    pub search_time: Duration,
    /// After this much of the search, its replicas give way to the host's own work.
    pub yields_after: Option<Duration>,
}

impl Effort {
    pub const FULL: Self = Self {
        replica_time: Duration::from_secs(5),
        search_time: Duration::from_secs(5),
        yields_after: None,
    };

    /// A longer search would seldom find more.
    pub fn is_thorough(self) -> bool {
        self.search_time >= Duration::from_secs(2)
    }
}

/// Early news of a look: which overdue calls are really on the stack.
#[derive(Clone, Debug)]
pub struct Presence {
    pub tid: Tid,
    pub on_stack: Vec<Call>,
    pub gone: Vec<Call>,
}

/// What a look found.
#[derive(Clone, Debug)]
pub struct Observation {
    pub report: ThreadReport,
    /// Abridged for the store.
    pub evidence: Arc<Evidence>,
    pub signs: Signs,
    /// `None` unless the verdict could lead to an action.
    pub circumstances: Option<Circumstances>,
    /// The addresses of the words that say which calls the thread is in.
    pub call_words: Vec<u64>,
    /// What the thread has read since it started. The kernel counts nothing for a goroutine.
    pub bytes_read: Option<u64>,
    /// A number that changes whenever it receives on a socket or answers a new client. Only a stalled one has it.
    pub exchanges: Option<u64>,
    pub slow_counts: SlowCounts,
}

/// What the evidence says beside its verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Signs {
    /// The live thread has achieved something since the look before.
    pub has_advanced: bool,
    /// Its loop is empty, and other threads are at work.
    pub is_keepalive: bool,
    /// Its own loop takes ever more memory.
    pub takes_memory: bool,
    /// It is stopped or frozen, or could not be examined, so the look says nothing of its loop.
    pub is_inconclusive: bool,
    /// A replica saw a loop and could not confirm it, or had no room to finish.
    pub is_near_miss: bool,
    pub is_napping: bool,
    /// It is a database's backend, in the middle of a statement.
    pub runs_statement: bool,
    pub has_exited: bool,
}

/// What an incident records and the guards ask, beside the verdict. It is read at the end of the look.
#[derive(Clone, Debug)]
pub struct Circumstances {
    pub identity: Identity,
    /// The name that `ps` shows.
    pub name: String,
    /// Without the kernel's mark for a deleted file. `None` if it could not be read.
    pub executable: Option<String>,
    pub is_kernel_thread: bool,
    /// It is loopmon itself, or one of its helpers.
    pub is_loopmon: bool,
    /// Each glob of the never lists, and the same glob with its links followed.
    pub never_by_real_path: Vec<(WildMatch, WildMatch)>,
    /// The names of all the timed calls that are open on the thread, overdue or not.
    pub open_functions: Vec<Arc<str>>,
    pub placement: Placement,
    pub other_threads: u32,
    pub connections: Connections,
    pub callers: Vec<Chain>,
    pub memory: Option<MemoryUse>,
    /// For the last check before a signal. `None` if the look could not tell which frame holds the loop.
    pub loop_frame: Option<LoopFrame>,
}
