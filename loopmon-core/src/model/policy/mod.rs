//! What the operator wants done about a loop.

mod act_on;
pub mod settings;
mod table;

use std::fmt;
use std::time::Duration;

pub use act_on::ActOn;
use nix::sys::signal::Signal;
pub use table::{Flag, Policy, Setting};

/// The default patience, and what `auto` comes to without any history.
pub const USUAL_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Report,
    /// Left to the operator.
    Ask,
    /// Ends the stuck call, and keeps its process.
    Cancel,
    /// The first signal, then SIGKILL after the grace.
    Terminate,
    Kill,
    Stop,
    /// Sent to the looping thread.
    Signal(Signal),
}

/// One thing that is done to a process. An action takes none, one or several in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    SignalProcess(Signal),
    /// The signal's handler runs on the stuck thread.
    SignalThread(Signal),
    Cancel,
}

impl Step {
    /// As an incident records it.
    pub fn name(self) -> &'static str {
        match self {
            Self::SignalProcess(signal) | Self::SignalThread(signal) => signal.as_str(),
            Self::Cancel => "cancel",
        }
    }
}

impl Action {
    /// `None` for an action that leaves the process alone.
    pub fn first_step(self, policy: &Policy) -> Option<Step> {
        match self {
            Self::Report | Self::Ask => None,
            Self::Cancel => Some(Step::Cancel),
            Self::Terminate => Some(Step::SignalProcess(policy.first_signal)),
            Self::Kill => Some(Step::SignalProcess(Signal::SIGKILL)),
            Self::Stop => Some(Step::SignalProcess(Signal::SIGSTOP)),
            Self::Signal(signal) => Some(Step::SignalThread(signal)),
        }
    }

    /// What follows if the process is still stuck after the grace.
    pub fn second_step(self) -> Option<Step> {
        (self == Self::Terminate).then_some(Step::SignalProcess(Signal::SIGKILL))
    }

    pub fn touches_process(self) -> bool {
        !matches!(self, Self::Report | Self::Ask)
    }

    /// Whether it falls on every thread, so that one action serves all of a process's loops.
    pub fn is_process_wide(self) -> bool {
        matches!(self, Self::Terminate | Self::Kill | Self::Stop)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Report => "report",
            Self::Ask => "ask",
            Self::Cancel => "cancel",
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
