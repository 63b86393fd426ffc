//! Decides when `cancel` gives way to `--or-else`.

use std::time::Duration;

use super::context::Context;
use super::suspect::Suspect;
use crate::incident::OpenIncident;
use crate::model::Action;

/// A worker that hangs in one place this often in that time is probably broken itself.
const MOST_REPEATS: usize = 5;
const WINDOW: Duration = Duration::from_secs(60);

/// The calls of one process that were cancelled lately, by fingerprint and time.
#[derive(Debug, Default)]
pub struct Cancelled(Vec<(String, Duration)>);

impl Cancelled {
    pub fn add(&mut self, fingerprint: &str, now: Duration) {
        self.0.retain(|(_, then)| now < *then + WINDOW);
        self.0.push((fingerprint.into(), now));
    }

    /// For a suspect that a look has just found stuck.
    pub fn review(&self, suspect: &mut Suspect, context: &mut Context) {
        let (Some(incident), Some(last)) = (&mut suspect.incident, &suspect.last) else { return };
        let is_repeat = |(fingerprint, then): &&(String, Duration)| {
            *fingerprint == incident.record.fingerprint && context.now() < *then + WINDOW
        };
        if incident.is_being_cancelled() {
            let end = incident.state.grace_end().unwrap_or_default().max(incident.next_step_after());
            if last.began >= end {
                give_up(incident, "it was still stuck after the grace".into(), context);
            }
        } else if incident.planned_action(context.policy()) == Action::Cancel
            && self.0.iter().filter(is_repeat).count() >= MOST_REPEATS
        {
            let why =
                format!("this process was cancelled {MOST_REPEATS} times in a minute in the same place");
            give_up(incident, why, context);
        }
    }
}

pub fn give_up(incident: &mut OpenIncident, why: String, context: &mut Context) {
    incident.give_up_cancelling(why);
    context.shared.outbox.store(incident, None);
}
