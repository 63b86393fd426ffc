//! Follows one worker from look to look: to a verdict, an incident and its outcome.

use std::time::Duration;

use tracing::debug;

use super::context::Context;
use super::grounds::Grounds;
use super::history::{self, Hold};
use super::stall::{self, Pollers};
use super::{Effect, Order, records};
use crate::authorize::{HeldCall, Stay, Streak, Waits, WorkClock};
use crate::incident::{Ending, OpenIncident, State};
use crate::model::{
    Call, CpuSample, Event, IncidentKind, Observation, Progress, Tid, Verdict, Worker, is_same_code,
    milliseconds, place_of,
};
use crate::schedule::{LookSchedule, Priority};

/// `busy` is also what doubt looks like, so one such look does not show that a loop has ended.
pub const CALM_LOOKS_TO_RECOVER: u32 = 2;
/// For looks that saw a loop, and could not confirm it.
const NEAR_MISSES_TO_RECOVER: u32 = 5;
/// Grounds that arise this much later are a new stretch of being stuck.
const NEW_STRETCH: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Suspect {
    pub worker: Worker,
    /// The thread on which it was last seen.
    pub tid: Tid,
    /// The first sample of the time that it has been stuck.
    pub since: CpuSample,
    pub grounds: Grounds,
    pub clock: WorkClock,
    pub looks: LookSchedule,
    /// The last verdict that the user was told.
    pub told: Option<Verdict>,
    told_progress: Option<Progress>,
    /// The last look at the call that it is in.
    pub last: Option<LastLook>,
    pub streak: Option<Streak>,
    pub stay: Option<Stay>,
    pub hold: Option<Hold>,
    /// The call that it is in has been seen to get somewhere, so history never shortens its wait.
    pub has_advanced: bool,
    /// A look that began earlier saw another call.
    pub in_call_since: Duration,
    /// Its process has finished timed calls since the last look.
    pub has_finished_calls: bool,
    /// A request that it read has been answered since the last look.
    pub has_answered: bool,
    pub incident: Option<OpenIncident>,
    /// An operator's order that waits for an incident to open, and when it was given.
    pub order: Option<(Order, Duration)>,
}

#[derive(Debug)]
pub struct LastLook {
    pub began: Duration,
    pub found: Observation,
    /// What the thread has done since may be its handler's answer to loopmon's signal, which is no progress.
    pub precedes_signal: bool,
}

/// What a look leaves for the suspect's process to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Sequel {
    Nothing,
    /// It is stuck, and the action may be due.
    Decide,
    /// It has left its loop, so any incident is over.
    Recovered,
}

impl Suspect {
    pub fn new(worker: Worker, tid: Tid, since: CpuSample, grounds: Grounds, now: Duration) -> Self {
        let (clock, told, told_progress, last, streak, stay, incident, order) = Default::default();
        Self {
            worker,
            tid,
            since,
            grounds,
            clock,
            looks: LookSchedule::new(now),
            told,
            told_progress,
            last,
            streak,
            stay,
            hold: None,
            has_advanced: false,
            in_call_since: Duration::ZERO,
            has_finished_calls: false,
            has_answered: false,
            incident,
            order,
        }
    }

    pub fn has_firm_grounds(&self) -> bool {
        self.grounds.is_firm() || self.incident.is_some()
    }

    /// It is listed in the status.
    pub fn is_known(&self) -> bool {
        self.told.is_some() || self.has_firm_grounds()
    }

    pub fn may_be_deadlocked(&self) -> bool {
        self.grounds.is_deadlocked
            || self.incident.as_ref().is_some_and(|open| open.record.kind == IncidentKind::Deadlock)
    }

    /// Or in a deadlock's or a timeout's.
    pub fn is_in_loop_incident(&self) -> bool {
        self.incident.as_ref().is_some_and(|open| open.record.kind.rests_on_verdict())
    }

    /// It is CPU-bound, no look has found it in a loop, and neither a hook nor a signal has stirred its marks.
    pub fn is_at_work(&self) -> bool {
        let is_stirred = self
            .incident
            .as_ref()
            .is_some_and(|open| open.state == State::Hook || open.state.taken().is_some());
        self.grounds.is_cpu_bound && !self.is_in_loop_incident() && !is_stirred
    }

    pub fn waiting_order(&self) -> Option<&(Order, Duration)> {
        self.order.as_ref().or_else(|| self.incident.as_ref()?.order.as_ref())
    }

    /// An order waits for its answer, or may have a second step to come.
    pub fn is_under_order(&self) -> bool {
        let taken = self.incident.as_ref().and_then(|open| open.state.taken());
        self.waiting_order().is_some() || taken.is_some_and(|taken| taken.is_ordered)
    }

    /// What the looks so far have found is about a call that is over.
    pub fn leave_call(&mut self, at: Duration, context: &mut Context) {
        history::end_hold(self, context);
        (self.last, self.stay, self.in_call_since, self.has_advanced) = (None, None, at, false);
        context.shared.refuse(&mut self.order, "it has gone on to another call");
    }

    /// Drops a look that is under way too, since it may have seen the call that is now over.
    pub fn start_afresh(&mut self, at: Duration, context: &mut Context) {
        self.looks.end(context.now());
        self.told = None;
        self.leave_call(at, context);
    }

    pub fn is_cleared(&self) -> bool {
        self.grounds.is_empty() && self.incident.is_none()
    }

    /// CPU before is measured from here, however long it has been a suspect for some other reason.
    pub fn note_stuck_since(&mut self, since: CpuSample) {
        if self.incident.is_none() && !self.grounds.is_cpu_bound && since.at > self.since.at + NEW_STRETCH {
            self.since = since;
        }
    }

    /// The first that the budget admits serves for all. There are none while a look is under way, or a hook, which
    /// may want to trace the thread itself.
    pub fn next_looks(&self, waits: Waits) -> impl Iterator<Item = (Priority, Duration)> + use<> {
        let next = self.looks.next().and_then(|(priority, due)| match &self.incident {
            Some(incident) => (incident.state != State::Hook).then_some((priority, due)),
            None if self.grounds.is_only_anomaly() && self.order.is_none() => Some((Priority::Anomaly, due)),
            None => Some((priority, due)),
        });
        let for_stall = next.and(stall::wanted_look(self, waits)).map(|since| (Priority::Stall, since));
        next.into_iter().chain(for_stall)
    }

    /// Returns whether it was the call that its incident is about.
    pub fn call_ended(&mut self, call: &Call, at: Duration, context: &mut Context) -> bool {
        if !self.grounds.remove_call(call).is_some_and(|overdue| overdue.is_announced) {
            return false;
        }
        let elapsed_ms = milliseconds(at.saturating_sub(call.started));
        context.shared.outbox.event(Event::Cleared { pid: call.pid(), tid: self.tid, elapsed_ms });
        self.start_afresh(at, context);
        self.incident.as_ref().and_then(|incident| incident.call.as_ref()).is_some_and(|stuck| stuck.is(call))
    }

    pub fn looked(
        &mut self,
        found: Option<Observation>,
        pollers: &mut Pollers,
        context: &mut Context,
    ) -> Sequel {
        let (now, policy) = (context.now(), context.policy());
        let Some(began) = self.looks.end(now) else { return Sequel::Nothing };
        // Only a look that is used in full carries it on.
        let stay = self.stay.take();
        if began < context.trusted_since() {
            debug!(tid = %self.tid, "a look is discarded: it began before a reload or a stall of loopmon");
            self.looks
                .hasten(now, if self.incident.is_some() { Priority::Decisive } else { Priority::First });
            return Sequel::Nothing;
        }
        let Some(found) = found else { return Sequel::Nothing };
        if found.signs.is_inconclusive {
            self.looks.note_inconclusive(began);
        }
        if found.signs.has_exited {
            (self.grounds.is_cpu_bound, self.grounds.is_deadlocked, self.grounds.anomaly_looks) =
                (false, false, 0);
            return Sequel::Recovered;
        }
        // Ending one that only waits for a deadlock, such as a supervisor, would not end the deadlock.
        let is_cause = found.evidence.deadlock.as_ref().is_some_and(|deadlock| deadlock.is_cause);
        self.grounds.is_deadlocked = is_cause;
        let is_poller =
            !context.shared.settings.guards_job && pollers.recognises(self, &found, context.process.joined);
        if !self.is_worth_telling(&found) {
            return Sequel::Nothing;
        }
        let verdict = found.report.judgement.verdict;
        if verdict.is_loop() {
            // Ahead of the verdict, on which somebody may end the loop at once.
            context.shared.outbox.push(Effect::DoNotLearn(context.process.id, self.worker));
        }
        self.tell_change(&found, context);
        if self.last.as_ref().is_some_and(|last| !HeldCall::of(&last.found).is(&HeldCall::of(&found))) {
            context.shared.refuse(&mut self.order, "a fresh look did not find it in the same call");
        }
        if let Some(limit) = policy.limit {
            let cpu = context.process.cpu.latest().process.saturating_sub(self.since.process);
            let cpu = if verdict.can_time_out() { cpu } else { Duration::ZERO };
            self.grounds.start_limits(limit, self.clock.worked + self.clock.unread(now), cpu, now);
            if found.report.judgement.progress != Some(Progress::Stalled) {
                self.grounds.spare_waiting_requests();
            }
        }

        let is_loop_incident =
            self.incident.as_ref().is_some_and(|open| open.record.kind == IncidentKind::Loop);
        let is_timeout = verdict.can_time_out() && self.grounds.call_past_limit(self.clock.worked).is_some();
        let last = LastLook { began, found, precedes_signal: false };
        if !is_poller {
            history::note_look(self, &last, context);
        }
        let sequel = if is_cause {
            self.extend_streak(&last, context);
            records::found_stuck(self, IncidentKind::Deadlock, &last.found, context)
        } else if verdict.is_loop() || verdict.repeats() && policy.act_on.contains(&verdict) {
            self.extend_streak(&last, context);
            records::found_stuck(self, IncidentKind::Loop, &last.found, context)
        } else if is_timeout && !is_loop_incident {
            self.streak = None;
            records::found_stuck(self, IncidentKind::Timeout, &last.found, context)
        } else if self.is_in_loop_incident() {
            self.found_calm(&last, context)
        } else {
            (self.streak, self.stay) = (None, stay);
            let standing = stall::extend_stay(self, &last, is_poller, context);
            stall::follow(self, &last, standing, context)
        };
        self.last = Some(last);
        let lacks_look =
            !self.is_in_loop_incident() && self.stay.as_ref().is_some_and(|stay| !stay.is_confirmed());
        if self.waiting_order().is_some() && lacks_look {
            self.looks.hasten(now, Priority::Decisive);
        }
        sequel
    }

    /// Progress can differ from one look to the next, so a change of it alone is told when two looks agree on it.
    fn tell_change(&mut self, found: &Observation, context: &mut Context) {
        let (verdict, progress) = (found.report.judgement.verdict, found.report.judgement.progress);
        let has_held =
            self.last.as_ref().is_some_and(|last| last.found.report.judgement.progress == progress);
        if self.told != Some(verdict) || self.told_progress != progress && has_held {
            (self.told, self.told_progress) = (Some(verdict), progress);
            let thread = Box::new(found.report.clone());
            context.shared.outbox.event(Event::Verdict { pid: context.process.identity.pid, thread });
        }
    }

    /// The anomaly score alone is too weak to trouble the user with a thread that does not repeat itself.
    fn is_worth_telling(&mut self, found: &Observation) -> bool {
        let (verdict, was_only_anomaly) = (found.report.judgement.verdict, self.grounds.is_only_anomaly());
        let repeats = verdict.repeats() || found.report.judgement.progress == Some(Progress::Stalled);
        if !repeats {
            let is_worth_another = was_only_anomaly && self.incident.is_none() && found.signs.is_napping;
            self.grounds.anomaly_looks = if is_worth_another { self.grounds.anomaly_looks - 1 } else { 0 };
        }
        self.has_firm_grounds()
            || repeats && self.grounds.anomaly_looks > 0
            || verdict == Verdict::Unknown && !was_only_anomaly
    }

    fn extend_streak(&mut self, LastLook { began, found, .. }: &LastLook, context: &mut Context) {
        let (verdict, place) = (found.report.judgement.verdict, place_of(&found.report));
        let streak = match &mut self.streak {
            Some(streak) if is_same_code(&streak.place, &place) && !found.signs.has_advanced => {
                streak.extend(verdict);
                streak
            }
            streak => {
                self.has_advanced |= found.signs.has_advanced;
                if let Some(incident) = &mut self.incident {
                    let why = match found.signs.has_advanced {
                        true => "it has got somewhere since the look before",
                        false => "the last two looks did not find the same loop; try again",
                    };
                    debug!(tid = %self.tid, "the patience starts afresh: {why}");
                    incident.doubts.put_off(context.now());
                    if incident.order.as_ref().is_some_and(|(_, given)| given <= began) {
                        context.shared.answer(incident, Some(why));
                    }
                }
                streak.insert(Streak::begin(place, verdict, &self.clock, context.now()))
            }
        };
        let frame = found.circumstances.as_ref().and_then(|process| process.loop_frame.as_ref());
        streak.note_positions(frame.map(|frame| frame.positions.clone()).unwrap_or_default());
        let memory = found.circumstances.as_ref().and_then(|process| process.memory);
        streak.note_memory(context.now(), memory.filter(|_| found.signs.takes_memory));
    }

    fn found_calm(&mut self, LastLook { began, found, .. }: &LastLook, context: &mut Context) -> Sequel {
        let judgement = &found.report.judgement;
        if self.streak.take().is_some() {
            debug!(tid = %self.tid, "the patience starts afresh: a look found it {}", judgement.verdict);
        }
        let Some(incident) = &mut self.incident else { return Sequel::Nothing };
        if incident.order.as_ref().is_some_and(|(_, given)| given <= began) {
            let why = format!("a fresh look found it {}: {}", judgement.verdict, judgement.reason);
            context.shared.answer(incident, Some(&why));
        }
        let doubts = &mut incident.doubts;
        if incident.record.kind == IncidentKind::Timeout || found.signs.is_inconclusive {
            doubts.calm_looks = 0;
            return Sequel::Nothing;
        }
        doubts.calm_looks += 1;
        if doubts.calm_looks
            >= if found.signs.is_near_miss { NEAR_MISSES_TO_RECOVER } else { CALM_LOOKS_TO_RECOVER }
        {
            return Sequel::Recovered;
        }
        self.looks.hasten(context.now().max(doubts.retry_at), Priority::Decisive);
        Sequel::Nothing
    }

    /// The incident is returned for its CPU after to be measured.
    pub fn close_incident(&mut self, ending: Ending, context: &mut Context) -> Option<OpenIncident> {
        (self.streak, self.since) = (None, context.process.cpu.latest());
        if ending == Ending::LeftLoop {
            history::end_hold(self, context);
        }
        let mut incident = self.incident.take()?;
        self.looks.hasten(context.now(), Priority::Routine);
        context.shared.answer(&mut incident, Some("it is over, or no longer watched"));
        context.shared.outbox.hooks.cancel_before(incident.key);
        incident.close(ending, &context.process.cpu);
        context.shared.outbox.store(&incident, None);
        Some(incident)
    }
}
