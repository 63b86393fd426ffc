//! A loop, from its first verdict to its outcome.

use std::fmt;
use std::net::SocketAddr;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Chain, Identity, Number, Pid, Serving, Target, ThreadReport};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    /// Given by the store; 0 until then.
    pub id: u64,
    #[serde(with = "super::rfc3339")]
    pub opened: SystemTime,
    pub host: String,
    pub watch: String,
    /// Names the loop, the same on every host.
    pub fingerprint: String,
    pub kind: IncidentKind,
    pub pid: Pid,
    pub command: String,
    #[serde(flatten)]
    pub placement: Placement,
    /// Lets a restarted agent go on with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trail: Option<Trail>,
    #[serde(flatten)]
    pub thread: ThreadReport,
    /// The timed call that was stuck, if one was.
    #[serde(flatten)]
    pub call: Option<OverdueCall>,
    #[serde(flatten)]
    pub serving: Serving,
    /// What was done: `report` unless a signal was sent.
    pub action: String,
    /// The verdict held for long enough that the policy called for its action.
    pub due: bool,
    /// Why an action that was due was not taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
    /// Why `cancel` gave way to `--or-else`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_cancelled: Option<String>,
    /// Each try at cancelling counts as one, named `cancel`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<SentSignal>,
    /// The threads that a fatal signal takes along.
    pub other_threads: u32,
    /// The process is the first of a pid namespace, so its container ends with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ends_container: bool,
    #[serde(flatten)]
    pub connections: Connections,
    /// The threads that were waiting on this one, directly or not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<Chain>,
    pub outcome: Outcome,
    /// The loop is over, and its process lives on, as when a handler broke it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub process_survived: bool,
    /// From the opening to the outcome, or to the last news of a loop that goes on.
    pub duration_ms: f64,
    #[serde(flatten)]
    pub cpu: CpuRecord,
}

impl Incident {
    /// Takes out what `--capture` recorded.
    pub fn redact(&mut self) {
        self.thread.judgement.redact();
        self.serving.redact();
    }

    /// Whether loopmon's signal ended the whole process, with its other threads and its connections.
    pub fn has_ended_process(&self) -> bool {
        self.outcome == Outcome::Ended && !self.process_survived
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IncidentKind {
    Loop,
    /// A call that was still `busy` or `polling` at `--limit`.
    Timeout,
    Deadlock,
    /// A thread that got nowhere for `--stall-after`, without a loop verdict.
    Stall,
    /// A suspect that an operator ordered an action on, and that was none of the above.
    Order,
}

impl IncidentKind {
    /// Whether the metrics and alerts about loops count it. They have always counted timeouts.
    pub fn counts_as_loop(self) -> bool {
        matches!(self, Self::Loop | Self::Timeout)
    }

    /// Whether a verdict or a limit opened it, and not `progress` or an order.
    pub fn rests_on_verdict(self) -> bool {
        self.counts_as_loop() || self == Self::Deadlock
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ended,
    /// The stuck call was ended, and its process lives.
    Cancelled,
    EndedByOther,
    Recovered,
    StillLooping,
}

impl Outcome {
    pub const ALL: [Self; 5] =
        [Self::Ended, Self::Cancelled, Self::EndedByOther, Self::Recovered, Self::StillLooping];
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where a process runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// In its own pid namespace, where that is not loopmon's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inner_pid: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// The runtime's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// The UID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trail {
    pub process: Identity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goroutine: Option<u64>,
    /// The operator called for the action, and not the policy.
    pub is_ordered: bool,
    /// Its watch's target, by which the rate limit knows a watch that has been renamed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Target>,
}

/// The established TCP connections that ending the process cuts, as of the last look before any signal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Connections {
    #[serde(rename = "connections", default, skip_serializing_if = "Vec::is_empty")]
    pub listed: Vec<Connection>,
    #[serde(rename = "more_connections", default, skip_serializing_if = "is_zero")]
    pub unlisted: usize,
}

impl Connections {
    pub fn count(&self) -> usize {
        self.listed.len().saturating_add(self.unlisted)
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Connection {
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OverdueCall {
    pub function: String,
    pub elapsed_ms: f64,
    pub bound_ms: f64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    pub name: String,
    pub value: Number,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SentSignal {
    pub signal: String,
    /// Since the incident opened.
    pub at_ms: f64,
}

/// A process's CPU is in percent of one core, and the host's in percent of all its cores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CpuRecord {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_before_percent: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_after_percent: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_cpu_before_percent: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_cpu_after_percent: Option<f64>,
    /// From a little before the loop to a little after its outcome.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cpu_history: Vec<CpuPoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CpuPoint {
    /// The end of the interval, since the incident opened; negative before that.
    pub at_ms: f64,
    pub percent: f64,
    pub host_percent: f64,
}
