//! An incident while it is followed to its outcome.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::{CpuHistory, CpuSample};
use crate::model::{Action, Incident, IncidentKind, Outcome, Policy, SentSignal, milliseconds, settings};

/// How long CPU is measured for after an outcome.
const AFTER: Duration = Duration::from_millis(500);
/// How much of the time before the loop its chart shows.
const LEAD_IN: Duration = Duration::from_secs(2);
const QUESTION_INTERVALS: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The thread got out of the loop, or its call returned.
    LeftLoop,
    ProcessExited,
}

/// The hook that runs before the action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Unrun,
    Running,
    Ended(Duration),
}

#[derive(Debug)]
pub struct Case {
    pub incident: Incident,
    /// The operator's action, once it has been taken in place of the policy's.
    pub order: Option<Action>,
    pub hook: Hook,
    /// When to ask again, and how long the last wait was.
    next_question: (Duration, Duration),
    opened: Duration,
    /// The first sample of the time that it was stuck.
    stuck: CpuSample,
    /// Until when an ending is put down to the signal that was sent.
    grace_end: Option<Duration>,
    /// Where the measurement of CPU after began, while there is news to tell.
    settling_since: Option<CpuSample>,
}

impl Case {
    pub fn open(incident: Incident, stuck: CpuSample, history: &CpuHistory) -> Self {
        let mut case = Self::new(incident, history.latest().at, stuck);
        case.note_still_stuck(history);
        case
    }

    /// For an incident that an earlier agent left open. A signal that it sent gets its grace anew.
    pub fn resume(incident: Incident, grace: Duration, history: &CpuHistory) -> Self {
        let (now, known_age) = (history.latest(), Duration::try_from_secs_f64(incident.duration_ms / 1e3));
        let age = incident.opened.elapsed().unwrap_or_default().max(known_age.unwrap_or_default());
        let mut case = Self::new(incident, now.at.saturating_sub(age), now);
        let taken = settings::action(&case.incident.action).ok().filter(|_| case.was_signalled());
        case.order = taken.filter(|_| case.incident.trail.as_ref().is_some_and(|trail| trail.is_ordered));
        case.grace_end = taken.filter(|&action| action != Action::Stop).map(|_| now.at + grace);
        if case.incident.due {
            case.hook = Hook::Ended(Duration::ZERO);
        }
        case
    }

    fn new(incident: Incident, opened: Duration, stuck: CpuSample) -> Self {
        let (order, next_question, grace_end, settling_since) = Default::default();
        Self { incident, order, hook: Hook::Unrun, next_question, opened, stuck, grace_end, settling_since }
    }

    pub fn action(&self, policy: &Policy) -> Action {
        self.order.unwrap_or(policy.action)
    }

    pub fn awaits_answer(&self, policy: &Policy) -> bool {
        policy.action == Action::Ask
            && self.incident.due
            && self.incident.withheld.is_none()
            && !self.was_signalled()
    }

    /// At once, then after the patience, and then ever less often.
    pub fn is_time_to_ask(&mut self, policy: &Policy, now: Duration) -> bool {
        let (due, waited) = self.next_question;
        if now >= due {
            let wait = (2 * waited)
                .max(policy.patience)
                .clamp(*QUESTION_INTERVALS.start(), *QUESTION_INTERVALS.end());
            self.next_question = (now + wait, wait);
        }
        now >= due
    }

    /// Brings CPU before up to date, until a signal or an outcome fixes it.
    pub fn note_still_stuck(&mut self, history: &CpuHistory) {
        if self.was_signalled() {
            return;
        }
        let (now, cpu) = (history.latest(), &mut self.incident.cpu);
        cpu.cpu_before_percent = now.percent_since(&self.stuck);
        cpu.host_cpu_before_percent = now.host_percent_since(&self.stuck);
        self.incident.duration_ms = milliseconds(now.at - self.opened);
        self.chart(history);
    }

    /// A timeout that was only reported turns out to be a loop, which has its own patience to outlast.
    pub fn explain_as_loop(&mut self, fingerprint: String) {
        (self.incident.kind, self.incident.fingerprint) = (IncidentKind::Loop, fingerprint);
        (self.incident.due, self.incident.withheld, self.settling_since) = (false, None, None);
    }

    /// The action is due, and will not be taken. Returns whether that is news.
    pub fn withhold(&mut self, objection: Option<String>, history: &CpuHistory) -> bool {
        let is_news = !self.incident.due || self.incident.withheld != objection;
        (self.incident.due, self.incident.withheld) = (true, objection);
        if is_news {
            self.settling_since = Some(history.latest());
        }
        is_news
    }

    pub fn note_signal(&mut self, signal: Signal, policy: &Policy, history: &CpuHistory) {
        let now = history.latest();
        let sent = SentSignal { signal: signal.as_str().into(), at_ms: milliseconds(now.at - self.opened) };
        self.incident.signals.push(sent);
        self.incident.action = self.action(policy).to_string();
        self.incident.trail.iter_mut().for_each(|trail| trail.is_ordered = self.order.is_some());
        (self.incident.due, self.incident.withheld) = (true, None);
        let is_stop = self.action(policy) == Action::Stop;
        self.grace_end = (!is_stop).then_some(now.at + policy.grace);
        self.settling_since = is_stop.then_some(now);
    }

    pub fn was_signalled(&self) -> bool {
        !self.incident.signals.is_empty()
    }

    /// A reload can call off `terminate`'s second signal, but cannot add one to another action.
    pub fn awaits_kill(&self, policy: &Policy) -> bool {
        let was_terminated = self.incident.action == Action::Terminate.to_string();
        was_terminated && self.action(policy) == Action::Terminate && !self.was_killed()
    }

    pub fn was_killed(&self) -> bool {
        self.incident.signals.iter().any(|sent| sent.signal == Signal::SIGKILL.as_str())
    }

    pub fn grace_end(&self) -> Option<Duration> {
        self.grace_end
    }

    /// The signal has had its time, and the loop goes on.
    pub fn outlast_grace(&mut self, history: &CpuHistory) {
        self.grace_end = None;
        self.settling_since = Some(history.latest());
    }

    /// For a loop that goes down with another thread's, in the same process.
    pub fn share_action(&mut self, other: &Self) {
        let shift = 1e3 * (other.opened.as_secs_f64() - self.opened.as_secs_f64());
        let shifted = |sent: &SentSignal| SentSignal { at_ms: (sent.at_ms + shift).round(), ..sent.clone() };
        self.incident.signals = other.incident.signals.iter().map(shifted).collect();
        self.incident.action.clone_from(&other.incident.action);
        (self.incident.withheld, self.grace_end) = (None, other.grace_end);
    }

    pub fn conclude(&mut self, ending: Ending, history: &CpuHistory) {
        let now = history.latest();
        self.incident.outcome = match ending {
            _ if self.grace_end.is_some() || self.was_killed() => Outcome::Ended,
            Ending::LeftLoop => Outcome::Recovered,
            Ending::ProcessExited => Outcome::EndedByOther,
        };
        self.incident.duration_ms = milliseconds(now.at - self.opened);
        self.incident.cpu.cpu_after_percent = (ending == Ending::ProcessExited).then_some(0.0);
        self.settling_since = Some(now);
    }

    /// When there will be news to tell.
    pub fn settles_at(&self) -> Option<Duration> {
        self.settling_since.map(|since| since.at + AFTER)
    }

    /// Completes CPU after. The incident is then ready to be told.
    pub fn settle(&mut self, history: &CpuHistory) {
        if let Some(since) = self.settling_since.take() {
            let (now, cpu) = (history.latest(), &mut self.incident.cpu);
            cpu.cpu_after_percent = now.percent_since(&since).or(cpu.cpu_after_percent);
            cpu.host_cpu_after_percent = now.host_percent_since(&since);
        }
        self.chart(history);
    }

    fn chart(&mut self, history: &CpuHistory) {
        self.incident.cpu.cpu_history = history.points(self.stuck.at.saturating_sub(LEAD_IN), self.opened);
    }
}
