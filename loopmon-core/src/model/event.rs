//! What a watch tells its user.

use std::time::SystemTime;

use serde::Serialize;

use super::{FinishedCall, Incident, OverdueCall, Pid, ThreadReport, Tid, Worker, milliseconds};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Ready {
        watch: String,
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
    /// A timed call has finished. Only on request.
    Call {
        pid: Pid,
        worker: String,
        function: String,
        elapsed_ms: f64,
    },
    /// The agent has read its configuration again.
    Reloaded,
    /// Under `--action ask`: should this be ended?
    Question(Box<Incident>),
    Incident(Box<Incident>),
}

impl Event {
    pub fn of_call(call: &FinishedCall, function: &str) -> Self {
        let worker = match call.worker {
            Worker::Thread(tid) => tid.to_string(),
            Worker::Goroutine(g) => format!("{}/{g:#x}", call.pid),
        };
        let elapsed_ms = milliseconds(call.returned.saturating_sub(call.started));
        Self::Call { pid: call.pid, worker, function: function.into(), elapsed_ms }
    }
}

/// Where the agent's news goes. It may block, since it has a thread of its own.
pub trait Observer: Send {
    fn event(&mut self, time: SystemTime, event: &Event);

    /// Something went wrong, and the watch goes on. The text may quote a watched process.
    fn warning(&mut self, message: &str);
}
