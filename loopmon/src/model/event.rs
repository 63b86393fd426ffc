//! What a watch tells its user.

use serde::Serialize;

use super::{Incident, OverdueCall, Pid, ThreadReport, Tid};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Ready {
        pids: Vec<Pid>,
        functions: Vec<String>,
    },
    Overdue {
        pid: Pid,
        tid: Tid,
        #[serde(flatten)]
        call: OverdueCall,
    },
    Verdict {
        pid: Pid,
        #[serde(flatten)]
        thread: Box<ThreadReport>,
    },
    Cleared {
        pid: Pid,
        tid: Tid,
        elapsed_ms: f64,
    },
    Incident(Box<Incident>),
}

/// Where the agent's news goes.
pub trait Observer {
    fn event(&mut self, event: &Event);

    /// Something went wrong, and the watch goes on. The text may quote a watched process.
    fn warning(&mut self, message: &str);
}
