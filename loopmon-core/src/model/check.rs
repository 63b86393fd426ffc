//! What `check` gathers about a process, and what it concludes.

use serde::{Deserialize, Serialize};

use super::{Evidence, Goroutines, Party, Pid, Progress, ThreadReport, Tid, Verdict};

/// What `check --save` writes. The report follows from this alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessEvidence {
    pub schema: u32,
    pub pid: Pid,
    pub command: String,
    /// The longest pause. An incident does not record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_us: Option<u64>,
    pub threads: Vec<ThreadEvidence>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cpu_bound_descendants: Vec<CpuBound>,
    /// The causes of the deadlocks among its descendants.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deadlocked_descendants: Vec<Party>,
    #[serde(flatten)]
    pub goroutines: Goroutines,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreadEvidence {
    pub tid: Tid,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_percent: Option<f64>,
    /// It was running, and time ran out before a look at it had ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unexamined: bool,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CpuBound {
    pub pid: Pid,
    pub command: String,
    pub cpu_percent: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ProcessReport {
    pub schema: u32,
    pub pid: Pid,
    pub command: String,
    /// The gravest of the threads'.
    pub verdict: Verdict,
    /// The worst of the threads'.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_us: Option<u64>,
    /// Gravest first, then those that were examined, then the busiest.
    pub threads: Vec<ThreadReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cpu_bound_descendants: Vec<CpuBound>,
    /// The causes of the deadlocks among its descendants.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deadlocked_descendants: Vec<Party>,
    #[serde(flatten)]
    pub goroutines: Goroutines,
}
