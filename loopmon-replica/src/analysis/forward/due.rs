//! Finds the comparison that will flip first.

use super::{Analysis, Due, HORIZON_EVENTS, Loop, YEAR_SECONDS};
use crate::Closing;
use crate::analysis::fit::Trend;
use crate::analysis::flip::{Cause, float, float_step, next_flip, signed};
use crate::analysis::follow::Follower;
use crate::analysis::shape;
use crate::machine::site::{Form, Kind};

impl Analysis<'_> {
    pub(super) fn flips(&self, follower: &Follower) -> impl Iterator<Item = Due> {
        let (machine, knowledge) = (&*self.machine, &self.start.knowledge);
        let tracks =
            follower.modelled().filter(|(site, _)| !self.capacities.contains(&machine.sites()[*site].pc));
        let columns = tracks.flat_map(|(site, track)| {
            track.columns.iter().enumerate().map(move |(index, &column)| (site, index, column))
        });
        columns.filter_map(move |(site, index, column)| {
            let Kind::Comparison(comparison) = machine.sites()[site].kind else { return None };
            let flip = next_flip(&comparison, &column)?;
            let moving = column.iter().find(|trend| trend.moves())?;
            // A program that is not PIE has its heap where counters pass, but a compressing runtime's is known to be low.
            let is_high = |trend: &Trend| trend.latest > u32::MAX.into();
            let is_address = machine.is_reference(moving.latest, comparison.bytes)
                && (is_high(moving) || knowledge.compresses_addresses && comparison.bytes == 8);
            let is_null_test = column.iter().any(|trend| !trend.moves() && trend.latest == 0)
                && machine.is_reference(moving.latest, comparison.bytes)
                && flip.periods > 1e6;
            if is_address && (knowledge.hides_addresses || !column.iter().all(is_high))
                || is_null_test
                    && knowledge.compresses_addresses
                    && signed(moving.step, comparison.mask()) > 0
            {
                return None;
            }
            let (value, step) = match comparison.form {
                Form::Float => (float(moving.latest, comparison.bytes), float_step(moving, comparison.bytes)),
                _ => (moving.latest as f64, signed(moving.step, comparison.mask()) as f64),
            };
            let clock_seconds = machine.kernel.clock.unit_of(value).map(|unit| flip.periods * step / unit);
            clock_seconds.is_none_or(|seconds| seconds < YEAR_SECONDS).then_some(Due {
                site,
                index,
                comparison,
                column,
                flip,
                clock_seconds,
            })
        })
    }

    /// A real bound comes before the end of a representation, which only stands in its way.
    pub(super) fn nearest_flip(&self, current: &Loop) -> Option<Due> {
        let is_overflow = |due: &Due| due.flip.cause == Cause::Overflow;
        let overflows = self.flips(&current.follower).filter(is_overflow).map(|due| current.spans_to(&due));
        let widens_at = overflows.reduce(f64::min).filter(|_| self.start.knowledge.widens_integers);
        // A number that becomes a float when it overflows never wraps around to anything.
        let is_widened_first = |due: &Due| {
            due.flip.wraps
                && !is_overflow(due)
                && widens_at.is_some_and(|spans| spans <= 1.001 * current.spans_to(due) + 2.0)
        };
        let within_reach = self.flips(&current.follower).filter(|due| {
            current.spans_to(due) * current.span.events as f64 <= HORIZON_EVENTS && !is_widened_first(due)
        });
        let rank = |due: &Due| (due.flip.cause != Cause::Bound, current.spans_to(due) as u64);
        within_reach.min_by_key(rank)
    }

    pub(super) fn closing(&self, current: &Loop, due: &Due) -> Closing {
        let track = current.follower.tracks[due.site].as_ref().expect("a flip has a track");
        let made = self.passes_made.get(due.site).copied().unwrap_or(0) + track.count;
        Closing {
            test: shape::test(self.machine, &current.window, due.site, &track.columns[due.index..=due.index]),
            passes_left: made as f64 + due.flip.periods * track.columns.len() as f64,
            is_inner: true,
            clock_seconds: due.clock_seconds.map(|seconds| seconds + self.machine.kernel.clock.reads as f64),
        }
    }
}
