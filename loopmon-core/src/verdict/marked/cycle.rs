//! Tells a cycle from a finite loop that is run again and again.
//!
//! A marker inside the body never sees the value that ends the loop, so both look periodic. The exit has
//! to be inferred from where the values were heading when they jumped back.

use super::condition::{Comparison, Condition, Sample};

/// Whether one period's samples could be whole passes of a loop that ends.
pub fn may_be_restarts(condition: Condition, round: &[Sample]) -> bool {
    let round = Round { condition, samples: round };
    round.is_sawtooth() || (0..round.samples.len()).any(|index| round.was_about_to_exit(index))
}

struct Round<'a> {
    condition: Condition,
    samples: &'a [Sample],
}

fn nearly_equal(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-4 * a.abs().max(b.abs())
}

impl Round<'_> {
    /// The sample `back` places before `index`, around the cycle.
    fn at(&self, index: usize, back: usize) -> &Sample {
        &self.samples[(index + 2 * self.samples.len() - back) % self.samples.len()]
    }

    fn movement_into(&self, index: usize, back: usize) -> f64 {
        self.condition.movement(self.at(index, back + 1), self.at(index, back))
    }

    fn is_ordered(&self) -> bool {
        self.condition.comparison != Comparison::NotEqual
    }

    /// The values break their stride here, and one more step like the last would have ended the loop.
    fn was_about_to_exit(&self, index: usize) -> bool {
        let (condition, is_integer) = (self.condition, !self.condition.has_float());
        let last = self.movement_into(index, 0);
        if last != 0.0 && nearly_equal(last, self.movement_into(index + 1, 0)) {
            return false;
        }
        let gap = condition.gap(self.at(index, 0).values());
        let exits_after = |movement: f64| {
            nearly_equal(gap, -movement) || !condition.comparison.holds((gap + movement).partial_cmp(&0.0))
        };
        // Any two values make a stride, so in a longer cycle it takes three to be more than chance.
        let is_short = self.samples.len() == 2;
        let is_linear = is_short || nearly_equal(last, self.movement_into(index, 1)) || last.abs() == 1.0;

        let [now, before, earlier] =
            [0, 1, 2].map(|back| condition.variable.float(self.at(index, back).variable));
        let is_geometric = is_short || nearly_equal(now * earlier, before * before);
        let scaled = now * now / before;
        let scaled = if is_integer { scaled.trunc() } else { scaled };

        let [previous, older] = [1, 2].map(|back| self.movement_into(index, back));
        let is_quadratic = nearly_equal(last - previous, previous - older);

        (is_linear && exits_after(last))
            || (is_quadratic && exits_after(2.0 * last - previous))
            || (is_geometric && scaled.is_finite() && exits_after(scaled - now))
            || (is_integer && self.is_ordered() && (exits_after(1.0) || exits_after(-1.0)))
    }

    /// The values close on the exit and jump back once: a search that breaks, or Euclid's algorithm.
    fn is_sawtooth(&self) -> bool {
        let condition = self.condition;
        let (closing, others): (Vec<_>, Vec<_>) = (0..self.samples.len())
            .map(|index| (self.at(index, 1).values(), self.movement_into(index, 0)))
            .filter(|&(_, movement)| movement != 0.0)
            .partition(|&(from, movement)| condition.closes(from, movement));
        let strides: Vec<f64> = closing.iter().map(|(_, movement)| movement.abs()).collect();
        let is_counting = !condition.has_float() && strides == [1.0];
        if others.len() != 1 || (strides.len() < 2 && !is_counting && !condition.has_pointer()) {
            return false;
        }
        if self.is_ordered() {
            return true;
        }
        // `!=` is met only exactly, so the values must be heading for the bound itself.
        let gaps = self.samples.iter().map(|sample| condition.gap(sample.values()).abs());
        let nearest = gaps.fold(f64::INFINITY, f64::min);
        let longest = strides.iter().copied().fold(0.0, f64::max);
        let is_linear = strides.iter().all(|&stride| stride == longest);
        match condition.has_pointer() {
            true => is_linear && self.samples[0].bound != 0,
            false => !condition.has_float() && !is_linear && nearest <= 2.0 * longest,
        }
    }
}
