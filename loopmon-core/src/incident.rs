//! An incident's life, from the first look that finds a thread stuck to its outcome.

use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;

use crate::authorize::HeldCall;
use crate::model::{
    Action, Call, CpuHistory, CpuSample, Incident, IncidentKind, Outcome, Policy, SentSignal, Step,
    USUAL_WAIT, milliseconds, settings,
};
use crate::schedule::BackOff;
use crate::supervisor::Order;

/// How long CPU is measured for after an outcome.
const AFTER: Duration = Duration::from_millis(500);
/// How much of the time before the loop its chart shows.
const LEAD_IN: Duration = Duration::from_secs(2);
/// A loop may catch what is thrown into it, or its cleanup may be stuck in its turn.
const MOST_CANCELS: usize = 3;
/// What a cancelled call is given to unwind, before a look that may lead to another try.
pub const UNWINDING: Duration = Duration::from_millis(300);
const QUESTION_INTERVALS: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(600);

/// Names an incident from its opening. The store gives it its public id a moment later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IncidentKey(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The patience is running.
    Open,
    /// The action has fallen due, and the `before` hook is running.
    Hook,
    /// The action has fallen due, and may rest on a look that began at `since` or later. An incident stays
    /// here while its action is to report or to ask, or is withheld.
    Due {
        since: Duration,
    },
    /// A signal has been sent. An ending before `until` is put down to it.
    Grace {
        taken: Taken,
        until: Duration,
    },
    /// A signal has had its time, or was SIGSTOP, and the loop is still there.
    Signalled(Taken),
    Closed,
}

/// An action whose first step has been taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Taken {
    pub action: Action,
    /// The operator called for it, and not the policy.
    pub is_ordered: bool,
}

impl State {
    pub fn taken(self) -> Option<Taken> {
        match self {
            Self::Grace { taken, .. } | Self::Signalled(taken) => Some(taken),
            Self::Open | Self::Hook | Self::Due { .. } | Self::Closed => None,
        }
    }

    pub fn grace_end(self) -> Option<Duration> {
        if let Self::Grace { until, .. } = self { Some(until) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The thread got out of the loop, or its call returned.
    LeftLoop,
    ProcessExited,
}

#[derive(Debug)]
pub struct OpenIncident {
    pub key: IncidentKey,
    pub state: State,
    /// What is stored and told.
    pub record: Incident,
    /// The call in which the thread was last found stuck. If that returns, it is stuck no more.
    pub call: Option<Call>,
    /// The call that a stall or an order is about. It is not stored.
    pub held_call: Option<HeldCall>,
    /// When each of the requests that the record names was read, until it is answered.
    pub requests_started: Vec<Duration>,
    /// An operator's order that waits for its answer, and when it was given.
    pub order: Option<(Order, Duration)>,
    pub doubts: Doubts,
    opened: Duration,
    /// The first sample of the time that the thread was stuck.
    stuck: CpuSample,
    /// While there is news to tell, where the measurement of CPU after began.
    news_since: Option<CpuSample>,
    last_step: Duration,
    /// The user was told of it, though no action was due.
    is_announced: bool,
    /// When to ask again, and how long the last wait was.
    next_question: (Duration, Duration),
}

/// What has spoken against the incident lately.
#[derive(Debug, Default)]
pub struct Doubts {
    /// Looks in a row that found no loop.
    pub calm_looks: u32,
    pub failed_checks: u32,
    /// No look is hastened before this, so that a verdict which comes and goes cannot use up the budget.
    pub retry_at: Duration,
    back_off: BackOff,
}

impl Doubts {
    pub fn put_off(&mut self, now: Duration) {
        self.retry_at = now + self.back_off.next_wait();
    }
}

impl OpenIncident {
    pub fn open(key: IncidentKey, record: Incident, stuck: CpuSample, now: Duration) -> Self {
        let (call, order, doubts, news_since, next_question) = Default::default();
        Self {
            key,
            state: State::Open,
            record,
            call,
            held_call: None,
            requests_started: Vec::new(),
            order,
            doubts,
            opened: now,
            stuck,
            news_since,
            last_step: now,
            is_announced: false,
            next_question,
        }
    }

    /// Takes up a stored incident that was left open. A signal that was sent gets its grace anew.
    pub fn resume(
        key: IncidentKey,
        record: Incident,
        policy: &Policy,
        now: CpuSample,
        wall: SystemTime,
    ) -> Self {
        let known_age = Duration::try_from_secs_f64(record.duration_ms / 1e3).unwrap_or_default();
        let age = wall.duration_since(record.opened).unwrap_or_default().max(known_age);
        let is_ordered = record.trail.as_ref().is_some_and(|trail| trail.is_ordered);
        let state = match settings::action(&record.action).ok().filter(|_| !record.signals.is_empty()) {
            Some(Action::Cancel) if record.not_cancelled.is_some() => State::Open,
            Some(action) => after_signal(Taken { action, is_ordered }, policy, now.at),
            None if record.due => State::Due { since: Duration::ZERO },
            None => State::Open,
        };
        Self { state, ..Self::open(key, record, now, now.at.saturating_sub(age)) }
    }

    /// Brings CPU before up to date. A signal or an outcome fixes it.
    pub fn note_still_stuck(&mut self, history: &CpuHistory) {
        let (now, cpu) = (history.latest(), &mut self.record.cpu);
        cpu.cpu_before_percent = now.percent_since(&self.stuck);
        cpu.host_cpu_before_percent = now.host_percent_since(&self.stuck);
        self.record.duration_ms = self.age_ms(now.at);
        self.chart(history);
    }

    /// What was only reported turns out to be something else, which falls due in its own time.
    pub fn explain_as(&mut self, kind: IncidentKind) {
        (self.record.kind, self.record.due, self.record.withheld) = (kind, false, None);
        (self.news_since, self.is_announced) = (None, false);
    }

    /// For one whose action will never fall due. It is told once.
    pub fn announce(&mut self, history: &CpuHistory) {
        if !std::mem::replace(&mut self.is_announced, true) && !self.record.due {
            self.news_since.get_or_insert(history.latest());
        }
    }

    /// The action is due, and will not be taken. Returns whether that is news.
    pub fn withhold(&mut self, objection: Option<String>, history: &CpuHistory) -> bool {
        let is_news = !self.record.due || self.record.withheld != objection;
        (self.record.due, self.record.withheld) = (true, objection);
        if is_news {
            self.news_since = Some(history.latest());
        }
        is_news
    }

    /// What the policy calls for, now that cancelling may have been ruled out.
    pub fn planned_action(&self, policy: &Policy) -> Action {
        let has_failed = policy.action == Action::Cancel && self.record.not_cancelled.is_some();
        if has_failed { policy.or_else } else { policy.action }
    }

    pub fn is_being_cancelled(&self) -> bool {
        self.state.taken().is_some_and(|taken| taken.action == Action::Cancel)
    }

    /// From here on it stands as if nothing had been done, so `--or-else` passes every guard anew.
    pub fn give_up_cancelling(&mut self, why: String) {
        self.record.not_cancelled = Some(why);
        self.record.due &= !self.is_being_cancelled();
        if self.is_being_cancelled() || matches!(self.state, State::Due { .. }) {
            self.state = State::Open;
        }
    }

    /// Without a call that shows it, the thread may be at its next piece of work in the same function.
    pub fn is_in_same_call(&self) -> bool {
        self.call.as_ref().is_some_and(Call::holds_worker)
    }

    pub fn awaits_answer(&self, policy: &Policy) -> bool {
        self.planned_action(policy) == Action::Ask
            && self.record.due
            && self.record.withheld.is_none()
            && self.state.taken().is_none()
    }

    /// At once, then after the patience, and then ever less often.
    pub fn is_time_to_ask(&mut self, policy: &Policy, now: Duration) -> bool {
        let (due, waited) = self.next_question;
        if now >= due {
            let wait = (2 * waited).max(policy.patience.unwrap_or(USUAL_WAIT));
            let wait = wait.clamp(*QUESTION_INTERVALS.start(), *QUESTION_INTERVALS.end());
            self.next_question = (now + wait, wait);
        }
        now >= due
    }

    pub fn note_signal(&mut self, step: Step, taken: Taken, policy: &Policy, history: &CpuHistory) {
        let now = history.latest();
        let sent = SentSignal { signal: step.name().into(), at_ms: self.age_ms(now.at) };
        self.record.signals.push(sent);
        self.record.action = taken.action.to_string();
        self.record.trail.iter_mut().for_each(|trail| trail.is_ordered = taken.is_ordered);
        (self.record.due, self.record.withheld) = (true, None);
        // All the tries at cancelling share one grace.
        if !(step == Step::Cancel && self.is_being_cancelled()) {
            self.state = after_signal(taken, policy, now.at);
        }
        self.last_step = now.at;
        self.news_since = self.state.grace_end().is_none().then_some(now);
    }

    /// The step that is still to come. A reload can call it off, but cannot add one to another action.
    pub fn second_step(&self, policy: &Policy) -> Option<Step> {
        let is_wanted = |taken: &Taken| taken.is_ordered || taken.action == self.planned_action(policy);
        let taken = self.state.taken().filter(is_wanted)?;
        match taken.action {
            Action::Cancel if taken.is_ordered && !self.is_in_same_call() => None,
            Action::Cancel => (self.record.signals.len() < MOST_CANCELS).then_some(Step::Cancel),
            action => action.second_step().filter(|_| !self.was_killed()),
        }
    }

    /// A look that began earlier does not show that the last step has failed.
    pub fn next_step_after(&self) -> Duration {
        match self.is_being_cancelled() {
            true => self.last_step + UNWINDING,
            false => self.state.grace_end().unwrap_or_default(),
        }
    }

    pub fn was_killed(&self) -> bool {
        self.record.signals.iter().any(|sent| sent.signal == Signal::SIGKILL.as_str())
    }

    /// The signal has had its time, and the loop goes on.
    pub fn outlast_grace(&mut self, history: &CpuHistory) {
        if let State::Grace { taken, .. } = self.state {
            (self.state, self.news_since) = (State::Signalled(taken), Some(history.latest()));
        }
    }

    /// For a loop that goes down with another thread's, in the same process.
    pub fn share_action(&mut self, other: &Self) {
        let shift = 1e3 * (other.opened.as_secs_f64() - self.opened.as_secs_f64());
        let shifted = |sent: &SentSignal| SentSignal { at_ms: (sent.at_ms + shift).round(), ..sent.clone() };
        // It may have had steps of its own, and some of the other's already.
        let signals = &mut self.record.signals;
        signals.extend(other.record.signals.iter().map(shifted));
        signals.sort_by(|a, b| a.at_ms.total_cmp(&b.at_ms));
        signals.dedup_by(|a, b| a.signal == b.signal && a.at_ms - b.at_ms <= 1.0);
        self.record.action.clone_from(&other.record.action);
        let is_ordered = other.state.taken().is_some_and(|taken| taken.is_ordered);
        self.record.trail.iter_mut().for_each(|trail| trail.is_ordered = is_ordered);
        (self.record.withheld, self.state) = (None, other.state);
    }

    pub fn close(&mut self, ending: Ending, history: &CpuHistory) {
        let now = history.latest();
        self.record.outcome = match ending {
            Ending::LeftLoop if self.is_being_cancelled() => Outcome::Cancelled,
            _ if self.state.grace_end().is_some() || self.was_killed() => Outcome::Ended,
            Ending::LeftLoop => Outcome::Recovered,
            Ending::ProcessExited => Outcome::EndedByOther,
        };
        self.record.process_survived = ending == Ending::LeftLoop
            && [Outcome::Ended, Outcome::Cancelled].contains(&self.record.outcome)
            && !self.was_killed();
        self.record.duration_ms = self.age_ms(now.at);
        self.record.cpu.cpu_after_percent = (ending == Ending::ProcessExited).then_some(0.0);
        (self.state, self.news_since) = (State::Closed, Some(now));
    }

    /// Whether the user has yet to hear how it stands.
    pub fn is_untold(&self) -> bool {
        !(self.record.due || self.is_announced)
            || self.state.grace_end().is_some()
            || self.news_since.is_some()
    }

    /// When CPU after can be measured, and the incident's news told.
    pub fn news_at(&self) -> Option<Duration> {
        self.news_since.map(|since| since.at + AFTER)
    }

    /// Completes CPU after.
    pub fn finish_news(&mut self, history: &CpuHistory) {
        self.measure_news(history);
        self.mark_told();
    }

    pub fn mark_told(&mut self) {
        self.news_since = None;
    }

    pub fn measure_news(&mut self, history: &CpuHistory) {
        if let Some(since) = self.news_since {
            let (now, cpu) = (history.latest(), &mut self.record.cpu);
            cpu.cpu_after_percent = now.percent_since(&since).or(cpu.cpu_after_percent);
            cpu.host_cpu_after_percent = now.host_percent_since(&since);
        }
        self.chart(history);
    }

    fn age_ms(&self, now: Duration) -> f64 {
        milliseconds(now.saturating_sub(self.opened))
    }

    fn chart(&mut self, history: &CpuHistory) {
        self.record.cpu.cpu_history = history.points(self.stuck.at.saturating_sub(LEAD_IN), self.opened);
    }
}

/// A stopped process is not meant to end, so it has no grace.
fn after_signal(taken: Taken, policy: &Policy, now: Duration) -> State {
    match taken.action {
        Action::Stop => State::Signalled(taken),
        _ => State::Grace { taken, until: now + policy.grace },
    }
}
