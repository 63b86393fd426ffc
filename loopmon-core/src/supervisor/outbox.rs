//! The effects that wait to be taken, and the way of an incident's news: to the store, and then to the user
//! and the `after` hook.

use std::collections::VecDeque;
use std::sync::Arc;

use super::hooks::{Hook, HookQueue};
use super::{Effect, Moment};
use crate::incident::{IncidentKey, OpenIncident};
use crate::model::{Event, Evidence, Incident, Tally, Totals};

/// While the store is this far behind, records wait without their evidence.
const MOST_WRITES_WITH_EVIDENCE: usize = 64;

#[derive(Debug, Default)]
pub struct Outbox {
    pub effects: VecDeque<Effect>,
    pub hooks: HookQueue,
    pub totals: Totals,
    /// The first is under way.
    writes: VecDeque<Write>,
}

#[derive(Debug)]
struct Write {
    key: IncidentKey,
    incident: Incident,
    evidence: Option<Arc<Evidence>>,
    telling: Option<Telling>,
}

/// The user is to be told once the write is done.
#[derive(Debug)]
pub struct Telling {
    /// Its watch's, in the totals.
    pub label: String,
    pub runs_hook: bool,
}

impl Outbox {
    pub fn push(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    pub fn event(&mut self, event: Event) {
        self.push(Effect::Event(event));
    }

    pub fn count(&mut self, label: &str, tally: Tally, times: u64) {
        if times > 0 {
            *self.totals.entry(label.into()).or_default().entry(tally).or_default() += times;
        }
    }

    pub fn store(&mut self, incident: &OpenIncident, evidence: Option<Arc<Evidence>>) {
        self.write(Write { key: incident.key, incident: incident.record.clone(), evidence, telling: None });
    }

    pub fn tell(&mut self, key: IncidentKey, incident: Incident, telling: Telling) {
        self.write(Write { key, incident, evidence: None, telling: Some(telling) });
    }

    fn write(&mut self, mut write: Write) {
        write.evidence.take_if(|_| self.writes.len() > MOST_WRITES_WITH_EVIDENCE);
        match self.writes.iter_mut().skip(1).rfind(|waiting| waiting.key == write.key) {
            Some(waiting) if waiting.telling.is_none() => {
                *waiting = Write { evidence: write.evidence.or(waiting.evidence.take()), ..write };
            }
            _ => {
                self.writes.push_back(write);
                if self.writes.len() == 1 {
                    self.start_write();
                }
            }
        }
    }

    fn start_write(&mut self) {
        if let Some(write) = self.writes.front_mut() {
            let (incident, evidence) = (Box::new(write.incident.clone()), write.evidence.take());
            self.push(Effect::Store { incident, evidence });
        }
    }

    /// Returns the incident's key if this write gave it its id.
    pub fn stored(&mut self, id: u64) -> Option<IncidentKey> {
        let Write { key, mut incident, telling, .. } = self.writes.pop_front()?;
        let is_new = std::mem::replace(&mut incident.id, id) == 0;
        self.writes.iter_mut().filter(|write| write.key == key).for_each(|write| write.incident.id = id);
        self.start_write();
        if let Some(Telling { label, runs_hook }) = telling {
            Tally::of_outcome(incident.kind, incident.outcome).inspect(|&tally| self.count(&label, tally, 1));
            self.event(Event::Incident(Box::new(incident.clone())));
            let hook = Hook { moment: Moment::After, key, incident: id, label };
            if runs_hook && let Err(hook) = self.hooks.add(hook, incident) {
                self.hook_failed(&hook, "was dropped: too many are waiting");
            }
        }
        is_new.then_some(key)
    }

    pub fn hook_failed(&mut self, hook: &Hook, how: &str) {
        self.count(&hook.label, Tally::HookFailure, 1);
        self.push(Effect::Warning(format!(
            "the {} hook of incident {} {how}",
            hook.moment.name(),
            hook.incident
        )));
    }

    pub fn is_writing(&self) -> bool {
        !self.writes.is_empty()
    }
}
