//! What the rest of loopmon can ask of a running agent, from any thread or task.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};
use std::time::Duration;

use anyhow::{Context, Result};
use loopmon_core::authorize::PastAction;
use loopmon_core::schedule::Budget;
use loopmon_core::{Input, Settings, Subject};
use loopmon_symbols::Symbols;
use tokio::sync::oneshot;

use super::Prepared;
use super::message::{self, Message};
use super::tracker::{self, Request};
use crate::model::{Action, Frame, Incident, Pid, Status, Totals, WatchId, WatchSpec};
use crate::process::{Listed, Process, realm};

const STOPPING: &str = "the agent is stopping";

#[derive(Clone)]
pub struct Remote {
    pub(super) driver: message::Sender,
    pub(super) tracker: tracker::Sender,
    pub(super) symbols: Arc<Symbols>,
}

/// A task awaits it, and a plain thread calls [`Self::wait`].
#[must_use]
pub struct Answer<T>(oneshot::Receiver<T>);

impl<T> Answer<T> {
    pub fn wait(self) -> Result<T> {
        self.0.blocking_recv().ok().context(STOPPING)
    }
}

impl<T> Future for Answer<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut TaskContext) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context).map(|answer| answer.ok().context(STOPPING))
    }
}

impl Remote {
    pub fn stop(&self) {
        self.driver.send(Message::Stop);
    }

    pub fn warn(&self, warning: String) {
        self.driver.send(Message::Warning(warning));
    }

    /// For an agent that has no configuration.
    pub fn set_budget(&self, budget: Budget) {
        self.driver.send(Message::Input(Input::Configure(Settings { budget, ..Settings::default() })));
    }

    /// Makes an event of every timed call that finishes.
    pub fn tell_calls(&self) {
        self.tracker.send(Request::TellCalls);
    }

    /// It answers once the probes are in place.
    pub fn start_watch(&self, prepared: Prepared) -> Answer<WatchId> {
        self.ask(|reply| Request::StartWatch { prepared: Box::new(prepared), launched: None, reply })
    }

    /// The caller releases the command afterwards.
    pub fn watch_launch(&self, prepared: Prepared, launched: Pid) -> Answer<WatchId> {
        self.ask(|reply| Request::StartWatch {
            prepared: Box::new(prepared),
            launched: Some(launched),
            reply,
        })
    }

    pub fn attach(&self, prepared: Prepared) -> Answer<Result<WatchId>> {
        self.ask(|reply| Request::Attach(Box::new(prepared), reply))
    }

    pub fn detach(&self, id: WatchId) -> Answer<Result<WatchSpec>> {
        self.ask(|reply| Request::Detach(id, reply))
    }

    /// For a daemon, before anything else: the watches that were attached to an earlier one.
    pub fn restore(&self, attached: Vec<(WatchId, Prepared)>, last_id: WatchId) -> Answer<()> {
        self.ask(|reply| Request::Restore { attached, last_id, reply })
    }

    /// Puts these in place of the configuration's other watches. The supervisor hears of the settings and the
    /// policies together, so that it never acts on half of each.
    pub fn configure(&self, settings: Settings, watches: Vec<Prepared>, retention: Duration) -> Answer<()> {
        self.ask(|reply| Request::Configure { settings, watches, retention, reply })
    }

    pub fn note_reload(&self, refusal: Option<String>) {
        self.driver.send(Message::Reloaded { refusal });
    }

    /// Takes up what earlier agents left: their open incidents, and the actions that count toward a rate limit.
    pub fn resume(&self, open: Vec<Incident>, actions: Vec<PastAction>) {
        self.driver.send(Message::Input(Input::PastActions(actions)));
        for incident in open.into_iter().map(Box::new) {
            let is_alive = incident.trail.as_ref().is_some_and(|trail| {
                let listed = Listed::of(incident.pid).filter(|now| now.started == trail.process.started);
                trail.process.realm == realm() && listed.and_then(|now| now.open()).is_some()
            });
            self.driver.send(Message::Input(Input::Resume { incident, is_alive }));
        }
    }

    pub fn processes_of(&self, id: WatchId) -> Answer<Vec<Arc<Process>>> {
        self.ask(|reply| Request::ProcessesOf(id, reply))
    }

    /// It passes through both the tracker and the driver, so an answer shows that neither is stuck.
    pub fn status(&self) -> Answer<(Status, Totals)> {
        self.ask(Request::Status)
    }

    /// Gives the incident once its signal has been sent. `shown` is the loop that the operator was asked about.
    pub fn act(&self, incident: u64, action: Action, shown: Option<Frame>) -> Answer<Result<Incident>> {
        self.order(Subject::Incident(incident), action, shown)
    }

    /// The same for a suspect that need not have an incident yet.
    pub fn act_on_process(&self, pid: Pid, action: Action) -> Answer<Result<Incident>> {
        self.order(Subject::Process(pid), action, None)
    }

    fn order(&self, subject: Subject, action: Action, shown: Option<Frame>) -> Answer<Result<Incident>> {
        let (reply, answer) = oneshot::channel();
        self.driver.send(Message::Act { subject, action, shown, reply });
        Answer(answer)
    }

    fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> Answer<T> {
        let (reply, answer) = oneshot::channel();
        self.tracker.send(request(reply));
        Answer(answer)
    }
}
