//! Joins the variables of each loop, and finds the loop that decides the verdict.

use std::cmp::Reverse;

use super::series::Series;
use super::variable::{Fate, VariableVerdict, examine};
use crate::model::{Judgement, Verdict};

/// The variables that are hit in turn in one frame. There is at least one.
pub struct Loop<'a> {
    pub findings: Vec<VariableVerdict<'a>>,
}

/// `series` has outer frames first.
pub fn group<'a>(series: &'a [Series]) -> Vec<Loop<'a>> {
    let mut loops: Vec<Loop> = Vec::new();
    for series in series {
        let mut in_frame = loops.iter_mut().rev().take_while(|known| known.first().depth == series.depth);
        let finding = examine(series);
        match in_frame.find(|known| known.first().alternates_with(series)) {
            Some(known) => known.findings.push(finding),
            None => loops.push(Loop { findings: vec![finding] }),
        }
    }
    loops
}

/// The outermost loop that was hit: while it goes round, the loops inside it must be ending. But one that
/// looks endless gives way to any other that shows that it may not be.
pub fn deciding<'l, 'a>(loops: &'l [Loop<'a>]) -> Option<&'l Loop<'a>> {
    let outermost = loops.iter().min_by_key(|each| (each.first().depth, each.heat()))?;
    if !outermost.fate().is_endless() {
        return Some(outermost);
    }
    let objects = |other: &&Loop| {
        !other.fate().is_endless() && (!other.is_inside(outermost) || other.progresses_across(outermost))
    };
    Some(loops.iter().find(objects).unwrap_or(outermost))
}

impl<'a> Loop<'a> {
    pub fn first(&self) -> &'a Series<'a> {
        self.findings[0].series
    }

    pub fn fate(&self) -> Fate {
        self.findings.iter().map(|finding| finding.fate).max().unwrap_or(Fate::Still)
    }

    /// Orders loops by how often they go round. A loop that only a later burst saw was crowded out before.
    fn heat(&self) -> Option<(Reverse<usize>, usize)> {
        let window = self.first().windows.iter().find(|window| !window.samples.is_empty())?;
        Some((Reverse(window.burst), window.samples.len()))
    }

    /// Going round more often is not enough: so does an outer loop whose inner one is under an `if`.
    fn is_inside(&self, outer: &Self) -> bool {
        let (place, outer_place) = (&self.first().marker.place, &outer.first().marker.place);
        self.first().depth > outer.first().depth
            || self.fate() == Fate::Restarting
            || (place.file == outer_place.file && place.line > outer_place.line)
    }

    /// It keeps closing on its exit from one round of the outer loop to the next, as a shared cursor does.
    fn progresses_across(&self, outer: &Self) -> bool {
        let burst = self.first().main().burst;
        self.fate() == Fate::Closing
            && outer.first().windows.iter().any(|window| window.burst == burst && window.samples.len() > 1)
    }

    pub fn judgement(&self) -> Judgement {
        let fate = self.fate();
        let verdict = match fate {
            Fate::Repeating => Verdict::Repeating,
            Fate::Runaway => Verdict::Runaway,
            _ => Verdict::Busy,
        };
        let eta = |finding: &VariableVerdict| finding.eta_seconds.unwrap_or(f64::INFINITY);
        let telling = self.findings.iter().filter(|finding| finding.fate == fate);
        let telling = telling.min_by(|a, b| eta(a).total_cmp(&eta(b))).unwrap_or(&self.findings[0]);
        Judgement {
            place: Some(telling.series.marker.place.clone()),
            variables: self.findings.iter().map(|finding| finding.variable.clone()).collect(),
            eta_seconds: telling.eta_seconds,
            ..Judgement::new(verdict, &telling.reason)
        }
    }
}
