//! What other threads and tasks tell the driver.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use loopmon_core::{Input, News, Subject};
use tokio::sync::{mpsc, oneshot};

use super::tracker::Catalogue;
use crate::model::{
    Action, Event, Frame, Incident, LookId, Observation, ProcessId, RouteStatus, Status, Totals, WatchId,
};
use crate::process::Process;

pub enum Message {
    Input(Input),
    /// Messages that are to be taken in together, before any timer is seen to.
    Batch(Vec<Message>),
    /// What the effects on a process need. It comes before the process joins.
    Handle {
        id: ProcessId,
        process: Arc<Process>,
        catalogue: Arc<Catalogue>,
    },
    Looked {
        process: ProcessId,
        look: LookId,
        found: Option<Box<Observation>>,
        replica_time: Duration,
    },
    Event(Event),
    Warning(String),
    /// The agent has read its configuration again, and perhaps refused it.
    Reloaded {
        refusal: Option<String>,
    },
    Status(ProbeCounts, oneshot::Sender<(Status, Totals)>),
    Act {
        subject: Subject,
        action: Action,
        shown: Option<Frame>,
        reply: oneshot::Sender<Result<Incident>>,
    },
    Stop,
    /// It has released every process, and handed in what it learned.
    TrackerEnded(Result<()>),
}

pub struct ProbeCounts {
    pub routes: BTreeMap<WatchId, Vec<RouteStatus>>,
    pub dropped_calls: u64,
    pub open_calls: usize,
    pub enrolled_processes: usize,
}

#[derive(Clone)]
pub struct Sender(mpsc::UnboundedSender<Message>);

pub type Receiver = mpsc::UnboundedReceiver<Message>;

pub fn channel() -> (Sender, Receiver) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Sender(sender), receiver)
}

impl Message {
    pub fn news(process: ProcessId, news: News) -> Self {
        Self::Input(Input::Process(process, news))
    }
}

impl Sender {
    pub fn send(&self, message: Message) {
        // Nobody listens once the driver has ended.
        let _ = self.0.send(message);
    }
}
