//! How long a finding must hold, where the policy leaves that to history.

use std::time::Duration;

use crate::model::{Policy, USUAL_WAIT};

/// However late a call is, two looks that are this far apart must agree on it.
const SHORTEST_PATIENCE: Duration = Duration::from_millis(500);
const SHORTEST_STALL: Duration = Duration::from_secs(1);

/// How a call's length compares with what was learned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lateness {
    /// Calls have looked stuck in this place for about as long, and have then returned.
    MayRecover,
    #[default]
    Unknown,
    FarBeyond,
}

#[derive(Clone, Copy, Debug)]
pub struct Waits {
    /// For a verdict.
    pub patience: Duration,
    /// Until a stall's incident opens, and from then until its action.
    pub stall_time: Duration,
    pub stall_patience: Duration,
}

impl Waits {
    pub fn new(policy: &Policy, lateness: Lateness) -> Self {
        let auto = |shortest| match lateness {
            Lateness::MayRecover => Duration::MAX,
            Lateness::Unknown => USUAL_WAIT,
            Lateness::FarBeyond => shortest,
        };
        Self {
            patience: policy.patience.unwrap_or(auto(SHORTEST_PATIENCE)),
            stall_time: policy.stall_after.unwrap_or(auto(SHORTEST_STALL)),
            stall_patience: policy.patience.unwrap_or(auto(Duration::ZERO)),
        }
    }
}
