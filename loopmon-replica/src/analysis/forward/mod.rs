//! Decides whether a loop whose state changes is getting anywhere.
//!
//! It is steady if a window of its trace reads nothing new and repeats at every comparison, if no
//! comparison is due to flip within a year or is computed from erratic state, and if jumping its counters
//! that far ahead changes nothing.

#![expect(clippy::result_large_err, reason = "a finding ends the analysis, so it is moved only once")]

mod capacity;
mod depend;
mod due;
mod jump;
mod observe;

use std::ops::Range;

use super::counters::{Counter, Place};
use super::fit::Column;
use super::flip::{Cause, Flip};
use super::follow::{Follower, Surprise};
use super::shadow::Change;
use super::shape;
use super::window::Window;
use crate::machine::Machine;
use crate::machine::site::{Comparison, Form};
use crate::{Closing, Finding, Shape, Start, Stop, Task};

/// A year of the fastest loop.
const HORIZON_EVENTS: f64 = 3e17;
const YEAR_SECONDS: f64 = 3.2e7;
/// How many flips may be run through.
const MOST_SURVIVALS: usize = 4;

/// Ends the analysis with something other than a steady loop.
type Step<T> = Result<T, Finding>;

impl From<Stop> for Finding {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

pub fn trace(machine: &mut Machine, start: &Start, capacities: &[u64]) -> Finding {
    let mut analysis = Analysis { machine, start, capacities: capacities.to_vec(), passes_made: Vec::new() };
    analysis.run().map_or_else(|finding| finding, Finding::Steady)
}

struct Analysis<'a> {
    machine: &'a mut Machine,
    start: &'a Start,
    capacities: Vec<u64>,
    /// By site, in the windows that were given up.
    passes_made: Vec<u64>,
}

/// A loop that repeats, stopped at its anchor.
struct Loop {
    window: Window,
    follower: Follower,
    counters: Vec<Counter>,
    /// All the state that changes from span to span, and which bytes of each place.
    changes: Vec<(Place, Range<u64>, Change)>,
    span: Span,
    /// Its stack is deeper after each span.
    recurses: bool,
}

/// The unit of a jump.
struct Span {
    passes: u64,
    /// How many of those make one period of the whole loop.
    period_passes: u64,
    events: u64,
    clock_reads: u64,
    /// By site.
    periods: Vec<u64>,
}

/// A comparison that is due to flip.
#[derive(Clone, Copy)]
struct Due {
    site: usize,
    index: usize,
    comparison: Comparison,
    column: Column,
    flip: Flip,
    clock_seconds: Option<f64>,
}

impl Analysis<'_> {
    fn run(&mut self) -> Step<Shape> {
        let mut current = self.observe()?;
        let mut shape = shape::of_steady(self.machine, self.start, &current.window, &current.follower);
        shape.recurses = current.recurses;
        let outside = self.machine.kernel.outside.clone();
        let (mut survived, mut spans_to_overflow) = (Vec::new(), None);
        while let Some(due) = self.nearest_flip(&current) {
            let closing = self.closing(&current, &due);
            let is_inner = survived.contains(&due.site) || survived.len() == MOST_SURVIVALS;
            let is_limit = due.flip.cause != Cause::Bound;
            if is_limit && self.is_glance() {
                break;
            }
            let grows = current.window.fresh_writes > 0 && due.comparison.form != Form::Float;
            survived.push(due.site);
            current = match () {
                () if is_inner => return Err(Finding::Closing(Closing { is_inner, ..closing })),
                () if self.overflows_harmlessly(&current, &due) => {
                    spans_to_overflow = Some((current.spans_to(&due) as u64).saturating_sub(3));
                    break;
                }
                () if is_limit => self.pass_limit(current, &due, closing)?,
                () if grows => self.outgrow(current, &due).unwrap_or(Err(Finding::Closing(closing)))?,
                () => {
                    return Err(Finding::Closing(Closing {
                        is_inner: self.comes_back(current, &due),
                        ..closing
                    }));
                }
            };
        }
        self.find_dependence(&mut current, &mut shape)?;
        let spans = spans_to_overflow.unwrap_or(u64::MAX).min(self.horizon(&current));
        if !self.is_glance() {
            self.jump(&mut current, spans)?;
        }
        (shape.capacities, self.machine.kernel.outside) = (self.capacities.clone(), outside);
        Ok(shape)
    }

    fn is_glance(&self) -> bool {
        matches!(self.start.task, Task::Glance { .. })
    }
}

impl Loop {
    fn spans_to(&self, due: &Due) -> f64 {
        due.flip.periods / self.span.periods[due.site].max(1) as f64
    }
}

fn follow(machine: &mut Machine, follower: &mut Follower, passes: u64, usual_events: u64) -> Step<()> {
    follow_and(machine, follower, passes, usual_events, |_| {})
}

/// A collection in the replica can take many times as long as the span that it falls in.
fn follow_and(
    machine: &mut Machine,
    follower: &mut Follower,
    passes: u64,
    usual_events: u64,
    after_slice: impl FnMut(&Machine),
) -> Step<()> {
    const COLLECTION_EVENTS: u64 = 30_000_000;
    let Some((surprise, site)) =
        follower.follow(machine, passes, 4 * usual_events + COLLECTION_EVENTS, after_slice)?
    else {
        return Ok(());
    };
    let at = machine.sites().get(site as usize).map_or(0, |site| site.pc);
    Err(match surprise {
        Surprise::Progress => Finding::SlowProgress { at },
        Surprise::Unmoved => {
            Finding::Undecided(format!("the counter that is compared at {at:#x} could not be fast-forwarded"))
        }
    })
}
