//! Decides which markers to sample next, and when a look has seen enough.
//!
//! An armed inner loop runs thousands of times slower, so its outer loop may never come round. A look
//! therefore peels loops from the inside: each burst leaves out the markers that have been seen enough.

use std::collections::HashSet;
use std::time::Duration;

use super::loops::{self, Loop};
use super::series::{self, SHORTEST_RUN};
use crate::model::{Burst, BurstPlan, MarkerEvidence};

/// Four rounds of the longest cycle.
const FULL_WINDOW: u32 = 4096;
/// Enough to believe a slow loop that looks endless, without waiting for a full window.
const CONVINCING_WINDOW: usize = 64;
const LATER_SAMPLE: u32 = 64;

const SHORT_BURST: Duration = Duration::from_millis(100);
/// How long to wait for markers that have not been hit at all.
const OUTER_BURST: Duration = Duration::from_secs(1);
/// The search for loops ends here, which leaves time for a later sample within three seconds.
const SEARCH_ENDS: Duration = Duration::from_millis(2500);
const SHORTEST_SEARCH: Duration = Duration::from_millis(500);
const LOOK_ENDS: Duration = Duration::from_millis(2700);
const MOST_BURSTS: usize = 8;

pub fn next_burst(evidence: &MarkerEvidence) -> Option<BurstPlan> {
    let Some(latest) = evidence.bursts.last() else {
        return plan((0..evidence.markers.len()).collect(), FULL_WINDOW, SHORT_BURST);
    };
    if evidence.bursts.len() >= MOST_BURSTS || latest.ended >= LOOK_ENDS {
        return None;
    }
    let series = series::split(evidence);
    let loops = loops::group(&series);
    let originals = series::originals(&evidence.markers);
    search(evidence, &loops, &originals).or_else(|| later_sample(evidence, &loops, &originals))
}

fn plan(markers: Vec<usize>, enough_hits: u32, longest: Duration) -> Option<BurstPlan> {
    (!markers.is_empty()).then_some(BurstPlan { delay: Duration::ZERO, markers, enough_hits, longest })
}

/// Samples the loops that were slow, or crowded out by faster ones.
fn search(evidence: &MarkerEvidence, loops: &[Loop], originals: &[usize]) -> Option<BurstPlan> {
    let left =
        SEARCH_ENDS.checked_sub(evidence.bursts.last()?.ended).filter(|&left| left >= SHORTEST_SEARCH)?;
    let hit: HashSet<_> = loops.iter().flat_map(members).collect();
    let is_convincing = |deciding: &Loop| {
        deciding.fate().is_endless() && deciding.first().main().samples.len() >= CONVINCING_WINDOW
    };
    // Once a loop is found endless, only one further out can change the verdict.
    let mut settled =
        if loops::deciding(loops).is_some_and(is_convincing) { hit.clone() } else { HashSet::new() };
    for (index, burst) in evidence.bursts.iter().enumerate() {
        settled.extend(crowding(burst, originals));
        if index > 0 && burst.hits.is_empty() {
            settled.extend(burst.armed.iter().filter_map(|&marker| originals.get(marker)));
        }
    }
    let wanted: Vec<_> =
        (0..originals.len()).filter(|&marker| !settled.contains(&originals[marker])).collect();
    let any_was_hit = wanted.iter().any(|&marker| hit.contains(&originals[marker]));
    plan(wanted, FULL_WINDOW, if any_was_hit { left } else { left.min(OUTER_BURST) })
}

/// The markers that filled a burst.
fn crowding(burst: &Burst, originals: &[usize]) -> Vec<usize> {
    let mut counts = vec![0; originals.len()];
    for &original in burst.hits.iter().filter_map(|hit| originals.get(hit.marker)) {
        counts[original] += 1;
    }
    let most = counts.iter().copied().max().unwrap_or(0);
    // With many markers, a burst runs out of room before any has a full window.
    let is_full = most >= FULL_WINDOW || burst.hits.len() >= 8 * FULL_WINDOW as usize;
    (0..counts.len()).filter(|&original| is_full && 4 * counts[original] >= 3 * most).collect()
}

/// Lets the deciding loop run unprobed, to measure its speed or to see whether its step holds.
fn later_sample(evidence: &MarkerEvidence, loops: &[Loop], originals: &[usize]) -> Option<BurstPlan> {
    let deciding = loops::deciding(loops)?;
    let mut waiting = deciding.findings.iter().filter(|finding| finding.wants_later_sample);
    let series = waiting.find(|finding| finding.series.later_windows().is_empty())?.series;
    let unprobed = evidence.bursts.last()?.ended.saturating_sub(evidence.bursts[series.main().burst].ended);
    let markers =
        (0..originals.len()).filter(|&marker| members(deciding).any(|each| each == originals[marker]));
    let plan = plan(markers.collect(), LATER_SAMPLE, SHORT_BURST)?;
    Some(BurstPlan { delay: (2 * SHORTEST_RUN).saturating_sub(unprobed), ..plan })
}

fn members(each: &Loop) -> impl Iterator<Item = usize> {
    each.findings.iter().map(|finding| finding.series.original)
}
