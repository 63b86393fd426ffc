//! When each suspect is looked at, and what all the looks together may cost.

mod back_off;
mod budget;
mod looks;
mod new_call;

use std::time::Duration;

pub use back_off::BackOff;
pub use budget::Budget;
pub(crate) use budget::{Account, Need, Priority};
pub(crate) use looks::LookSchedule;
pub use new_call::CallMark;

/// Everything that the supervisor waits for. Each time is worked out from its state, so none is ever left set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// A suspect's next look is due, and the budget has room for it.
    Look,
    /// A signal has had its time.
    Grace,
    /// CPU after an outcome can be measured.
    Measure,
    /// An operator has waited too long for an answer.
    Order,
    /// While a look is under way, so that a longer silence shows that loopmon itself was held up.
    Heartbeat,
}

/// On the monotonic clock.
pub type Deadline = (Duration, Timer);
