//! One run of `loopmon check --json`.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::{Finished, Host, Json, Pid, Process, procfs, wait_until};

pub struct Check {
    pub finished: Finished,
    /// An object for `check PID`, and an array for the other forms. Null after an error.
    pub report: Value,
    /// From starting loopmon until its answer.
    pub took: Duration,
}

impl Check {
    #[track_caller]
    pub fn run(command: &mut Command) -> Self {
        let began = Instant::now();
        Self::of(Process::spawn(command).finish(), began)
    }

    #[track_caller]
    pub(crate) fn of(finished: Finished, began: Instant) -> Self {
        let report = if finished.stdout.is_empty() { Value::Null } else { finished.json() };
        Self { finished, report, took: began.elapsed() }
    }

    /// The gravest thread of the gravest process.
    pub fn gravest(&self) -> &Value {
        &self.report.get(0).unwrap_or(&self.report)["threads"][0]
    }

    /// The gravest verdict, or `error`.
    pub fn verdict(&self) -> &str {
        self.gravest()["verdict"].as_str().unwrap_or("error")
    }

    pub fn reason(&self) -> &str {
        self.gravest()["reason"].as_str().unwrap_or(&self.finished.stderr)
    }

    #[track_caller]
    pub fn thread(&self, tid: Pid) -> &Value {
        let found = self.report.list("threads").iter().find(|thread| thread["tid"] == tid);
        found.unwrap_or_else(|| panic!("no thread {tid} in {:#}", self.report))
    }

    /// Checks the exit code too, and returns the gravest thread.
    #[track_caller]
    pub fn assert_verdict(&self, verdict: &str) -> &Value {
        assert_eq!(self.verdict(), verdict, "{:#}\n{}", self.gravest(), self.finished.stderr);
        assert_eq!(self.report.get(0).unwrap_or(&self.report)["verdict"], verdict);
        self.finished.assert_code(match verdict {
            "infinite" => 4,
            "repeating" | "runaway" | "deadlocked" => 3,
            "unknown" => 1,
            _ => 0,
        });
        self.gravest()
    }
}

impl Host {
    #[track_caller]
    pub fn check(&self, target: &Process, flags: &str) -> Check {
        Check::run(&mut self.loopmon(&format!("check --json {} {flags}", target.pid())))
    }
}

impl Process {
    /// Waits until it and its descendants have used this much more CPU, or it has exited.
    #[track_caller]
    pub fn let_run(&mut self, cpu: Duration) {
        let root = self.pid();
        let mut seen = std::collections::HashMap::new();
        // A child that has exited keeps the time that it was last seen with.
        let mut used = move || {
            for pid in procfs::family(root) {
                let most = seen.entry(pid).or_default();
                *most = procfs::cpu_time(pid).max(*most);
            }
            seen.values().sum::<Duration>()
        };
        let enough = used() + cpu;
        wait_until("it has run for long enough", || !self.is_running() || used() >= enough);
    }
}
