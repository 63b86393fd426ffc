//! Which of a process's finished calls are no sample of healthy work.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::{FinishedCall, Worker};
use crate::process::Process;

#[derive(Default)]
pub struct Exclusions {
    /// When each worker was last found stuck, or waiting on a loop.
    stuck_at: HashMap<Worker, Duration>,
    /// The same for any worker.
    last_stuck: Duration,
    /// The server that each worker was last found waiting on, at work, and when.
    callees: HashMap<Worker, (Duration, Process)>,
}

impl Exclusions {
    pub fn note_stuck(&mut self, worker: Worker, now: Duration) {
        self.stuck_at.insert(worker, now);
        self.last_stuck = now;
    }

    pub fn note_callee(&mut self, worker: Worker, callee: Process, now: Duration) {
        self.callees.insert(worker, (now, callee));
    }

    pub fn keep_callees_of(&mut self, is_suspect: impl Fn(Worker) -> bool) {
        self.callees.retain(|&worker, _| is_suspect(worker));
    }

    /// It may have been the stuck one, or have queued behind it.
    pub fn excludes_request(&self, started: Duration) -> bool {
        started <= self.last_stuck
    }

    pub fn excludes(&self, call: &FinishedCall) -> bool {
        // Some other watch, or a person, may have ended it for looping.
        let has_lost =
            |(seen, callee): &(Duration, Process)| call.started < *seen && callee.live_thread().is_err();
        self.callees.get(&call.worker).is_some_and(has_lost)
            || self.stuck_at.get(&call.worker).is_some_and(|&stuck| call.started <= stuck)
    }
}
