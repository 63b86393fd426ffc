//! Follows a process's suspects: from overdue to a verdict, an incident and its outcome.

use std::time::{Duration, SystemTime};

use super::look::{Bystanders, Finding, LookId, Presence};
use super::member::Member;
use super::suspect::{Looping, Suspect};
use super::{Core, Watch};
use crate::model::{
    Action, Activity, Call, Connections, CpuRecord, Event, Evidence, FinishedCall, Frame, Incident,
    IncidentKind, Origin, Outcome, Policy, Tally, ThreadReport, Trail, Verdict, Worker, milliseconds,
};
use crate::process::{Process, monotonic_now};
use crate::respond::{Case, Ending, Streak, fingerprint, is_same_code, place_of};

impl Member {
    /// Its open incidents.
    pub(super) fn cases(&self) -> impl Iterator<Item = &Case> {
        self.suspects.values().flat_map(|suspect| &suspect.case)
    }

    pub fn is_overdue(&self, call: &FinishedCall) -> bool {
        self.overdue(call).is_some()
    }

    fn overdue(&self, finished: &FinishedCall) -> Option<&Call> {
        let mut calls = self.suspects.get(&finished.worker)?.announced().map(|overdue| &overdue.call);
        calls.find(|call| (call.function(), call.started) == (finished.function, finished.started))
    }

    pub(super) fn call_returned(&mut self, finished: &FinishedCall, core: &mut Core) {
        if let Some(call) = self.overdue(finished).cloned() {
            self.clear_call(&call, finished.returned, core);
        }
    }

    /// For calls whose finished record was dropped, or that were never announced.
    pub(super) fn clear_closed_calls(&mut self, core: &mut Core) {
        let calls =
            self.suspects.values().flat_map(|suspect| suspect.calls.values().map(|overdue| &overdue.call));
        for call in calls.filter(|call| !core.probes.calls.is_open(call)).cloned().collect::<Vec<_>>() {
            self.clear_call(&call, monotonic_now(), core);
        }
    }

    fn clear_call(&mut self, call: &Call, returned: Duration, core: &mut Core) {
        let Some(suspect) = self.suspects.get_mut(&call.worker()) else { return };
        if !suspect.calls.get(&call.key).is_some_and(|overdue| overdue.call.is(call)) {
            return;
        }
        if suspect.calls.remove(&call.key).is_some_and(|overdue| overdue.is_announced) {
            let elapsed_ms = milliseconds(returned.saturating_sub(call.started));
            core.outbox.event(Event::Cleared { pid: call.pid(), tid: suspect.tid, elapsed_ms });
            // A look that is under way may have seen the call that is now over.
            suspect.looking_since = None;
            suspect.end_look(monotonic_now());
            suspect.verdict = None;
            if suspect.stuck_call.as_ref().is_some_and(|stuck| stuck.is(call)) {
                self.conclude(call.worker(), Ending::LeftLoop, core);
            }
        }
        self.drop_spent_suspects(core);
    }

    pub(super) fn drop_spent_suspects(&mut self, core: &mut Core) {
        for (_, suspect) in self.suspects.extract_if(|_, suspect| suspect.is_spent()) {
            if suspect.verdict.is_some() {
                let elapsed_ms = milliseconds(monotonic_now() - suspect.since.at);
                core.outbox.event(Event::Cleared { pid: self.process.pid(), tid: suspect.tid, elapsed_ms });
            }
        }
    }

    /// `None` if the suspect has been cleared since the look began.
    fn suspect_of(&mut self, look: &LookId) -> Option<&mut Suspect> {
        self.suspects.get_mut(&look.worker).filter(|suspect| suspect.looking_since == Some(look.started))
    }

    pub(super) fn located(&mut self, mut presence: Presence, core: &mut Core) {
        if let Some(suspect) = self.suspect_of(&presence.look) {
            suspect.tid = presence.tid;
            presence.on_stack.sort_by_key(|call| call.started);
            for call in presence.on_stack {
                let is_inner = suspect.announced().any(|outer| outer.call.function() == call.function());
                if let Some(overdue) =
                    suspect.calls.get_mut(&call.key).filter(|overdue| overdue.call.is(&call))
                    && !is_inner
                    && core.probes.calls.is_open(&call)
                {
                    overdue.is_announced = true;
                    let event =
                        Event::Overdue { pid: call.pid(), tid: suspect.tid, call: overdue.describe(core) };
                    core.outbox.event(event);
                }
            }
        }
        // The exit of a process is about to be dealt with as such.
        if self.process.live_thread().is_ok() {
            for call in presence.gone {
                core.probes.calls.discard(&call);
                self.clear_call(&call, monotonic_now(), core);
            }
        }
    }

    pub(super) fn looked(&mut self, finding: Finding, core: &mut Core, watch: &mut Watch) {
        let (pid, worker, now) = (self.process.pid(), finding.look.worker, monotonic_now());
        let (is_exiting, cpu) = (self.process.live_thread().is_err(), self.cpu.latest());
        if let Some((report, _)) = &finding.judged {
            core.count(&self.label, Tally::Look(report.judgement.verdict), 1);
            let chain = report.judgement.chain.as_ref().filter(|chain| chain.ends_at_busy_server());
            self.callees
                .extend(chain.and_then(|chain| Some((worker, (now, Process::open(chain.last().pid).ok()?)))));
        }
        let Some(suspect) = self.suspect_of(&finding.look) else { return };
        suspect.end_look(now);
        if !core.vigil.is_unbroken_since(finding.look.started, now) {
            return suspect.look_now();
        }
        let Some((report, evidence)) = finding.judged.filter(|_| !is_exiting) else { return };
        suspect.judged_at = finding.look.started;
        let verdict = report.judgement.verdict;
        if evidence.activity == Activity::Exited {
            (suspect.is_cpu_bound, suspect.is_nominated) = (false, false);
            self.conclude(worker, Ending::LeftLoop, core);
            return self.drop_spent_suspects(core);
        }
        let was_hunch = suspect.is_nominated && suspect.calls.is_empty();
        // A napper is hard to catch awake.
        if was_hunch
            && !suspect.has_firm_grounds()
            && evidence.activity == Activity::Napping
            && verdict < Verdict::Polling
            && suspect.spare_looks > 0
        {
            return suspect.spare_looks -= 1;
        }
        suspect.is_nominated &= verdict >= Verdict::Polling;
        if !suspect.has_firm_grounds() && !suspect.is_nominated && (was_hunch || verdict != Verdict::Unknown)
        {
            return self.drop_spent_suspects(core);
        }
        suspect.place = Some(place_of(&report)).filter(|place| *place != Frame::default());
        if suspect.verdict.replace(verdict) != Some(verdict) {
            core.outbox.event(Event::Verdict { pid, thread: Box::new(report.clone()) });
        }
        if let Some(limit) = watch.spec.policy.limit {
            suspect.start_limits(limit, verdict, cpu);
        }

        let is_loop = verdict.is_loop() || watch.spec.policy.act_on.contains(&verdict);
        let is_timeout = verdict == Verdict::Busy && suspect.call_past_limit().is_some();
        let is_loop_case = suspect.case.as_ref().is_some_and(|case| case.incident.kind == IncidentKind::Loop);
        if is_loop || is_timeout && !is_loop_case {
            suspect.calm_looks = 0;
            self.found_stuck(worker, report, &evidence, finding.bystanders, core, watch);
        } else {
            suspect.looping = None;
            suspect
                .answer_order(Some(&format!("a fresh look found it {verdict}: {}", report.judgement.reason)));
            if is_loop_case && suspect.has_recovered(verdict, &evidence) {
                self.conclude(worker, Ending::LeftLoop, core);
                self.drop_spent_suspects(core);
            }
        }
    }

    fn found_stuck(
        &mut self,
        worker: Worker,
        report: ThreadReport,
        evidence: &Evidence,
        bystanders: Bystanders,
        core: &mut Core,
        watch: &mut Watch,
    ) {
        let (now, memory) = (self.record_cpu(None).at, self.process.memory_use().ok());
        self.looped_at.insert(worker, now);
        let Some(suspect) = self.suspects.get_mut(&worker) else { return };
        let (verdict, work) = (report.judgement.verdict, suspect.clock.total());
        let kind = if verdict == Verdict::Busy { IncidentKind::Timeout } else { IncidentKind::Loop };
        let place = place_of(&report);
        let is_due = match &mut suspect.looping {
            _ if kind == IncidentKind::Timeout => true,
            Some(looping) if is_same_code(&looping.place, &place) => {
                looping.streak.extend(verdict);
                looping.streak.is_due(&watch.spec.policy, now, work, memory)
                    || suspect.ripe_order().is_some()
                    || suspect.case.as_ref().is_some_and(|case| {
                        case.order.is_some() && is_same_code(&place_of(&case.incident.thread), &place)
                    })
            }
            looping => {
                *looping = Some(Looping { streak: Streak::begin(verdict, now, work, memory), place });
                suspect.answer_order(Some("the last two looks did not find the same loop; try again"));
                false
            }
        };

        let overdue =
            if kind == IncidentKind::Timeout { suspect.call_past_limit() } else { suspect.innermost_call() };
        let (call, described) = overdue.map(|overdue| (overdue.call.clone(), overdue.describe(core))).unzip();
        suspect.stuck_call = call;
        let case = suspect.case.get_or_insert_with(|| {
            core.count(&self.label, Tally::Incident, 1);
            let placement = self.process.placement();
            let goroutine = if let Worker::Goroutine(g) = worker { Some(g) } else { None };
            let identity = self.process.identity().ok().filter(|_| watch.origin != Origin::Foreground);
            let incident = Incident {
                trail: identity.map(|process| Trail { process, goroutine, is_ordered: false }),
                id: 0,
                opened: SystemTime::now(),
                host: core.host.clone(),
                watch: watch.spec.name.clone(),
                fingerprint: fingerprint(&place_of(&report)),
                kind,
                pid: self.process.pid(),
                command: self.process.name().unwrap_or_default(),
                thread: report.clone(),
                call: None,
                action: Action::Report.to_string(),
                due: false,
                withheld: None,
                signals: Vec::new(),
                other_threads: 0,
                ends_container: placement.inner_pid == Some(1),
                placement,
                connections: Connections::default(),
                callers: Vec::new(),
                outcome: Outcome::StillLooping,
                duration_ms: 0.0,
                cpu: CpuRecord::default(),
            };
            Case::open(incident, suspect.since, &self.cpu)
        });
        if !case.was_signalled() {
            if case.incident.kind != kind {
                case.explain_as_loop(fingerprint(&place_of(&report)));
            } else if !is_same_code(&place_of(&case.incident.thread), &place_of(&report)) {
                case.incident.fingerprint = fingerprint(&place_of(&report));
            }
            // The store knows an incident by its first thread, and a goroutine moves.
            case.incident.thread = ThreadReport { tid: case.incident.thread.tid, ..report.clone() };
            case.incident.call = described;
            (case.incident.connections, case.incident.callers) = (bystanders.connections, bystanders.callers);
            case.incident.other_threads =
                self.process.stat().map_or(0, |stat| stat.num_threads.max(1) as u32 - 1);
            case.note_still_stuck(&self.cpu);
            core.recorder.record(&mut case.incident, serde_json::to_value(evidence.abridged()).ok().as_ref());
            core.pass_on_store_warnings();
        }
        if is_due {
            self.act(worker, &report, core, watch);
        }
        self.hasten_ripe_suspects(&watch.spec.policy);
    }

    /// Asks for the look on which an action will rest.
    pub(super) fn hasten_ripe_suspects(&mut self, policy: &Policy) {
        let is_being_ended = self.case_that_signalled(policy).is_some();
        for suspect in self.suspects.values_mut().filter(|suspect| suspect.looking_since.is_none()) {
            let is_ripe = match &suspect.looping {
                Some(Looping { streak, .. }) => streak.is_ripe(
                    policy,
                    monotonic_now(),
                    // So that a long look straddles the end of the patience.
                    suspect.clock.total() + suspect.look_time / 2,
                    self.process.memory_use().ok(),
                ),
                None => suspect.verdict == Some(Verdict::Busy) && suspect.call_past_limit().is_some(),
            };
            if is_ripe && !is_being_ended && !suspect.case.as_ref().is_some_and(|case| case.incident.due) {
                suspect.look_now();
            }
        }
    }

    fn conclude(&mut self, worker: Worker, ending: Ending, core: &mut Core) {
        let now = self.record_cpu(None);
        let Some(suspect) = self.suspects.get_mut(&worker) else { return };
        (suspect.looping, suspect.stuck_call, suspect.calm_looks, suspect.since) = (None, None, 0, now);
        suspect.order = None;
        if let Some(mut case) = suspect.case.take() {
            case.conclude(ending, &self.cpu);
            core.recorder.record(&mut case.incident, None);
            self.closing.push(case);
        }
    }

    /// A program that exits with success has got out of its loop, unless a call shows otherwise.
    pub(super) fn recover_untimed_loops(&mut self, core: &mut Core) {
        let untimed = self.suspects.iter().filter(|(_, suspect)| suspect.stuck_call.is_none());
        let is_signalled = self.cases().any(Case::was_signalled);
        for worker in untimed.filter(|_| !is_signalled).map(|(&worker, _)| worker).collect::<Vec<_>>() {
            self.conclude(worker, Ending::LeftLoop, core);
        }
    }

    pub(super) fn end_suspects(&mut self, ending: Ending, core: &mut Core) {
        let cases = self.suspects.values_mut().flat_map(|suspect| &mut suspect.case);
        let (signalled, others): (Vec<_>, Vec<_>) = cases.partition(|case| case.was_signalled());
        if let Some(signalled) = signalled.first() {
            others.into_iter().for_each(|case| case.share_action(signalled));
        }
        for worker in self.suspects.keys().copied().collect::<Vec<_>>() {
            self.conclude(worker, ending, core);
        }
        self.suspects.clear();
    }

    pub(super) fn tell_settled(&mut self, now: Duration, core: &mut Core) {
        let is_settled = |case: &Case| case.settles_at().is_some_and(|at| at <= now);
        if self.cases().chain(&self.closing).any(is_settled) {
            self.record_cpu(None);
            let open = self.suspects.values_mut().flat_map(|suspect| &mut suspect.case);
            for case in open.chain(&mut self.closing).filter(|case| is_settled(case)) {
                case.settle(&self.cpu);
                core.tell(&mut case.incident, &self.label);
            }
            self.closing.retain(|case| case.settles_at().is_some());
        }
    }

    /// The watch is ending: whatever the user has not heard of yet is told as it stands.
    pub(super) fn leave(mut self, core: &mut Core) {
        let _ = core.epoll.delete(self.process.pidfd());
        self.record_cpu(None);
        for mut case in self.suspects.into_values().flat_map(|suspect| suspect.case).chain(self.closing) {
            if !case.incident.due || case.grace_end().is_some() || case.settles_at().is_some() {
                case.settle(&self.cpu);
                core.tell(&mut case.incident, &self.label);
            }
        }
    }
}
