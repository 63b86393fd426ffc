//! Splits the hits into one series for each variable in each frame.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::condition::{Condition, Sample};
use crate::model::{Burst, Marker, MarkerEvidence};

/// Hits this far apart are slowed by about 1% by their probes.
const UNDISTURBED_INTERVAL: Duration = Duration::from_micros(150);
/// A shorter run between two bursts is too much disturbed by arming to give a speed.
pub const SHORTEST_RUN: Duration = Duration::from_millis(100);

pub struct Series<'a> {
    pub marker: &'a Marker,
    /// The first of the marker's compiled copies, which stands for them all.
    pub original: usize,
    pub depth: u64,
    pub condition: Condition,
    /// One for each burst in which the marker was armed.
    pub windows: Vec<Window>,
    /// The window that is judged, which is the longest.
    main: usize,
    bursts: &'a [Burst],
}

#[derive(Default)]
pub struct Window {
    pub burst: usize,
    /// Consecutive iterations.
    pub samples: Vec<Sample>,
    /// The last hit, if it came after those.
    pub last: Option<Sample>,
}

impl Window {
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Sample> {
        self.samples.iter().chain(&self.last)
    }
}

/// For each marker, the first that has its text and its place in the source.
pub fn originals(markers: &[Marker]) -> Vec<usize> {
    let mut seen = HashMap::new();
    let original = |(index, marker): (usize, &Marker)| {
        let text = format!("{} {:?} {:?}", condition_text(marker), marker.variable_type, marker.bound_type);
        let place = &marker.place;
        *seen.entry((text, place.module.clone(), place.file.clone(), place.line)).or_insert(index)
    };
    markers.iter().enumerate().map(original).collect()
}

pub fn condition_text(marker: &Marker) -> String {
    format!("{} {} {}", marker.variable, marker.comparison, marker.bound)
}

/// Outer frames first.
pub fn split(evidence: &MarkerEvidence) -> Vec<Series<'_>> {
    let originals = originals(&evidence.markers);
    let conditions: Vec<_> = evidence.markers.iter().map(Condition::of).collect();
    let mut found: BTreeMap<(u64, usize), BTreeMap<usize, Window>> = BTreeMap::new();
    for (index, burst) in evidence.bursts.iter().enumerate() {
        let hits = burst.hits.iter().map(|hit| (hit, false));
        for (hit, is_last) in hits.chain(burst.last_hits.iter().map(|hit| (hit, true))) {
            let Some(Some(condition)) = conditions.get(hit.marker) else { continue };
            let windows = found.entry((hit.stack_depth, originals[hit.marker])).or_default();
            let (window, sample) = (windows.entry(index).or_default(), condition.sample(hit));
            if !is_last {
                window.samples.push(sample);
            } else if window.all().next_back().is_none_or(|latest| latest.time < sample.time) {
                window.last = Some(sample);
            }
        }
    }

    let series = |((depth, original), mut windows): ((u64, usize), BTreeMap<usize, Window>)| {
        let windows: Vec<_> = (evidence.bursts.iter().enumerate())
            .filter_map(|(index, burst)| {
                let empty = || burst.armed.contains(&original).then(Window::default);
                Some(Window { burst: index, ..windows.remove(&index).or_else(empty)? })
            })
            .collect();
        let length = |window: &Window| (window.samples.len(), window.last.is_some());
        Some(Series {
            marker: &evidence.markers[original],
            original,
            depth,
            condition: conditions[original]?,
            main: (0..windows.len()).rev().max_by_key(|&index| length(&windows[index]))?,
            windows,
            bursts: &evidence.bursts,
        })
    };
    found.into_iter().filter_map(series).collect()
}

impl Series<'_> {
    pub fn main(&self) -> &Window {
        &self.windows[self.main]
    }

    pub fn later_windows(&self) -> &[Window] {
        &self.windows[self.main + 1..]
    }

    /// What was seen after the main window's consecutive samples.
    pub fn later(&self) -> impl Iterator<Item = &Sample> {
        self.main().last.iter().chain(self.later_windows().iter().flat_map(Window::all))
    }

    /// Everything that was seen, in order.
    pub fn timeline(&self) -> impl DoubleEndedIterator<Item = &Sample> {
        self.windows.iter().flat_map(Window::all)
    }

    /// Two markers of one loop are hit in turn.
    pub fn alternates_with(&self, other: &Self) -> bool {
        let leads = |first: &[Sample], second: &[Sample]| {
            let before = |a: &[Sample], b: &[Sample]| a.iter().zip(b).all(|(a, b)| a.time <= b.time);
            matches!(first.len().checked_sub(second.len()), Some(0 | 1))
                && before(first, second)
                && before(second, first.get(1..).unwrap_or_default())
        };
        let in_turn = |ours: &Window| {
            let theirs = other.windows.iter().find(|theirs| theirs.burst == ours.burst);
            theirs.is_none_or(|theirs| {
                leads(&ours.samples, &theirs.samples) || leads(&theirs.samples, &ours.samples)
            })
        };
        self.main().samples.len().min(other.main().samples.len()) > 1 && self.windows.iter().all(in_turn)
    }

    /// How far the gap moves in a second when no probe slows the thread.
    pub fn speed(&self) -> Option<f64> {
        let main = self.main();
        let (from, to, since) = if is_undisturbed(&self.bursts[main.burst]) {
            let first = main.samples.first()?;
            (first, main.samples.last()?, first.time)
        } else {
            let next = self.later_windows().first()?;
            // Until the last hit of any marker, the thread hardly moved.
            let disturbed = self.bursts[main.burst..next.burst].iter().filter(|burst| !is_undisturbed(burst));
            let hits = disturbed.flat_map(|burst| burst.last_hits.iter().chain(burst.hits.last()));
            let (since, to) = (hits.map(|hit| hit.time).max()?, next.samples.first()?);
            (main.all().next_back()?, (to.time >= since + SHORTEST_RUN).then_some(to)?, since)
        };
        let speed = self.condition.movement(from, to).abs() / to.time.checked_sub(since)?.as_secs_f64();
        speed.is_normal().then_some(speed)
    }
}

fn is_undisturbed(burst: &Burst) -> bool {
    let sampled = burst.hits.last().map_or(Duration::ZERO, |hit| hit.time.saturating_sub(burst.started));
    sampled >= UNDISTURBED_INTERVAL * burst.hits.len() as u32
}
