//! The kill path. Every signal that a verdict leads to starts here, straight after a look that found the
//! process stuck, and goes through the guards.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::hooks::Moment;
use super::member::Member;
use super::suspect::Suspect;
use super::{Core, Watch};
use crate::model::{Action, Event, Policy, Tally, ThreadReport, Worker};
use crate::process::{Process, is_gone, monotonic_now};
use crate::respond::{self, Case, Hook, Subject};

/// The longest that a look takes on a crowded host.
const OLDEST_EVIDENCE: Duration = Duration::from_secs(35);

impl Member {
    /// The look that gave `report` calls for the policy's action on this worker's incident.
    pub(super) fn act(&mut self, worker: Worker, report: &ThreadReport, core: &mut Core, watch: &mut Watch) {
        if !self.is_still_in_call(worker, core) {
            return;
        }
        let policy = &watch.spec.policy;
        let order = self.suspects.get(&worker).and_then(Suspect::ripe_order);
        if order.is_none() && self.case_of(worker).is_some_and(|case| case.was_signalled()) {
            return self.follow_up(worker, report, policy, core);
        }
        if let Some(other) = self.case_that_signalled(policy).filter(|_| order.is_none()) {
            // Within the grace, this loop is about to go with the other.
            if other.grace_end().is_none() {
                let objection =
                    format!("its process was already signalled, for incident {}", other.incident.id);
                self.withhold(worker, Some(objection), core);
            }
            return;
        }
        if let Some(objection) = self.objection(worker, report, policy, core) {
            return self.withhold(worker, Some(objection), core);
        }
        let action = order.unwrap_or(policy.action);
        if !self.is_past_hook(worker, action, core) {
            return;
        }
        let signal = match action {
            Action::Report => return self.withhold(worker, None, core),
            Action::Ask => return self.ask(worker, policy, core),
            Action::Terminate => policy.first_signal,
            Action::Kill => Signal::SIGKILL,
            Action::Stop => Signal::SIGSTOP,
            Action::Signal(signal) => signal,
        };
        // The rate limit stops a storm that nobody is watching, so an order is exempt.
        if order.is_none()
            && let Err(objection) = watch.rate_limiter.admit(policy.rate_limit, monotonic_now())
        {
            return self.withhold(worker, Some(objection), core);
        }
        if let Some(Suspect { case: Some(case), .. }) = self.suspects.get_mut(&worker) {
            case.order = order;
        }
        self.send(worker, signal, policy, core);
    }

    /// Starts the hook if it has not run. The action then rests on a look that began after its end.
    fn is_past_hook(&mut self, worker: Worker, action: Action, core: &mut Core) -> bool {
        let Some(Suspect { case: Some(case), judged_at, .. }) = self.suspects.get_mut(&worker) else {
            return false;
        };
        if case.hook == Hook::Unrun {
            let is_started = core.start_hook(Moment::Before(action), &case.incident, &self.label);
            case.hook = if is_started { Hook::Running } else { Hook::Ended(Duration::ZERO) };
        }
        matches!(case.hook, Hook::Ended(at) if at <= *judged_at)
    }

    pub(super) fn hook_ended(&mut self, incident: u64) {
        for suspect in self.suspects.values_mut() {
            if let Some(case) = suspect.case.as_mut().filter(|case| case.incident.id == incident) {
                case.hook = Hook::Ended(monotonic_now());
                suspect.look_now();
            }
        }
    }

    fn ask(&mut self, worker: Worker, policy: &Policy, core: &mut Core) {
        self.withhold(worker, None, core);
        if let Some(Suspect { case: Some(case), .. }) = self.suspects.get_mut(&worker)
            && case.is_time_to_ask(policy, monotonic_now())
        {
            core.outbox.event(Event::Question(Box::new(case.incident.clone())));
        }
    }

    /// It has had its signal, and is found stuck all the same.
    fn follow_up(&mut self, worker: Worker, report: &ThreadReport, policy: &Policy, core: &mut Core) {
        let Some(suspect) = self.suspects.get(&worker) else { return };
        let Some(case) = &suspect.case else { return };
        // An earlier look will not do: a handler may have broken the loop since, and left a healthy process.
        let is_after_grace = case.grace_end().is_none_or(|end| suspect.judged_at >= end);
        match case.action(policy) {
            Action::Terminate if is_after_grace && case.awaits_kill(policy) => {
                match self.objection(worker, report, policy, core) {
                    None => self.send(worker, Signal::SIGKILL, policy, core),
                    objection => self.withhold(worker, objection, core),
                }
            }
            Action::Stop => {
                self.withhold(worker, Some("someone continued it, so it is not stopped again".into()), core);
            }
            _ => {}
        }
    }

    /// Asks for the look on which `terminate`'s SIGKILL will rest. If nothing comes of that, or there is
    /// no second signal, the user is told that the loop goes on.
    pub(super) fn end_graces(&mut self, now: Duration, policy: &Policy) {
        let mut outlasting = Vec::new();
        for (&worker, suspect) in &mut self.suspects {
            let Some(case) = &suspect.case else { continue };
            let Some(grace_end) = case.grace_end().filter(|&end| end <= now) else { continue };
            let may_kill = case.awaits_kill(policy);
            // An exit can take long, with a core dump, and a recovery takes a second look.
            if !case.was_killed() && (self.process.live_thread().is_err() || suspect.calm_looks > 0) {
                continue;
            }
            if !may_kill || suspect.judged_at >= grace_end {
                outlasting.push(worker);
            } else if suspect.looking_since.is_none() {
                suspect.look_now();
            }
        }
        for worker in outlasting {
            self.record_cpu(None);
            if let Some(Suspect { case: Some(case), .. }) = self.suspects.get_mut(&worker) {
                case.outlast_grace(&self.cpu);
            }
        }
    }

    /// One action on a whole process serves all its looping threads.
    pub(super) fn case_that_signalled(&self, policy: &Policy) -> Option<&Case> {
        self.cases().find(|case| case.was_signalled() && !matches!(case.action(policy), Action::Signal(_)))
    }

    fn case_of(&self, worker: Worker) -> Option<&Case> {
        self.suspects.get(&worker)?.case.as_ref()
    }

    /// Asks the kernel, since the call's return may still be on its way through the ring.
    fn is_still_in_call(&self, worker: Worker, core: &Core) -> bool {
        let call = self.suspects.get(&worker).and_then(|suspect| suspect.stuck_call.as_ref());
        call.is_none_or(|call| core.probes.calls.is_open(call))
    }

    fn objection(
        &self,
        worker: Worker,
        report: &ThreadReport,
        policy: &Policy,
        core: &Core,
    ) -> Option<String> {
        let incident = &self.case_of(worker)?.incident;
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
            thread: report,
            open_functions: &open_functions,
        };
        respond::objection(policy, &core.never, incident, &subject)
    }

    fn send(&mut self, worker: Worker, signal: Signal, policy: &Policy, core: &mut Core) {
        let now = self.record_cpu(None).at;
        let Some(suspect) = self.suspects.get_mut(&worker) else { return };
        // A write to the store, or the look itself, may have stalled.
        if !core.vigil.is_unbroken_since(suspect.judged_at, now) || now - suspect.judged_at > OLDEST_EVIDENCE
        {
            return suspect.look_now();
        }
        let Some(case) = &mut suspect.case else { return };
        let thread = matches!(case.action(policy), Action::Signal(_)).then_some(suspect.tid);
        match respond::send(&self.process, thread, signal) {
            Ok(()) => {
                case.note_signal(signal, policy, &self.cpu);
                core.recorder.record(&mut case.incident, None);
                core.count(&self.label, Tally::Signal, 1);
                suspect.look_in_grace(now, policy.grace);
                suspect.answer_order(None);
            }
            Err(error) if is_gone(&error) => {}
            Err(error) => self.withhold(worker, Some(format!("{signal} could not be sent: {error}")), core),
        }
    }

    fn withhold(&mut self, worker: Worker, objection: Option<String>, core: &mut Core) {
        let Some(suspect) = self.suspects.get_mut(&worker) else { return };
        if objection.is_some() {
            suspect.answer_order(objection.as_deref());
        }
        if let Some(case) = &mut suspect.case
            && case.withhold(objection, &self.cpu)
        {
            core.recorder.record(&mut case.incident, None);
            core.count(&self.label, Tally::Withheld, case.incident.withheld.is_some().into());
        }
    }
}

/// This process, another loopmon, or a helper of either. The demo's service is there to be ended.
fn is_loopmon(process: &Process) -> bool {
    process.runs_own_executable()
        && process.arguments().get(1).is_none_or(|mode| mode != crate::demo::SERVICE_MODE)
}
