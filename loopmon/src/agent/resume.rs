//! Takes up the incidents that an earlier agent left open.

use super::Agent;
use super::suspect::Suspect;
use crate::model::{Incident, Origin, Outcome, Worker};
use crate::process::{Listed, realm};
use crate::respond::Case;

impl Agent {
    /// Nothing is sent on the old evidence: a SIGKILL that was still to come needs two fresh looks.
    pub fn resume(&mut self, open: Vec<Incident>) {
        for mut incident in open {
            // Without a trail, it is some `watch`'s.
            let Some(trail) = incident.trail.clone() else { continue };
            let is_alive = trail.process.realm == realm()
                && Listed::of(incident.pid)
                    .filter(|now| now.started == trail.process.started)
                    .and_then(|now| now.open())
                    .is_some();
            if !is_alive {
                incident.outcome =
                    if incident.signals.is_empty() { Outcome::EndedByOther } else { Outcome::Ended };
                incident.cpu.cpu_after_percent = Some(0.0);
                let watch = self.watches.values().find(|watch| watch.spec.name == incident.watch);
                let label =
                    watch.map_or(Origin::Attached, |watch| watch.origin).label(&incident.watch).to_owned();
                self.core.tell(&mut incident, &label);
                continue;
            }
            self.with_member(incident.pid, |member, _, watch| {
                let (tid, now) = (incident.thread.tid, member.record_cpu(None));
                let mut suspect = Suspect::new(tid, now);
                suspect.case = Some(Case::resume(incident, watch.spec.policy.grace, &member.cpu));
                member
                    .suspects
                    .insert(trail.goroutine.map_or(Worker::Thread(tid), Worker::Goroutine), suspect);
            });
        }
    }
}
