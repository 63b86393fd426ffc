//! Sends inputs to a service under a watch, one at a time, so that a loop can be put down to its input.

mod child;
mod guard;
mod http;
mod inputs;
mod junit;
mod report;
mod score;
mod shell;
mod subject;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

pub use self::http::Client;
use anyhow::{Result, ensure};
pub use guard::Guard;
use indicatif::ProgressBar;
pub use inputs::{Input, Inputs, Phase};
pub use junit::{Words, junit};
pub use loopmon::cli::tools::exercise::{Url, Weights};
pub use report::{Fate, Hang, Report, Service, Trial};
pub use subject::{Program, Subject};

use self::score::Score;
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
        let all = self.inputs.for_url(url)?;
        self.report.services.push(Service::new(url.map_or_else(|| self.subject.name(), Url::to_string)));
        self.progress.inc_length(all.len() as u64);
        let mut score = Score::new(self.weights, all.iter().map(|input| input.class));
        let (mut hangs, mut trained) = (HashMap::<_, usize>::new(), CallStatistics::default());
        for input in &all {
            self.progress.inc(1);
            let hangs = hangs.entry((&input.operation, &input.varied)).or_default();
            if *hangs >= self.most_hangs && input.phase == Phase::Generated {
                score.skip(input.class);
                self.service().skipped += 1;
                continue;
            }
            let (trial, incident) = self.try_one(input, timing::bound(&trained, BoundRule::Auto))?;
            if input.phase == Phase::Training && matches!(trial.outcome, Fate::Ended | Fate::Slow) {
                trained.record(Duration::from_secs_f64(trial.time_ms / 1e3));
            }
            *hangs += usize::from(matches!(trial.outcome, Fate::Looped | Fate::TimedOut));
            score.add(input.class, trial.passed == Some(true));
            self.service().score = score.value();
            self.service().inputs.push(trial.clone());
            if let Some(incident) = incident {
                self.note_hang(incident, input, trial, url)?;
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
        Ok((Trial::new(input, &attempt, bound), attempt.hang))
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

    /// Takes each simpler input that reaches the same loop.
    fn shrink(&mut self, mut input: Input, incident: Incident, url: Option<&Url>) -> Result<()> {
        let sent = self.service().inputs.iter().filter(|trial| trial.operation == input.operation);
        let mut tried: HashSet<String> = sent.map(|trial| trial.input.clone()).collect();
        let mut hanging = 0;
        for _ in 0..MOST_TRIES {
            let mut simpler = self.inputs.simpler(&input, url).into_iter();
            let Some(simpler) = simpler.find(|less| tried.insert(less.value.to_string())) else { break };
            let (trial, found) = self.try_one(&simpler, Duration::MAX)?;
            hanging += usize::from(matches!(trial.outcome, Fate::Looped | Fate::TimedOut));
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
