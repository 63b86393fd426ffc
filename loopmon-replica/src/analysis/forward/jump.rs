//! Carries a loop's counters ahead, and sees what lies there.

use super::{Analysis, Due, HORIZON_EVENTS, Loop, Step, YEAR_SECONDS, follow};
use crate::analysis::flip::{Cause, float_step};
use crate::analysis::recur::reach_anchor;
use crate::machine::Mode;
use crate::machine::site::{Comparison, Form, Kind};
use crate::{Closing, Finding, Stop};

/// Odd, so that the jumps do not all leave the same bits alone.
const JUMP_GROWTH: u64 = 3;
/// A span of this many events takes so long to run that there is time for fewer leaps.
const LONG_SPAN_EVENTS: u64 = 300_000;
/// Slices of free running in which to see where a flip leads.
const AFTERMATH: u64 = 100;
/// With this many events a period, an overflow is tens of seconds away, and so is whatever it may hide.
const SLOW_PERIOD_EVENTS: f64 = 32.0;

impl Analysis<'_> {
    /// How far the counters are carried when nothing is due.
    pub(super) fn horizon(&self, current: &Loop) -> u64 {
        let by_clock = YEAR_SECONDS / current.span.clock_reads as f64;
        // Stops short of 2^52, where floats start to behave differently.
        let by_floats = current.follower.modelled().filter_map(|(site, track)| {
            let Kind::Comparison(Comparison { form: Form::Float, .. }) = self.machine.sites()[site].kind
            else {
                return None;
            };
            let steps = track.columns.iter().flatten().filter(|trend| trend.moves());
            let step = steps.map(|trend| float_step(trend, 8).abs()).reduce(f64::max)?;
            Some(2_f64.powi(50) / (step.max(1.0) * current.span.periods[site] as f64))
        });
        by_floats.fold(by_clock.min(HORIZON_EVENTS / current.span.events as f64 / 2.0), f64::min) as u64
    }

    /// In growing leaps, each followed by a span of real running, so that a slow variable shows its way.
    pub(super) fn jump(&mut self, current: &mut Loop, mut spans: u64) -> Step<()> {
        let growth = JUMP_GROWTH.pow(1 + (current.span.events / LONG_SPAN_EVENTS).min(2) as u32);
        let mut leap = 1;
        while spans > 1 {
            leap = (leap * growth).min(spans - 1);
            for counter in &current.counters {
                counter.advance(self.machine, leap)?;
            }
            self.machine.kernel.clock.reads += leap * current.span.clock_reads;
            current.follower.expect_jump(&current.span.periods, leap);
            follow(self.machine, &mut current.follower, current.span.passes, current.span.events)?;
            spans -= leap + 1;
        }
        Ok(())
    }

    /// Jumps to just before a flip, and returns whether the thread then keeps passing the anchor.
    fn run_through(&mut self, current: &mut Loop, due: &Due, later_spans: u64) -> Step<bool> {
        let spans = (current.spans_to(due) as u64).saturating_sub(1);
        self.jump(current, spans)?;
        self.machine.set_mode(Mode { is_tracing: false, ..self.machine.mode() });
        let margin = if due.comparison.form == Form::Float { (spans / 1024).min(1024) } else { 0 };
        Ok(reach_anchor(self.machine, (3 + margin + later_spans) * current.span.passes, AFTERMATH + margin)?)
    }

    pub(super) fn comes_back(&mut self, mut current: Loop, due: &Due) -> bool {
        match self.run_through(&mut current, due, 16) {
            Ok(comes_back) => comes_back,
            Err(Finding::Stopped(stop)) => stop == Stop::OutOfTime,
            // The jump went astray, so nothing is known of what follows.
            Err(_) => true,
        }
    }

    /// A JIT compiler answers an overflow by falling back to code whose numbers move about the heap, where
    /// they cannot be followed. So a slow loop is carried only up to there.
    pub(super) fn overflows_harmlessly(&self, current: &Loop, due: &Due) -> bool {
        self.start.knowledge.widens_integers
            && due.flip.cause == Cause::Overflow
            && current.span.events as f64 / current.span.periods[due.site] as f64 >= SLOW_PERIOD_EVENTS
    }

    /// Returns the loop as it is beyond the limit.
    pub(super) fn pass_limit(&mut self, mut current: Loop, due: &Due, closing: Closing) -> Step<Loop> {
        self.run_through(&mut current, due, 0).and_then(|_| self.observe()).map_err(|finding| match finding {
            Finding::Stopped(Stop::Exits | Stop::Calls(_)) => {
                Finding::Closing(Closing { is_inner: false, ..closing })
            }
            finding => finding,
        })
    }
}
