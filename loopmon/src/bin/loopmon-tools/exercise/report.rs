//! What a run found.

use std::time::Duration;

use loopmon_inputs::Class;
use serde::Serialize;

use super::Input;
use super::inputs::Phase;
use super::subject::Attempt;
use crate::model::{Incident, IncidentKind, ThreadReport, milliseconds};

/// Of one service's inputs and their commands. Past it, only the start of an input that was answered is kept.
const MOST_KEPT_BYTES: usize = 64 << 20;
const KEPT_START: usize = 100;

#[derive(Serialize)]
pub struct Report {
    pub schema: u32,
    pub seed: u64,
    /// The most reliable first.
    pub services: Vec<Service>,
    pub loops: Vec<Hang>,
    pub untested: Vec<Untested>,
    /// Why the run did not finish, or proves nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// An operation, or a part of one, about which the run says nothing.
#[derive(Serialize)]
pub struct Untested {
    pub operation: String,
    pub reason: String,
}

#[derive(Default, Serialize)]
pub struct Service {
    /// Its URL, or the command.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// It could no longer reach the threshold, so the rest was not sent.
    pub eliminated: bool,
    /// Learned from the training rows' times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound_ms: Option<f64>,
    /// Inputs that were not sent, because others like them had hung.
    pub skipped: usize,
    pub inputs: Vec<Trial>,
    #[serde(skip)]
    kept_bytes: usize,
}

/// One loop, deadlock or stall, with every input that reached it.
#[derive(Serialize)]
pub struct Hang {
    pub fingerprint: String,
    /// `None` if no input was waiting for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub smallest: Option<Trial>,
    pub inputs: Vec<Trial>,
    /// That of the smallest input.
    pub incident: Incident,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Ended,
    Slow,
    /// It led to a loop, a deadlock or a stall.
    Looped,
    /// It had no answer in time, and no cause was found.
    TimedOut,
    /// The connection broke, or the command crashed.
    Failed,
}

#[derive(Clone, Serialize)]
pub struct Trial {
    pub phase: Phase,
    pub operation: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// As text, since JSON has no NaN.
    pub input: String,
    pub class: Class,
    pub outcome: Fate,
    pub time_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// A valid input was answered, or a faulty one refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// That of its hang.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<IncidentKind>,
    /// It was not answered, for a cause that `--ignore` names.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
    /// For one that timed out, the last thread that the watch looked at meanwhile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<Box<ThreadReport>>,
    pub reproduce: String,
    /// `input` is only its start, and `reproduce` is empty.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shortened: bool,
    #[serde(skip)]
    pub is_refusal: bool,
}

impl Report {
    pub fn has_hang(&self) -> bool {
        !self.loops.is_empty() || self.unanswered().next().is_some()
    }

    /// The inputs that hung with no incident to show why.
    pub fn unanswered(&self) -> impl Iterator<Item = &Trial> {
        let all = self.services.iter().flat_map(|service| &service.inputs);
        all.filter(|trial| trial.outcome == Fate::TimedOut && !trial.ignored)
    }

    pub fn hang_of(&mut self, incident: Incident) -> &mut Hang {
        let index = self.loops.iter().position(|hang| hang.fingerprint == incident.fingerprint);
        let index = index.unwrap_or_else(|| {
            self.loops.push(Hang {
                fingerprint: incident.fingerprint.clone(),
                smallest: None,
                inputs: Vec::new(),
                incident,
            });
            self.loops.len() - 1
        });
        &mut self.loops[index]
    }
}

impl Service {
    pub fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    /// One that was eliminated stands below all that were not.
    pub fn standing(&self) -> f64 {
        self.score.unwrap_or(0.0) - if self.eliminated { 2.0 } else { 0.0 }
    }

    pub fn add(&mut self, mut trial: Trial) {
        self.kept_bytes += trial.input.len() + trial.reproduce.len();
        let is_answered = matches!(trial.outcome, Fate::Ended | Fate::Slow);
        if self.kept_bytes > MOST_KEPT_BYTES && is_answered {
            (trial.input, trial.reproduce) = (trial.input.chars().take(KEPT_START).collect(), String::new());
            trial.shortened = true;
        }
        self.inputs.push(trial);
    }

    pub fn count(&self, test: impl Fn(&Trial) -> bool) -> usize {
        self.inputs.iter().filter(|trial| test(trial)).count()
    }
}

impl Trial {
    pub fn new(input: &Input, attempt: &Attempt, bound: Duration) -> Self {
        let answer = attempt.answer.as_ref().filter(|_| attempt.news.hang.is_none());
        let outcome = match answer {
            None if attempt.news.hang.is_some() => Fate::Looped,
            None => Fate::TimedOut,
            Some(Err(_)) => Fate::Failed,
            Some(Ok(_)) if attempt.news.was_overdue || attempt.time > bound => Fate::Slow,
            Some(Ok(_)) => Fate::Ended,
        };
        let (error, answer) =
            (answer.and_then(|answer| answer.as_ref().err()), answer.and_then(|answer| answer.as_ref().ok()));
        Self {
            phase: input.phase,
            operation: input.operation.clone(),
            line: input.line,
            input: input.value.to_string(),
            class: input.class,
            outcome,
            time_ms: milliseconds(attempt.time),
            status: answer.map(|answer| answer.status),
            error: error.cloned(),
            passed: match input.class {
                Class::Valid => Some(answer.is_some_and(|answer| answer.is_success)),
                Class::Uncertain => None,
                Class::Faulty => Some(answer.is_some_and(|answer| answer.is_refusal)),
            },
            fingerprint: attempt.news.hang.as_ref().map(|hang| hang.fingerprint.clone()),
            kind: attempt.news.hang.as_ref().map(|hang| hang.kind),
            ignored: outcome == Fate::TimedOut && attempt.news.is_ignored,
            thread: attempt.news.suspect.clone().filter(|_| outcome == Fate::TimedOut),
            reproduce: attempt.reproduce.clone(),
            shortened: false,
            is_refusal: answer.is_some_and(|answer| answer.is_refusal),
        }
    }

    pub fn has_hung(&self) -> bool {
        matches!(self.outcome, Fate::Looped | Fate::TimedOut)
    }

    /// `rows.csv:3`, or `GET /orders`.
    pub fn source(&self) -> String {
        self.line.map_or(self.operation.clone(), |line| format!("{}:{line}", self.operation))
    }

    /// What became of it, in a word or two.
    pub fn word(&self) -> &'static str {
        match (self.outcome, self.kind) {
            (Fate::Ended, _) => "ended",
            (Fate::Slow, _) => "slow",
            (Fate::Looped, Some(IncidentKind::Deadlock)) => "deadlocked",
            (Fate::Looped, Some(IncidentKind::Stall)) => "stalled",
            (Fate::Looped, _) => "looped",
            (Fate::TimedOut, _) if self.ignored => "ignored",
            (Fate::TimedOut, _) => "timed out",
            (Fate::Failed, _) => "failed",
        }
    }

    /// The same with its status or its error.
    pub fn result(&self) -> String {
        let word = self.word();
        let detail = match (self.status, self.passed, self.class) {
            (Some(status), Some(false), Class::Valid) => Some(format!("{status}, for a valid input")),
            (Some(status), Some(false), _) => Some(format!("{status}, for a faulty input")),
            (status, ..) => status.map(|status| status.to_string()).or(self.error.clone()),
        };
        detail.map_or(word.into(), |detail| format!("{word} ({detail})"))
    }
}
