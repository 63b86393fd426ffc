//! Open incidents whose process is not watched just now. If it is watched again, they go on, and are not
//! opened a second time.

use std::collections::VecDeque;

use super::context::Shared;
use super::outbox::Telling;
use super::process::Process;
use crate::incident::{Ending, IncidentKey, OpenIncident, State};
use crate::model::{CpuSample, Identity, Incident, Outcome, Worker};

/// The store keeps the rest open, for the next agent to take up.
const MOST_KEPT: usize = 1024;

#[derive(Debug, Default)]
pub struct Dormant(VecDeque<Entry>);

#[derive(Debug)]
struct Entry {
    process: Identity,
    worker: Worker,
    incident: Kept,
}

#[derive(Debug)]
enum Kept {
    /// With its watch's label, while the user has yet to hear how it stands.
    Released(Box<OpenIncident>, Option<String>),
    /// From an earlier agent.
    Stored(Box<Incident>),
}

impl Dormant {
    /// Nothing is sent on the old evidence: a SIGKILL that was still to come needs two fresh looks.
    pub fn resume(&mut self, mut incident: Box<Incident>, is_alive: bool, label: &str, shared: &mut Shared) {
        // Without a trail, it is some foreground watch's.
        let Some(trail) = incident.trail.clone() else { return };
        if is_alive {
            let worker = trail.goroutine.map_or(Worker::Thread(incident.thread.tid), Worker::Goroutine);
            return self.0.push_back(Entry {
                process: trail.process,
                worker,
                incident: Kept::Stored(incident),
            });
        }
        incident.outcome = if incident.signals.is_empty() { Outcome::EndedByOther } else { Outcome::Ended };
        incident.cpu.cpu_after_percent = Some(0.0);
        let runs_hook = incident.due && !shared.settings.hooks.after.is_empty();
        let key = shared.next_key();
        shared.outbox.tell(key, *incident, Telling { label: label.into(), runs_hook });
    }

    pub fn keep(&mut self, process: Process, shared: &mut Shared) {
        let (facts, label) = (&process.facts, process.facts.watch.label());
        for mut incident in process.closing {
            incident.finish_news(&facts.cpu);
            shared.tell(&incident, label);
        }
        for (worker, mut suspect) in process.suspects {
            shared.refuse(&mut suspect.order, "it is no longer watched");
            let Some(mut incident) = suspect.incident else { continue };
            shared.answer(&mut incident, Some("it is over, or no longer watched"));
            if shared.outbox.hooks.cancel_before(incident.key) {
                incident.state = State::Open;
            }
            let label = incident.is_untold().then(|| label.to_owned());
            incident.call = None;
            incident.measure_news(&facts.cpu);
            let incident = Kept::Released(Box::new(incident), label);
            self.0.push_back(Entry { process: facts.identity.clone(), worker, incident });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn hand_over(&mut self, process: &mut Process, shared: &mut Shared) {
        while let Some(index) = self.0.iter().position(|entry| entry.process == process.facts.identity) {
            let Entry { worker, incident, .. } = self.0.remove(index).expect("it was just found");
            let (now, facts) = (shared.now, &process.facts);
            let incident = match incident {
                Kept::Released(incident, _) => *incident,
                Kept::Stored(record) => {
                    let cpu = CpuSample { at: now.monotonic, ..facts.cpu.latest() };
                    OpenIncident::resume(shared.next_key(), *record, &facts.watch.spec.policy, cpu, now.wall)
                }
            };
            let suspect = process.suspect(worker, incident.record.thread.tid, now.monotonic, now.monotonic);
            // Of two that were left open on one thread, the later goes on.
            if let Some(mut earlier) = suspect.incident.replace(incident) {
                earlier.close(Ending::LeftLoop, &process.facts.cpu);
                process.closing.push(earlier);
            }
        }
    }

    /// Of those that no watch took over at once, tells how each stands.
    pub fn tell_untold(&mut self, shared: &mut Shared) {
        for entry in &mut self.0 {
            if let Kept::Released(incident, label) = &mut entry.incident
                && let Some(label) = label.take()
            {
                incident.mark_told();
                shared.tell(incident, &label);
            }
        }
        self.0.drain(..self.0.len().saturating_sub(MOST_KEPT));
    }

    pub fn get_mut(&mut self, key: IncidentKey) -> Option<&mut OpenIncident> {
        self.0.iter_mut().find_map(|entry| match &mut entry.incident {
            Kept::Released(incident, _) if incident.key == key => Some(&mut **incident),
            _ => None,
        })
    }
}
