//! Whether inputs got as far as the code that they are meant to test. A run in which none did proves nothing.

use std::collections::BTreeMap;

use loopmon_inputs::Class;

use super::{Fate, Phase, Report, Trial, Untested};

pub struct Reach {
    /// The statuses that the user says come from a handler.
    pub handled: Vec<i32>,
    /// Where the description says that its paths start.
    pub base_path: Option<String>,
    pub is_http: bool,
}

impl Reach {
    /// Lists each operation that was never reached. If nothing at all was, that is the run's error.
    pub fn judge(&self, report: &mut Report) {
        let all: Vec<_> = report.services.iter().flat_map(|service| &service.inputs).collect();
        if let Some(why) = self.why_not(&all) {
            report.error.get_or_insert(format!("no input reached a handler: {why}"));
            return;
        }
        for service in &report.services {
            let trials: Vec<_> = service.inputs.iter().collect();
            for alike in trials.chunk_by(|a, b| a.operation == b.operation) {
                let place =
                    if report.services.len() > 1 { format!(" at {}", service.name) } else { String::new() };
                report.untested.extend(self.why_not(alike).map(|why| Untested {
                    operation: alike[0].operation.clone(),
                    reason: format!("no input reached its handler{place}: {why}"),
                }));
            }
        }
    }

    fn why_not(&self, trials: &[&Trial]) -> Option<String> {
        if trials.iter().any(|trial| self.has_reached(trial)) {
            return None;
        }
        // A faulty input is meant to be refused, so the others tell more.
        let mut counts = BTreeMap::<_, (usize, usize)>::new();
        for trial in trials {
            let (telling, all) = counts.entry(trial.status).or_default();
            (*telling, *all) = (*telling + usize::from(trial.class != Class::Faulty), *all + 1);
        }
        let (status, (_, count)) = counts.into_iter().max_by_key(|&(_, counts)| counts)?;
        let Some(status) = status else {
            return trials
                .iter()
                .find_map(|trial| Some(format!("no answer could be read: {}", trial.error.as_ref()?)));
        };
        Some(format!(
            "{count} of {} answers were {status}. {}. If the handler itself gives {status}, add `--handled {status}`",
            trials.len(),
            self.cause(status)
        ))
    }

    fn has_reached(&self, trial: &Trial) -> bool {
        match trial.status {
            None => trial.outcome != Fate::Failed || !self.is_http,
            Some(status) if self.handled.contains(&status) => true,
            // A shell gives these for a command that it cannot run.
            Some(status) if !self.is_http => !matches!(status, 126 | 127),
            Some(300..=303 | 305..=399 | 401 | 403..=407 | 415 | 421 | 426 | 429 | 501..=504) => false,
            // The user's own rows may be meant to be refused.
            Some(400 | 422 | 500) => trial.phase != Phase::Generated || !trial.is_refusal,
            Some(_) => true,
        }
    }

    fn cause(&self, status: i32) -> String {
        match (status, &self.base_path) {
            (404, Some(base)) => return format!("The description's paths start at {base}, so --url may need to end with that"),
            (404, None) => "--url may lack a prefix, or have one too many, or the test data may be missing",
            (126 | 127, _) => "The command could not find or run a program",
            (401 | 403 | 407, _) => "The service wants credentials: give them with --header",
            (300..=399, _) => "Redirects are not followed: give their target as --url, or any credentials with --header",
            (405 | 501, _) => "The service does not take this method here: check --url and --method",
            (406 | 415, _) => "The service wants another media type: set Accept or Content-Type with --header",
            (429, _) => "The service limits the rate of requests: lift that limit for the test",
            (421 | 426 | 502..=504, _) => "A proxy answered in place of the service: check --url, and that the service is up",
            _ => "The service refused even the typical input: the description may be out of date, or need examples",
        }
        .into()
    }
}
