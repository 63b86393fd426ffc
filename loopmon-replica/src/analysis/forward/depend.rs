//! Steps through part of a span, to see what the loop's decisions are computed from.

use super::{Analysis, Loop, Step, follow, follow_and};
use crate::analysis::dependence::Dependence;
use crate::machine::Mode;
use crate::{Finding, Shape};

/// One period shows what the loop writes. A value that is loaded in the second may be tested in the third.
const LEAST_PERIODS: u64 = 3;
/// Short periods are stepped through until they come to this, for state that reaches a test by stages.
const STEPPED_EVENTS: u64 = 10_000;

impl Analysis<'_> {
    /// Runs one whole span, so that the counters are again where they were sampled.
    pub(super) fn find_dependence(&mut self, current: &mut Loop, shape: &mut Shape) -> Step<()> {
        let Loop { window, follower, changes, span, .. } = current;
        let mut dependence = Dependence::new(self.machine, self.start, window, follower.muting);
        dependence.trace_changes(changes, follower);
        let periods = span.passes / span.period_passes;
        let stepped = (STEPPED_EVENTS * periods / span.events.max(1)).max(LEAST_PERIODS).min(periods - 1);

        self.machine.set_mode(Mode { is_stepping: true, ..self.machine.mode() });
        for periods in [1, stepped - 1] {
            let passes = periods * span.period_passes;
            follow_and(self.machine, follower, passes, span.events, |machine| dependence.take_in(machine))?;
            dependence.knows_stores = true;
        }
        if let Some(at) = dependence.unforeseeable {
            return Err(Finding::Irregular { at });
        }
        dependence.describe(self.machine, shape, true);
        self.machine.set_mode(Mode { is_stepping: false, ..self.machine.mode() });
        follow(self.machine, follower, (periods - stepped) * span.period_passes, span.events)
    }
}
