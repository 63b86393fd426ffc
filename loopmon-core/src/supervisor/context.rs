//! What following a suspect needs beside the suspect itself.

use std::sync::Arc;
use std::time::Duration;

use super::history::Places;
use super::outbox::{Outbox, Telling};
use super::{Effect, Now, Order, Settings};
use crate::authorize::ActionLog;
use crate::incident::{IncidentKey, OpenIncident};
use crate::model::{
    CpuHistory, Identity, OpenRequest, Origin, Outcome, Policy, ProcessId, Tally, WatchId, WatchSpec,
};

/// The same for every process.
#[derive(Debug)]
pub struct Shared {
    pub now: Now,
    pub host: String,
    pub settings: Settings,
    pub is_stopping: bool,
    /// When the never list last changed, or loopmon last woke from being held up.
    pub trusted_since: Duration,
    pub actions: ActionLog,
    pub places: Places,
    pub outbox: Outbox,
    pub last_key: u64,
}

#[derive(Debug)]
pub struct Watch {
    pub id: WatchId,
    pub spec: WatchSpec,
    pub origin: Origin,
    pub policy_since: Duration,
}

/// What is known of a suspect's process.
#[derive(Debug)]
pub struct Facts {
    pub id: ProcessId,
    pub identity: Identity,
    pub name: String,
    pub watch: Arc<Watch>,
    pub joined: Duration,
    pub cpu: CpuHistory,
    /// They are kept current only while it has a suspect.
    pub requests: Vec<OpenRequest>,
}

pub struct Context<'a> {
    pub shared: &'a mut Shared,
    pub process: &'a Facts,
}

impl Shared {
    pub fn next_key(&mut self) -> IncidentKey {
        self.last_key += 1;
        IncidentKey(self.last_key)
    }

    /// A loop that merely outlasts loopmon is no news for a hook.
    pub fn tell(&mut self, incident: &OpenIncident, label: &str) {
        let record = incident.record.clone();
        let is_left_behind = self.is_stopping && record.outcome == Outcome::StillLooping;
        let runs_hook = record.due && !is_left_behind && !self.settings.hooks.after.is_empty();
        self.outbox.tell(incident.key, record, Telling { label: label.into(), runs_hook });
    }

    /// Tells the operator, who may be waiting, why nothing was done or else how the incident stands.
    pub fn answer(&mut self, incident: &mut OpenIncident, refusal: Option<&str>) {
        match refusal {
            Some(why) => self.refuse(&mut incident.order, why),
            None => {
                if let Some((order, _)) = incident.order.take() {
                    self.outbox.push(Effect::Answer(order.id, Ok(Box::new(incident.record.clone()))));
                }
            }
        }
    }

    pub fn refuse(&mut self, waiting: &mut Option<(Order, Duration)>, why: &str) {
        if let Some((Order { id, subject, .. }, _)) = waiting.take() {
            self.outbox.push(Effect::Answer(id, Err(format!("nothing was done about {subject}: {why}"))));
        }
    }
}

impl Watch {
    pub fn label(&self) -> &str {
        self.origin.label(&self.spec.name)
    }
}

impl<'a> Context<'a> {
    pub fn now(&self) -> Duration {
        self.shared.now.monotonic
    }

    pub fn policy(&self) -> &'a Policy {
        &self.process.watch.spec.policy
    }

    /// What a look saw before this may be long past, or was judged under other rules.
    pub fn trusted_since(&self) -> Duration {
        self.shared.trusted_since.max(self.process.watch.policy_since)
    }

    pub fn count(&mut self, tally: Tally, times: u64) {
        self.shared.outbox.count(self.process.watch.label(), tally, times);
    }
}
