//! One check's report, graded by its case's labels.

use std::fmt;
use std::time::Duration;

use loopmon_tests::{Check, Json};
use serde_json::Value;

use super::case::{Case, Side};

pub struct Answer {
    pub verdict: String,
    /// `stalled` if any process is, and else `advancing` if any is.
    pub progress: &'static str,
    pub is_loop: bool,
    /// Any process is, a descendant included.
    pub is_deadlocked: bool,
    /// None unless the case's holder is labelled.
    pub has_holder: Option<bool>,
    /// A healthy program is said to loop or to be deadlocked, or one at work to poll when it waits for nothing.
    pub is_accusation: bool,
    pub took: Duration,
    side: Side,
    place: String,
    reason: String,
}

impl Answer {
    pub fn of(check: &Check, case: &Case) -> Self {
        let processes = check.report.as_array().map_or(std::slice::from_ref(&check.report), Vec::as_slice);
        let progress = ["stalled", "advancing"]
            .into_iter()
            .find(|progress| processes.iter().any(|process| process["progress"] == *progress));
        let gravest = check.gravest();
        let mut threads = processes.iter().filter_map(|process| process["threads"].as_array()).flatten();
        let held =
            threads.find(|thread| thread.is_loop() || thread["progress"] == "stalled").unwrap_or(gravest);
        let may_poll = case.may_poll && gravest["unless"][0].is_string();
        let is_wrong = match check.verdict() {
            "polling" => !may_poll,
            verdict => verdict == "deadlocked" || gravest.is_loop(),
        };
        let is_deadlocked = processes.iter().any(|process| process["verdict"] == "deadlocked");
        let is_accusation = match case.side() {
            Side::Hangs | Side::Deadlocks => false,
            Side::Healthy => is_wrong,
            Side::Idle => is_deadlocked || gravest.is_loop(),
        };
        Self {
            verdict: check.verdict().to_owned(),
            progress: progress.unwrap_or("unknown"),
            is_loop: gravest.is_loop(),
            is_deadlocked,
            has_holder: case.holder.as_ref().and_then(|holder| holder.is(&held["loop"])),
            is_accusation,
            took: check.took,
            side: case.side(),
            place: place(&held["loop"]).unwrap_or_default(),
            reason: held["reason"].as_str().unwrap_or(check.reason()).trim().to_owned(),
        }
    }

    pub fn is_stalled(&self) -> bool {
        self.progress == "stalled"
    }

    pub fn is_flagged(&self) -> bool {
        self.is_loop || self.is_stalled()
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mark = match self.side {
            Side::Hangs if !self.is_flagged() => "MISSED: ",
            Side::Hangs if self.has_holder == Some(false) => "WRONG HOLDER: ",
            Side::Deadlocks if !self.is_deadlocked => "MISSED: ",
            Side::Healthy | Side::Idle if self.is_accusation => "ACCUSED: ",
            Side::Healthy | Side::Idle if self.is_stalled() => "STALLED: ",
            _ => "",
        };
        let Self { verdict, progress, place, reason, .. } = self;
        write!(out, "{verdict:<11}{progress:<10}{:>5.2} s  {mark}{place}{reason}", self.took.as_secs_f64())
    }
}

fn place(frame: &Value) -> Option<String> {
    let file = frame["file"].as_str().and_then(|file| file.rsplit('/').next());
    match (frame["function"].as_str(), file.zip(frame["line"].as_u64())) {
        (function, Some((file, line))) => Some(format!("{} at {file}:{line}: ", function.unwrap_or("?"))),
        (Some(function), None) => Some(format!("{function}: ")),
        (None, None) => Some(format!("{}+{}: ", frame["module"].as_str()?, frame["offset"].as_str()?)),
    }
}
