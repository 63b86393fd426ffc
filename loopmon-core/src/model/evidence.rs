//! What one look at one thread found. A verdict follows from this alone.

use serde::{Deserialize, Serialize};

use super::{Chain, Deadlock, Frame, HoldingCall, LiveEvidence, MarkerEvidence, ReplicaEvidence};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub activity: Activity,
    /// Innermost first.
    pub stack: Vec<Frame>,
    /// A runtime's calls were read, but not all of them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stack_partial: bool,
    /// What a database's process is running. It is recorded only on request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statement: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<LiveEvidence>,
    /// The program's own name for the thread, where the kernel has only part of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_name: Option<String>,
    /// How to get the program's own names for the frames.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub markers: Option<MarkerEvidence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica: Option<ReplicaEvidence>,
    /// Whom it waits on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chain: Option<Chain>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadlock: Option<Deadlock>,
    /// The lock, or the thing that it is owed, for which it has waited throughout, though not without hope.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_up_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Running,
    /// It runs, but sleeps for most of the time.
    Napping,
    /// It is a thread of the language's runtime, such as a collector's, and has work to do.
    Helping,
    /// It is such a thread, and mostly sleeps.
    Housekeeping,
    Waiting(Wait),
    /// A goroutine that no thread is running.
    Parked,
    Stopped,
    Exited,
    /// It could not be examined: why not, and the remedy.
    Unreadable(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// `None` outside a system call: in a page fault, or frozen.
    pub system_call: Option<String>,
    /// The file, socket or lock.
    pub object: Option<String>,
}

impl Evidence {
    pub fn of(activity: Activity) -> Self {
        Self {
            activity,
            stack: Vec::new(),
            is_stack_partial: false,
            statement: None,
            live: None,
            thread_name: None,
            hint: None,
            markers: None,
            replica: None,
            chain: None,
            deadlock: None,
            held_up_by: None,
        }
    }

    pub fn holder(&self) -> Option<&HoldingCall> {
        self.live.as_ref()?.holder.as_ref()
    }

    /// Small enough to store with an incident: enough hits for two rounds of the longest cycle.
    pub fn abridged(&self) -> Self {
        const KEPT_HITS: usize = 2048;
        let mut evidence = self.clone();
        for burst in evidence.markers.iter_mut().flat_map(|markers| &mut markers.bursts) {
            burst.hits.drain(..burst.hits.len().saturating_sub(KEPT_HITS));
        }
        evidence
    }
}
