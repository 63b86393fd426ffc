//! Times a process's hot functions in windows, so that the probes stay within the policy's overhead.

use std::time::Duration;

use super::member::Member;
use super::{Core, Watch};
use crate::timing::Change;

/// A window lasts for this long at least, and for as long again as detaching takes.
const REVIEW_INTERVAL: Duration = Duration::from_millis(20);

impl Member {
    pub(super) fn keep_within_overhead(&mut self, now: Duration, core: &mut Core, watch: &mut Watch) {
        if now < self.next_review || self.allowance.is_idle() {
            return;
        }
        self.next_review = now + REVIEW_INTERVAL;
        match self.allowance.review(now, watch.spec.policy.overhead, core.call_cost) {
            Some(Change::Rest(functions)) => {
                functions.iter().for_each(|&function| core.timings.note_rest(function, now));
                // Their returns will go unseen. A stuck one stays a suspect by its CPU.
                for suspect in self.suspects.values_mut() {
                    suspect.calls.retain(|_, overdue| !functions.contains(&overdue.call.function()));
                    suspect.stuck_call.take_if(|call| functions.contains(&call.function()));
                }
                self.coverage.rest(&functions, &self.process, core, watch);
            }
            Some(Change::WakeAll) => {
                self.coverage.wake_all(&self.process, core, watch);
                core.review_by = Some(now + REVIEW_INTERVAL);
            }
            None => {}
        }
    }
}
