//! The POLICY flags.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use nix::sys::signal::Signal;

use super::{Globals, flow_bounds};
use crate::model::settings::{action, bound, duration, globs, overhead, rate_limit, rule, signal, verdict};
use crate::model::{Action, BoundRule, Policy, RateLimit, Rule, Verdict};

#[derive(Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArguments {
    /// What to do about a loop: report, ask, terminate, kill, stop, or a signal to send to the looping thread
    /// [default: report]
    #[arg(long, value_parser = action)]
    action: Option<Action>,
    /// The signal that `terminate` starts with [default: SIGTERM]
    #[arg(long, value_name = "SIGNAME", value_parser = signal)]
    first_signal: Option<Signal>,
    /// How long `terminate` waits before SIGKILL [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    grace: Option<Duration>,
    /// The verdicts that call for the action; polling may be added [default: infinite,repeating,runaway]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = verdict)]
    act_on: Option<Vec<Verdict>>,
    /// How long a verdict short of proof must hold first [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    patience: Option<Duration>,
    /// A function, thread name or fingerprint that is never acted on
    #[arg(long, value_name = "GLOB")]
    ignore: Vec<String>,
    /// A process that is never signalled, by its name or its executable's
    #[arg(long, value_name = "GLOB")]
    never: Vec<String>,
    /// A backstop: act on a timed call that is still busy after this long, and record a timeout
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    limit: Option<Duration>,
    /// The most actions in a stretch of time, which stops a restart storm [default: 20/5m]
    #[arg(long, value_name = "N/DURATION", value_parser = rate_limit)]
    rate_limit: Option<RateLimit>,
    /// When a call is overdue [default: auto]
    #[arg(long, value_name = "auto|emti|DURATION", value_parser = bound)]
    bound: Option<BoundRule>,
    /// A flow file, whose bounds stand in for `auto` ones until those are learned
    #[arg(long, value_name = "FILE")]
    flow: Option<PathBuf>,
    /// How marked variables are judged; paper also ends healthy loops [default: exit]
    #[arg(long, value_name = "exit|paper", value_parser = rule)]
    rule: Option<Rule>,
    /// What timing may cost each process, of one core; hotter functions are timed in windows [default: 1%]
    #[arg(long, value_name = "PERCENT|off", value_parser = overhead)]
    overhead: Option<f64>,
}

impl PolicyArguments {
    pub fn into_policy(self, globals: &Globals) -> Result<Policy> {
        let (given, default) = (self, Policy::default());
        Ok(Policy {
            first_bounds: given
                .flow
                .map(|file| flow_bounds::first_bounds(&file, globals))
                .transpose()?
                .unwrap_or_default(),
            action: given.action.unwrap_or(default.action),
            first_signal: given.first_signal.unwrap_or(default.first_signal),
            grace: given.grace.unwrap_or(default.grace),
            act_on: given.act_on.unwrap_or(default.act_on),
            patience: given.patience.unwrap_or(default.patience),
            ignore: globs(&given.ignore),
            never: globs(&given.never),
            limit: given.limit,
            rate_limit: given.rate_limit.unwrap_or(default.rate_limit),
            bound: given.bound.unwrap_or(default.bound),
            overhead: given.overhead.unwrap_or(default.overhead),
            rule: given.rule.unwrap_or(default.rule),
        })
    }
}
