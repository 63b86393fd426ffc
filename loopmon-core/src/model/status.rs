//! What the agent is doing now, and what it has done since it started.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Frame, Incident, IncidentKind, Origin, Outcome, Pid, Policy, Progress, RouteStatus, Serving, Target, Tid,
    Verdict, WatchId,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub schema: u32,
    pub pid: Pid,
    pub version: String,
    pub uptime_seconds: u64,
    pub watches: Vec<WatchStatus>,
    /// The incidents that wait for `act`.
    pub questions: Vec<Incident>,
    /// Calls that went untimed because the probes' buffers were full.
    pub dropped_calls: u64,
    pub store_is_writable: bool,
    /// Why the last reload was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_config: Option<String>,
    /// What the host has kept looks from asking, each with its remedy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_by_host: Vec<String>,
    /// Entries in the probes' tables.
    pub open_calls: usize,
    pub enrolled_processes: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WatchStatus {
    pub id: WatchId,
    pub name: String,
    pub origin: Origin,
    pub target: Target,
    pub functions: Vec<String>,
    pub policy: Policy,
    pub pids: Vec<Pid>,
    /// Of one core, over all its processes.
    pub cpu_percent: f64,
    /// The highest of its processes'.
    pub anomaly_score: f64,
    /// Those whose score has been high for two readings or more.
    pub anomalous_pids: Vec<Pid>,
    pub suspects: Vec<SuspectStatus>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<RouteStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuspectStatus {
    pub pid: Pid,
    pub tid: Tid,
    pub command: String,
    /// The process's.
    pub cpu_percent: f64,
    pub anomaly_score: f64,
    /// For how long it has been a suspect.
    pub elapsed_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// How long ago the look that gave `verdict` and `loop` began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict_age_ms: Option<f64>,
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
    pub place: Option<Frame>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incident: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incident_kind: Option<IncidentKind>,
    #[serde(flatten)]
    pub serving: Serving,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tally {
    Call,
    Look(Verdict),
    /// A thread that the anomaly score made a suspect.
    Anomaly,
    Incident,
    Outcome(Outcome),
    Deadlock,
    DeadlockOutcome(Outcome),
    Stall,
    StallOutcome(Outcome),
    Signal,
    Withheld,
    HookFailure,
}

impl Tally {
    /// What counts an incident of this kind when it opens.
    pub fn of_opening(kind: IncidentKind) -> Option<Self> {
        match kind {
            IncidentKind::Loop | IncidentKind::Timeout => Some(Self::Incident),
            IncidentKind::Deadlock => Some(Self::Deadlock),
            IncidentKind::Stall => Some(Self::Stall),
            IncidentKind::Order => None,
        }
    }

    pub fn of_outcome(kind: IncidentKind, outcome: Outcome) -> Option<Self> {
        match kind {
            IncidentKind::Loop | IncidentKind::Timeout => Some(Self::Outcome(outcome)),
            IncidentKind::Deadlock => Some(Self::DeadlockOutcome(outcome)),
            IncidentKind::Stall => Some(Self::StallOutcome(outcome)),
            IncidentKind::Order => None,
        }
    }
}

/// By the watch's label.
pub type Totals = BTreeMap<String, BTreeMap<Tally, u64>>;

impl Origin {
    /// Only the configuration's names are few, and chosen by the operator.
    pub fn label(self, name: &str) -> &str {
        if self == Self::Configuration { name } else { "attached" }
    }
}
