//! An incident while it is followed to its outcome.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::{CpuHistory, CpuSample};
use crate::model::{Action, Incident, IncidentKind, Outcome, Policy, SentSignal, milliseconds};

/// How long CPU is measured for after an outcome.
const AFTER: Duration = Duration::from_millis(500);
/// How much of the time before the loop its chart shows.
const LEAD_IN: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The thread got out of the loop, or its call returned.
    LeftLoop,
    ProcessExited,
}

#[derive(Debug)]
pub struct Case {
    pub incident: Incident,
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
        let mut case =
            Self { incident, opened: history.latest().at, stuck, grace_end: None, settling_since: None };
        case.note_still_stuck(history);
        case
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
        self.incident.action = policy.action.to_string();
        (self.incident.due, self.incident.withheld) = (true, None);
        let is_stop = policy.action == Action::Stop;
        self.grace_end = (!is_stop).then_some(now.at + policy.grace);
        self.settling_since = is_stop.then_some(now);
    }

    pub fn was_signalled(&self) -> bool {
        !self.incident.signals.is_empty()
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
