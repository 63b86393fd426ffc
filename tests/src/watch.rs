//! A running `loopmon watch --json`, and its events.

use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::json::parse;
use crate::{DEADLINE, Finished, Json, Pid, Process};

/// Each wait returns the earliest matching event that no wait has returned yet.
pub struct Watch {
    pub process: Process,
    pub ready: Value,
}

impl Watch {
    /// Returns once the probes are in place.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        Self::when_ready(Process::spawn(command))
    }

    #[track_caller]
    pub fn when_ready(process: Process) -> Self {
        let mut watch = Self { process, ready: Value::Null };
        watch.ready = watch.event("ready");
        watch
    }

    #[track_caller]
    pub fn event(&mut self, kind: &str) -> Value {
        self.event_where(kind, |_| true)
    }

    #[track_caller]
    pub fn event_where(&mut self, kind: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let Some(event) = self.event_within(DEADLINE, kind, wanted) else {
            panic!("the expected `{kind}` event never came")
        };
        event
    }

    /// The first event, of any kind, that is wanted.
    #[track_caller]
    pub fn first_where(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        parse(&self.process.stdout.take(DEADLINE, |line| wanted(&parse(line))).expect("the event never came"))
    }

    /// For a test that tries again when nothing comes.
    pub fn event_within(
        &mut self,
        time: Duration,
        kind: &str,
        wanted: impl Fn(&Value) -> bool,
    ) -> Option<Value> {
        let line = self.process.stdout.take(time, |line| {
            let event = parse(line);
            event["event"] == kind && wanted(&event)
        })?;
        let event = parse(&line);
        assert!(event["schema"] == 1 && event["time"].is_string(), "no schema or time in {event}");
        Some(event)
    }

    /// Every event that no wait has returned, until none has come for this long.
    pub fn take_events(&mut self, quiet: Duration) -> Vec<Value> {
        std::iter::from_fn(|| self.process.stdout.take(quiet, |_| true)).map(|line| parse(&line)).collect()
    }

    /// The verdict that calls this thread a loop.
    #[track_caller]
    pub fn loop_verdict(&mut self, tid: Pid) -> Value {
        self.event_where("verdict", |verdict| verdict["tid"] == tid && verdict.is_loop())
    }

    #[track_caller]
    pub fn incident(&mut self, outcome: &str) -> Value {
        self.event_where("incident", |incident| incident["outcome"] == outcome)
    }

    /// Ends the watch as an operator would, and checks that it exits cleanly.
    #[track_caller]
    pub fn stop(mut self) -> Finished {
        self.process.signal(Signal::SIGTERM);
        self.finish()
    }

    /// Waits for a watch whose targets are gone, and checks that it exits cleanly.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let finished = self.process.finish();
        finished.assert_code(0);
        finished
    }

    /// Ends the watch, and checks that it never called anything a loop.
    #[track_caller]
    pub fn stop_without_alarm(self) -> Finished {
        let finished = self.stop();
        let mut alarms = finished.events("incident");
        alarms.extend(finished.events("verdict").into_iter().filter(Json::is_loop));
        assert!(alarms.is_empty(), "a false alarm: {:#}", alarms[0]);
        finished
    }
}
