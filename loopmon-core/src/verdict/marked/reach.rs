//! When an integer that moves by a fixed step ends its loop, wrap-around included.

use std::ops::Range;

use super::condition::{Comparison, Condition};

/// The steps until the comparison is false, or `None` for never. Where the answer is not exact, it is too low.
pub fn steps_to_exit(condition: Condition, values: (u64, u64), steps: (i128, i128)) -> Option<u128> {
    match steps {
        (step, 0) => toward_fixed_bound(condition, values, step),
        (0, step) => toward_fixed_bound(condition.mirrored(), (values.1, values.0), step),
        _ => both_moving(condition, values, steps),
    }
}

/// Whether any value of an integer variable's type would end the loop. None does for an unsigned `u >= 0`.
pub fn has_exit(condition: Condition, bound: u64) -> bool {
    !Ranks::of(condition).exits(bound).is_empty()
}

/// Numbers the values of the variable's type from 0, in the order in which the comparison sees them.
struct Ranks {
    condition: Condition,
    count: u128,
    /// The bits of rank 0.
    first: u128,
}

impl Ranks {
    fn of(condition: Condition) -> Self {
        let (count, common) = (1u128 << condition.variable.width(), condition.common());
        // Converted to unsigned, the negative values come last.
        let keeps_sign = condition.variable.is_signed() && (common.is_signed() || common.is_float());
        Self { condition, count, first: if keeps_sign { count / 2 } else { 0 } }
    }

    fn rank(&self, bits: u64) -> u128 {
        (u128::from(bits) + self.first) % self.count
    }

    /// The ranks that end the loop.
    fn exits(&self, bound: u64) -> Range<u128> {
        let first_where = |is_past: fn(f64) -> bool| {
            let (mut low, mut high) = (0, self.count);
            while low < high {
                let middle = low.midpoint(high);
                match is_past(self.condition.gap((((middle + self.first) % self.count) as u64, bound))) {
                    true => high = middle,
                    false => low = middle + 1,
                }
            }
            low
        };
        let (equal, above) = (first_where(|gap| gap >= 0.0), first_where(|gap| gap > 0.0));
        match self.condition.comparison {
            Comparison::NotEqual => equal..above,
            Comparison::Less => equal..self.count,
            Comparison::LessOrEqual => above..self.count,
            Comparison::Greater => 0..above,
            Comparison::GreaterOrEqual => 0..equal,
            Comparison::Equal => 0..self.count,
        }
    }
}

fn toward_fixed_bound(condition: Condition, (variable, bound): (u64, u64), step: i128) -> Option<u128> {
    let ranks = Ranks::of(condition);
    let (exits, rank, count) = (ranks.exits(bound), ranks.rank(variable), ranks.count);
    if exits.is_empty() || step == 0 {
        return None;
    }
    let distance = if step > 0 { exits.start + count - rank } else { rank + count - (exits.end - 1) } % count;
    let (stride, size) = (step.unsigned_abs(), exits.end - exits.start);
    if size == 1 {
        return solve(stride, distance, count);
    }
    // In time it visits every value that differs from this one by a multiple of the stride's lowest bit.
    let grain = 1 << stride.trailing_zeros();
    (distance.next_multiple_of(grain) - distance < size).then(|| distance.div_ceil(stride))
}

fn both_moving(condition: Condition, values: (u64, u64), steps: (i128, i128)) -> Option<u128> {
    let closing = steps.0 - steps.1;
    if condition.comparison == Comparison::NotEqual && condition.variable == condition.bound {
        let count = 1i128 << condition.variable.width();
        let distance = (i128::from(values.1) - i128::from(values.0)).rem_euclid(count);
        return solve(closing.rem_euclid(count) as u128, distance as u128, count as u128);
    }
    // Anything may happen once a side wraps around.
    let until_wrap = |condition: Condition, bits, step: i128| {
        let ranks = Ranks::of(condition);
        let room = if step > 0 { ranks.count - ranks.rank(bits) } else { ranks.rank(bits) + 1 };
        room.div_ceil(step.unsigned_abs())
    };
    let wrap =
        until_wrap(condition, values.0, steps.0).min(until_wrap(condition.mirrored(), values.1, steps.1));
    Some(match condition.closes(values, closing as f64) {
        true => wrap.min(condition.gap(values).abs() as u128 / closing.unsigned_abs()),
        false => wrap,
    })
}

/// The least k for which k × stride ≡ distance, modulo a power of two.
fn solve(stride: u128, distance: u128, modulus: u128) -> Option<u128> {
    let twos = stride.trailing_zeros();
    if stride == 0 || distance.trailing_zeros() < twos {
        return None;
    }
    // An odd number is its own inverse to 3 bits, and each round of Newton's method doubles the bits.
    let odd = stride >> twos;
    let inverse =
        (0..5).fold(odd, |guess, _| guess.wrapping_mul(2u128.wrapping_sub(odd.wrapping_mul(guess))));
    Some((distance >> twos).wrapping_mul(inverse) % (modulus >> twos))
}
