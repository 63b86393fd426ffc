//! When one suspect is looked at next.

use std::time::Duration;

use super::new_call::NewCallDetector;
use super::{BackOff, CallMark, Priority};
use crate::model::{Effort, LookId};

/// For this long after a thorough look found a call at work, brief looks will do for it.
const KNOWN_HEALTHY_FOR: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub struct LookSchedule {
    /// `Duration::MAX` while a look is under way and nothing has asked for another.
    due: Duration,
    priority: Priority,
    back_off: BackOff,
    running: Option<(LookId, Duration)>,
    /// How long the last look took.
    pub took: Duration,
    thorough_at: Option<Duration>,
    new_calls: NewCallDetector,
}

impl LookSchedule {
    pub fn new(now: Duration) -> Self {
        let (back_off, running, took, thorough_at, new_calls) = Default::default();
        Self { due: now, priority: Priority::First, back_off, running, took, thorough_at, new_calls }
    }

    /// `None` while a look is under way.
    pub fn next(&self) -> Option<(Priority, Duration)> {
        self.running.is_none().then_some((self.priority, self.due))
    }

    pub fn running(&self) -> Option<LookId> {
        self.running.map(|(look, _)| look)
    }

    pub fn is_known_healthy(&self, now: Duration) -> bool {
        self.thorough_at.is_some_and(|then| now < then + KNOWN_HEALTHY_FOR)
    }

    /// Asks for a look by `time`, and starts the back-off afresh.
    pub fn hasten(&mut self, time: Duration, priority: Priority) {
        (self.due, self.priority) = (self.due.min(time), self.priority.min(priority));
        (self.back_off, self.thorough_at) = Default::default();
    }

    /// Asks for a look at `time`, and none before.
    pub fn fix(&mut self, time: Duration, priority: Priority) {
        self.due = time;
        self.hasten(time, priority);
    }

    pub fn begin(&mut self, look: LookId, effort: Effort, now: Duration) {
        self.new_calls.note_look(effort.is_thorough() || !self.is_known_healthy(now));
        (self.running, self.due, self.priority) = (Some((look, now)), Duration::MAX, Priority::Routine);
        self.thorough_at = effort.is_thorough().then_some(now).or(self.thorough_at);
    }

    /// The look that began then had its time, but could not use it.
    pub fn note_inconclusive(&mut self, began: Duration) {
        self.thorough_at.take_if(|at| *at == began);
    }

    /// Returns when the look began. Whatever it reports later is not this suspect's any more.
    pub fn end(&mut self, now: Duration) -> Option<Duration> {
        let (_, began) = self.running.take()?;
        self.took = now - began;
        self.due = self.due.min(now + self.back_off.next_wait());
        Some(began)
    }

    /// Asks for a first look, and says so, if the thread has gone on to another call that lasts.
    pub fn sees_new_call(&mut self, at: Duration, marks: &[(CallMark, u64)]) -> bool {
        // A look's pauses count as sleeps.
        let is_usable = |(mark, _): &&(CallMark, u64)| *mark != CallMark::Sleeps || self.running.is_none();
        let is_new = self.new_calls.observe(at, marks.iter().filter(is_usable).copied());
        if is_new {
            self.hasten(at, Priority::First);
        }
        is_new
    }
}
