//! How long a thread without a loop verdict has stayed in one call, and how long it has been stalled there.

use std::sync::Arc;
use std::time::Duration;

use super::{Waits, WorkClock};
use crate::model::{
    Evidence, Frame, Number, Observation, Position, Series, SlowCounts, Trend, is_same_code, place_of,
};

/// The call that holds a thread, as far as two looks can tell it from another.
#[derive(Clone, Debug)]
pub struct HeldCall {
    place: Frame,
    /// `None` if the samples showed no holder.
    callers: Option<u64>,
}

impl HeldCall {
    pub fn of(found: &Observation) -> Self {
        match found.evidence.holder() {
            Some(holder) => Self { place: holder.place.clone(), callers: Some(holder.callers) },
            None => Self { place: place_of(&found.report), callers: None },
        }
    }

    pub fn place(&self) -> &Frame {
        &self.place
    }

    pub fn is(&self, other: &Self) -> bool {
        self.callers == other.callers && is_same_code(&self.place, &other.place)
    }
}

/// An unbroken run of looks that found the same call, and no loop.
#[derive(Clone, Debug)]
pub struct Stay {
    call: HeldCall,
    looks: u32,
    /// Where an interpreter's calls stood at the last two looks.
    positions: [Vec<Position>; 2],
    /// What the last look found.
    evidence: Arc<Evidence>,
    bytes_read: Option<u64>,
    exchanges: Option<u64>,
    slow_counts: SlowCounts,
    stall: Option<Stall>,
}

/// The last looks of a stay, if each found the thread stalled and nothing was achieved between them.
#[derive(Clone, Copy, Debug)]
struct Stall {
    /// Time that it spends starved is left out, since that is why a healthy call can be slow.
    worked_at_start: Duration,
    /// Where the patience starts: at the first look, other than the very first, after `--stall-after`.
    waited_when_confirmed: Option<Duration>,
}

impl Stay {
    pub fn begin(found: &Observation) -> Self {
        let (call, evidence) = (HeldCall::of(found), found.evidence.clone());
        Self {
            call,
            looks: 0,
            positions: Default::default(),
            evidence,
            bytes_read: None,
            exchanges: None,
            slow_counts: SlowCounts::default(),
            stall: None,
        }
    }

    pub fn is_in(&self, call: &HeldCall) -> bool {
        self.call.is(call)
    }

    /// Whether the thread has taken input or answered a new client since the last look, or a quantity that stood
    /// still at both looks has changed between them. Other output is no advance: an endless loop may log on each pass.
    pub fn has_advanced(&self, found: &Observation) -> bool {
        let has_read = self.bytes_read.zip(found.bytes_read).is_some_and(|(then, now)| now > then);
        let has_exchanged = self.exchanges.zip(found.exchanges).is_some_and(|(then, now)| now != then);
        let has_changed = |(now, value): (&Series, Number)| {
            let is_it =
                |then: &Series| (&then.name, then.measure, then.depth) == (&now.name, now.measure, now.depth);
            let mut earlier = constants(&self.evidence).filter(|(then, _)| is_it(then)).peekable();
            earlier.peek().is_some() && earlier.all(|(_, then)| then != value)
        };
        let has_counted = found.slow_counts.have_counted_since(&self.slow_counts);
        has_read || has_exchanged || has_counted || constants(&found.evidence).any(has_changed)
    }

    pub fn end_stall(&mut self) {
        self.stall = None;
    }

    pub fn extend(&mut self, found: &Observation) {
        let frame = found.circumstances.as_ref().and_then(|process| process.loop_frame.as_ref());
        let positions = frame.map(|frame| frame.positions.clone()).unwrap_or_default();
        self.positions = [std::mem::take(&mut self.positions[1]), positions];
        (self.evidence, self.bytes_read, self.exchanges) =
            (found.evidence.clone(), found.bytes_read, found.exchanges);
        self.slow_counts.clone_from(&found.slow_counts);
        self.looks = self.looks.saturating_add(1);
    }

    /// A look that has just ended found it stalled.
    pub fn extend_stall(&mut self, waits: Waits, clock: &WorkClock, now: Duration) {
        let (unread, is_confirmed) = (clock.unread(now), self.awaits_confirmation(waits, clock));
        let first = Stall { worked_at_start: clock.worked + unread, waited_when_confirmed: None };
        let stall = self.stall.get_or_insert(first);
        if is_confirmed {
            stall.waited_when_confirmed = Some(clock.waited + unread);
        }
    }

    /// As a streak's.
    pub fn earlier_positions(&self) -> &[Position] {
        &self.positions[0]
    }

    pub fn is_confirmed(&self) -> bool {
        self.looks > 1
    }

    /// Whether one more look that finds the same would make it a stall.
    pub fn awaits_confirmation(&self, waits: Waits, clock: &WorkClock) -> bool {
        self.stall.is_some_and(|stall| {
            stall.waited_when_confirmed.is_none()
                && clock.worked.saturating_sub(stall.worked_at_start) >= waits.stall_time
        })
    }

    pub fn is_stall(&self) -> bool {
        self.stall.is_some_and(|stall| stall.waited_when_confirmed.is_some())
    }

    /// Whether it has been a stall for the patience. `--stall-after` is asked again, since a reload can raise it.
    pub fn has_outlasted_patience(&self, waits: Waits, clock: &WorkClock) -> bool {
        self.stall.is_some_and(|stall| {
            stall
                .waited_when_confirmed
                .is_some_and(|then| clock.waited.saturating_sub(then) >= waits.stall_patience)
                && clock.worked.saturating_sub(stall.worked_at_start) >= waits.stall_time
        })
    }
}

/// Only a name pairs the quantities of two looks. A collector moves what pointers point to, and NaN equals nothing.
fn constants(evidence: &Evidence) -> impl Iterator<Item = (&Series, Number)> {
    let all = evidence.live.iter().flat_map(|live| &live.series);
    all.filter(|series| series.trend == Trend::Constant && !series.name.is_empty())
        .filter_map(|series| Some((series, *series.values.last()?)))
        .filter(|(_, value)| !matches!(value, Number::Pointer(_)) && !value.as_f64().is_nan())
}
