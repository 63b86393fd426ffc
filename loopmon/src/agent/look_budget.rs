//! How much CPU the looks may take.

use std::time::Duration;

const MOST_LOOKS_AT_ONCE: usize = 32;
/// Enough for a second look at a napper that the first did not catch awake.
const HUNCH_CREDIT: Duration = Duration::from_secs(240);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A first look or a confirmation, which waits for no budget.
    Urgent,
    Routine,
    /// Only the anomaly score speaks for it.
    Hunch,
}

impl Urgency {
    /// How many looks may be running; one part in how many of a core they get; and the deepest debt.
    fn terms(self) -> (usize, u32, Duration) {
        match self {
            Self::Urgent => (MOST_LOOKS_AT_ONCE, 10, Duration::from_secs(20)),
            // Leaves room for urgent looks when an outage has made every call overdue.
            Self::Routine => (4, 10, Duration::from_secs(20)),
            Self::Hunch => (1, 200, Duration::from_secs(600)),
        }
    }

    pub fn replica_time(self) -> Duration {
        Duration::from_secs(if self == Self::Hunch { 2 } else { 5 })
    }
}

#[derive(Default)]
pub struct LookBudget {
    running: usize,
    /// When the looks so far will have been paid for. Hunches have an account of their own.
    paid_at: [Duration; 2],
}

impl LookBudget {
    pub fn admits(&self, urgency: Urgency, now: Duration) -> bool {
        let credit = if urgency == Urgency::Hunch { HUNCH_CREDIT } else { Duration::ZERO };
        self.running < urgency.terms().0
            && (urgency == Urgency::Urgent || now + credit >= self.paid_at[account(urgency)])
    }

    pub fn start(&mut self) {
        self.running += 1;
    }

    pub fn finish(&mut self, urgency: Urgency, cost: Duration, now: Duration) {
        let ((_, parts, deepest_debt), paid_at) = (urgency.terms(), &mut self.paid_at[account(urgency)]);
        self.running -= 1;
        *paid_at = (now.max(*paid_at) + parts * cost).min(now + deepest_debt);
    }
}

fn account(urgency: Urgency) -> usize {
    usize::from(urgency == Urgency::Hunch)
}
