//! The kill path. Every signal to a watched process starts here, straight after a look that found it
//! stuck, and goes through the guards.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::member::Member;
use super::{Core, Watch};
use crate::model::{Action, Policy, Worker};
use crate::process::{Process, is_gone, monotonic_now};
use crate::respond::{self, Subject};

impl Member {
    /// The policy calls for its action on this worker's incident.
    pub(super) fn act(&mut self, worker: Worker, core: &mut Core, watch: &mut Watch) {
        if self.is_being_ended(&watch.policy) || !self.is_still_in_call(worker, core) {
            return;
        }
        let policy = &watch.policy;
        let signal = match policy.action {
            Action::Report => None,
            Action::Terminate => Some(policy.first_signal),
            Action::Kill => Some(Signal::SIGKILL),
            Action::Stop => Some(Signal::SIGSTOP),
            Action::Signal(signal) => Some(signal),
        };
        let objection = self.objection(worker, policy, core).or_else(|| {
            signal.and_then(|_| watch.rate_limiter.admit(policy.rate_limit, monotonic_now()).err())
        });
        match signal.filter(|_| objection.is_none()) {
            Some(signal) => self.send(worker, signal, policy, core),
            None => self.withhold(worker, objection, core),
        }
    }

    /// Follows `terminate` with SIGKILL, but only if a look since the first signal found it still stuck:
    /// a handler that broke the loop has left a healthy process.
    pub(super) fn end_graces(&mut self, now: Duration, core: &mut Core, watch: &Watch) {
        let policy = &watch.policy;
        let expired = self.suspects.iter().filter_map(|(&worker, suspect)| {
            let case = suspect.case.as_ref()?;
            let grace_end = case.grace_end().filter(|&end| end <= now)?;
            let is_confirmed = suspect.confirmed_at.is_some_and(|at| at >= grace_end - policy.grace);
            Some((worker, policy.action == Action::Terminate && !case.was_killed(), is_confirmed))
        });
        for (worker, may_kill, is_confirmed) in expired.collect::<Vec<_>>() {
            if !may_kill || self.objection(worker, policy, core).is_some() {
                self.record_cpu(None);
                if let Some(case) = self.suspects.get_mut(&worker).and_then(|suspect| suspect.case.as_mut()) {
                    case.outlast_grace(&self.cpu);
                }
            } else if is_confirmed && self.is_still_in_call(worker, core) {
                self.send(worker, Signal::SIGKILL, policy, core);
            }
        }
    }

    /// One action on a whole process serves all its looping threads.
    pub(super) fn is_being_ended(&self, policy: &Policy) -> bool {
        let mut cases = self.suspects.values().flat_map(|suspect| &suspect.case);
        !matches!(policy.action, Action::Signal(_)) && cases.any(|case| case.was_signalled())
    }

    /// Asks the kernel, since the call's return may still be on its way through the ring.
    fn is_still_in_call(&self, worker: Worker, core: &Core) -> bool {
        let call = self.suspects.get(&worker).and_then(|suspect| suspect.stuck_call.as_ref());
        call.is_none_or(|call| core.probes.calls.is_open(call))
    }

    fn objection(&self, worker: Worker, policy: &Policy, core: &Core) -> Option<String> {
        let suspect = &self.suspects[&worker];
        let incident = &suspect.case.as_ref()?.incident;
        let (Ok(name), Ok(executable), Ok(is_kernel_thread)) =
            (self.process.name(), self.process.executable(), self.process.is_kernel_thread())
        else {
            return Some("the process could not be identified".into());
        };
        let open_calls = core.probes.calls.open_calls().filter(|call| call.worker() == worker);
        let open_functions: Vec<_> =
            open_calls.map(|call| core.timings.key(call.function()).function.clone()).collect();
        let subject = Subject {
            name: &name,
            executable: Some(&executable),
            is_kernel_thread,
            is_loopmon: is_loopmon(&self.process),
            open_functions: &open_functions,
        };
        respond::objection(policy, incident, &subject)
    }

    fn send(&mut self, worker: Worker, signal: Signal, policy: &Policy, core: &mut Core) {
        let now = self.record_cpu(None).at;
        let Some(suspect) = self.suspects.get_mut(&worker) else { return };
        let Some(case) = &mut suspect.case else { return };
        let thread = matches!(policy.action, Action::Signal(_)).then_some(suspect.tid);
        match respond::send(&self.process, thread, signal) {
            Ok(()) => {
                case.note_signal(signal, policy, &self.cpu);
                core.recorder.record(&mut case.incident, None);
                suspect.look_by(now + policy.grace / 2);
            }
            Err(error) if is_gone(&error) => {}
            Err(_) if case.was_signalled() => case.outlast_grace(&self.cpu),
            Err(error) => self.withhold(worker, Some(format!("{signal} could not be sent: {error}")), core),
        }
    }

    fn withhold(&mut self, worker: Worker, objection: Option<String>, core: &mut Core) {
        if let Some(case) = self.suspects.get_mut(&worker).and_then(|suspect| suspect.case.as_mut())
            && case.withhold(objection, &self.cpu)
        {
            core.recorder.record(&mut case.incident, None);
        }
    }
}

/// This process, another loopmon, or a helper of either. The demo's service is there to be ended.
fn is_loopmon(process: &Process) -> bool {
    process.runs_own_executable()
        && process.arguments().get(1).is_none_or(|mode| mode != crate::demo::SERVICE_MODE)
}
