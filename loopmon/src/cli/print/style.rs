//! What each colour means.

use anstyle::{AnsiColor, Style};

use crate::model::{Outcome, Verdict};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

pub fn verdict(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Infinite | Verdict::Runaway | Verdict::Repeating | Verdict::Deadlocked => BAD,
        Verdict::Polling | Verdict::Unknown => DOUBTFUL,
        Verdict::Busy | Verdict::Blocked => GOOD,
    }
}

pub fn outcome(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Ended | Outcome::Cancelled | Outcome::Recovered => GOOD,
        Outcome::EndedByOther => DOUBTFUL,
        Outcome::StillLooping => BAD,
    }
}
