//! Sends inputs to a service under a watch, one at a time, so that a hang can be put down to its input.

mod child;
mod guard;
mod http;
mod inputs;
mod junit;
mod reach;
mod report;
mod score;
mod shell;
mod skips;
mod subject;

use std::collections::HashSet;
use std::time::Duration;

pub use self::http::Client;
use anyhow::{Result, ensure};
pub use guard::Guard;
use indicatif::ProgressBar;
pub use inputs::{Input, Inputs, Phase};
pub use junit::{Words, junit};
pub use loopmon::cli::tools::exercise::{Url, Weights};
pub use reach::Reach;
pub use report::{Fate, Hang, Report, Service, Trial, Untested};
pub use subject::{Program, Subject};

use self::score::Score;
use self::skips::Skips;
use crate::model::{BoundRule, CallStatistics, Incident, milliseconds};
use crate::timing;

/// In shrinking one input. A try that hangs takes a second or more, and one that ends takes no time.
const MOST_TRIES: usize = 40;
const MOST_HANGING_TRIES: usize = 3;

pub struct Exercise<'a> {
    pub subject: Subject,
    pub inputs: &'a Inputs,
    pub weights: Weights,
    pub threshold: Option<f64>,
    /// Of one parameter's values, after which the rest are skipped.
    pub most_hangs: usize,
    pub progress: ProgressBar,
    pub report: Report,
}

impl Exercise<'_> {
    /// What was found until an error stays in the report.
    pub fn run(&mut self, url: Option<&Url>) -> Result<()> {
        let planned: Vec<_> = self.inputs.for_url(url)?.map(|input| input.class).collect();
        self.report.services.push(Service::new(url.map_or_else(|| self.subject.name(), Url::to_string)));
        self.progress.inc_length(planned.len() as u64);
        let mut score = Score::new(self.weights, planned.into_iter());
        let (mut skips, mut trained) = (Skips::new(self.most_hangs), CallStatistics::default());
        for input in self.inputs.for_url(url)? {
            self.progress.inc(1);
            if skips.covers(&input) {
                skips.note_skip(&input);
                score.skip(input.class);
                self.service().skipped += 1;
                continue;
            }
            let (trial, incident) = self.try_one(&input, timing::bound(&trained, BoundRule::Auto))?;
            if input.phase == Phase::Training && matches!(trial.outcome, Fate::Ended | Fate::Slow) {
                trained.record(Duration::from_secs_f64(trial.time_ms / 1e3));
            }
            if trial.has_hung() {
                skips.note_hang(&input);
            }
            score.add(input.class, trial.passed == Some(true));
            self.service().score = score.value();
            self.service().add(trial.clone());
            if let Some(incident) = incident {
                self.note_hang(incident, &input, trial, url)?;
            }
            if self.threshold.is_some_and(|threshold| score.best_possible() < threshold) {
                self.service().eliminated = true;
                break;
            }
        }
        self.service().bound_ms =
            (trained.calls() > 0).then(|| milliseconds(timing::bound(&trained, BoundRule::Auto)));
        Ok(())
    }

    pub fn finish(mut self) -> Report {
        self.progress.finish_and_clear();
        for incident in self.subject.finish() {
            self.report.hang_of(incident);
        }
        self.report.services.sort_by(|a, b| b.standing().total_cmp(&a.standing()));
        self.report
    }

    fn service(&mut self) -> &mut Service {
        self.report.services.last_mut().expect("a run starts by adding one")
    }

    fn try_one(&mut self, input: &Input, bound: Duration) -> Result<(Trial, Option<Incident>)> {
        let attempt = self.subject.attempt(input)?;
        ensure!(!self.subject.is_interrupted(), "it was interrupted");
        Ok((Trial::new(input, &attempt, bound), attempt.news.hang))
    }

    fn note_hang(
        &mut self,
        incident: Incident,
        input: &Input,
        trial: Trial,
        url: Option<&Url>,
    ) -> Result<()> {
        let hang = self.report.hang_of(incident.clone());
        hang.inputs.push(trial.clone());
        if hang.smallest.is_none() {
            hang.smallest = Some(trial);
            self.shrink(input.clone(), incident, url)?;
        }
        Ok(())
    }

    /// Takes each simpler input that reaches the same hang.
    fn shrink(&mut self, mut input: Input, incident: Incident, url: Option<&Url>) -> Result<()> {
        let sent = self.service().inputs.iter().filter(|trial| trial.operation == input.operation);
        let mut tried: HashSet<String> = sent.map(|trial| trial.input.clone()).collect();
        let mut hanging = 0;
        for _ in 0..MOST_TRIES {
            let simpler = self.inputs.simpler(&input, url).find(|less| tried.insert(less.value.to_string()));
            let Some(simpler) = simpler else { break };
            let (trial, found) = self.try_one(&simpler, Duration::MAX)?;
            hanging += usize::from(trial.has_hung());
            if let Some(found) = found {
                let is_same = found.fingerprint == incident.fingerprint;
                let hang = self.report.hang_of(found.clone());
                hang.inputs.push(trial.clone());
                if is_same || hang.smallest.is_none() {
                    (hang.smallest, hang.incident) = (Some(trial), found);
                }
                input = if is_same { simpler } else { input };
            }
            if hanging == MOST_HANGING_TRIES {
                break;
            }
        }
        Ok(())
    }
}
