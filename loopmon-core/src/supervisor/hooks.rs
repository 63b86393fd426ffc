//! The hooks that run, and those that wait their turn.

use std::collections::{BTreeMap, VecDeque};

use super::{HookId, HookRun, Moment};
use crate::incident::IncidentKey;
use crate::model::{Hooks, Incident};

/// So that a storm of incidents starts no storm of commands.
const MOST_AT_ONCE: usize = 16;
const MOST_WAITING: usize = 1024;

/// Whose hook it is.
#[derive(Clone, Debug)]
pub struct Hook {
    pub moment: Moment,
    pub key: IncidentKey,
    pub incident: u64,
    /// Its watch's, in the totals.
    pub label: String,
}

#[derive(Debug, Default)]
pub struct HookQueue {
    /// Those that hold up an action stand first.
    waiting: VecDeque<(Hook, Incident)>,
    running: BTreeMap<HookId, Hook>,
    last_id: u64,
}

impl HookQueue {
    /// Gives back an `after` hook for which there is no room. An incident has only one `before` hook.
    pub fn add(&mut self, hook: Hook, incident: Incident) -> Result<(), Hook> {
        let place = match hook.moment {
            Moment::Before(_) => self.waiting.partition_point(|(other, _)| other.moment != Moment::After),
            Moment::After if self.waiting.len() >= MOST_WAITING => return Err(hook),
            Moment::After => self.waiting.len(),
        };
        self.waiting.insert(place, (hook, incident));
        Ok(())
    }

    /// Returns whether the incident's `before` hook was still waiting.
    pub fn cancel_before(&mut self, key: IncidentKey) -> bool {
        let place = self.waiting.iter().position(|(hook, _)| hook.key == key && hook.moment != Moment::After);
        place.and_then(|place| self.waiting.remove(place)).is_some()
    }

    /// The command is empty if a reload has taken it away meanwhile.
    pub fn start_next(&mut self, hooks: &Hooks) -> Option<HookRun> {
        let (hook, incident) = self.waiting.pop_front_if(|_| self.running.len() < MOST_AT_ONCE)?;
        self.last_id += 1;
        let (id, moment) = (HookId(self.last_id), hook.moment);
        self.running.insert(id, hook);
        let command = if moment == Moment::After { &hooks.after } else { &hooks.before }.clone();
        Some(HookRun { id, moment, command, deadline: hooks.deadline, incident })
    }

    pub fn end(&mut self, id: HookId) -> Option<Hook> {
        self.running.remove(&id)
    }

    pub fn take_waiting(&mut self) -> Vec<Hook> {
        self.waiting.drain(..).map(|(hook, _)| hook).collect()
    }
}
