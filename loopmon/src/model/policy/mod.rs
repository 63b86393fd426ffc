//! What the operator wants done about a loop.

pub mod settings;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use nix::sys::signal::Signal;
use wildmatch::WildMatch;

use super::Verdict;

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub action: Action,
    pub first_signal: Signal,
    pub grace: Duration,
    pub act_on: Vec<Verdict>,
    pub patience: Duration,
    /// Functions, thread names and fingerprints that are never acted on.
    pub ignore: Vec<WildMatch>,
    /// Processes that are never signalled, by executable or name.
    pub never: Vec<WildMatch>,
    pub limit: Option<Duration>,
    pub rate_limit: RateLimit,
    pub bound: BoundRule,
    /// By function, what stands in for an `auto` bound until it has been learned.
    pub first_bounds: BTreeMap<String, Duration>,
    pub rule: Rule,
    /// What the probes may cost one process, in percent of one core. Infinite for no limit.
    pub overhead: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Report,
    /// Left to the operator.
    Ask,
    /// The first signal, then SIGKILL after the grace.
    Terminate,
    Kill,
    Stop,
    /// Sent to the looping thread.
    Signal(Signal),
}

impl Action {
    pub fn sends_signal(self) -> bool {
        !matches!(self, Self::Report | Self::Ask)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Report => "report",
            Self::Ask => "ask",
            Self::Terminate => "terminate",
            Self::Kill => "kill",
            Self::Stop => "stop",
            Self::Signal(signal) => signal.as_str(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    pub actions: usize,
    pub window: Duration,
}

/// When a call is overdue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoundRule {
    Auto,
    /// The upper end of the mean's 95% confidence interval, as in the dissertation.
    Emti,
    Fixed(Duration),
}

/// How marked variables are judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Together, and against their comparisons.
    Exit,
    /// Any repeating, rising or falling variable condemns an overdue call, as in the dissertation.
    Paper,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            action: Action::Report,
            first_signal: Signal::SIGTERM,
            grace: Duration::from_secs(5),
            act_on: vec![Verdict::Infinite, Verdict::Repeating, Verdict::Runaway],
            patience: Duration::from_secs(10),
            ignore: Vec::new(),
            never: Vec::new(),
            limit: None,
            rate_limit: RateLimit { actions: 20, window: Duration::from_secs(300) },
            bound: BoundRule::Auto,
            first_bounds: BTreeMap::new(),
            rule: Rule::Exit,
            overhead: 1.0,
        }
    }
}
