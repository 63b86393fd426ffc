//! Judges a thread by its `LOOPMON_IV` markers.
//!
//! The hits are split into a `series` for each variable. Each gets a `finding` from its `shape` and its
//! `condition`. `loops` joins the variables of one loop and picks the loop that decides.

mod condition;
mod cycle;
mod loops;
mod paper;
mod plan;
mod reach;
mod series;
mod shape;
#[cfg(test)]
mod tests;
mod trend;
mod variable;

pub use plan::next_burst;

use crate::model::{Judgement, MarkerEvidence, Rule, Verdict};

/// `None` if no marker was hit. Markers show only some of a loop's state, so they never prove `infinite`.
pub fn judge(evidence: &MarkerEvidence, rule: Rule) -> Option<Judgement> {
    let series = series::split(evidence);
    let condemned = (rule == Rule::Paper).then(|| paper::condemn(&series)).flatten();
    let mut judgement = match condemned {
        Some(judgement) => judgement,
        None => loops::deciding(&loops::group(&series))?.judgement(),
    };
    if judgement.verdict > Verdict::Busy {
        let unmarked = "code that is not marked ends the loop";
        judgement.unless.push(unmarked.into());
    }
    Some(judgement)
}
