//! When a comparison of steadily moving operands will next come out differently.

use super::fit::{Column, Trend};
use crate::machine::site::{Comparison, Form, Question};

/// From here on a double has no fraction, which is why libraries compare with it.
const WHOLE_FLOATS: f64 = (1_u64 << 52) as f64;
/// The smallest power of two at which a runtime changes how it stores a number: CPython's digit.
const SMALLEST_LIMIT: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flip {
    /// It happens in this period, counting the next as the first.
    pub periods: f64,
    pub cause: Cause,
    /// By then an operand has left the range of its signed type.
    pub wraps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Bound,
    /// The number is then a large power of two, which may be only the end of its representation.
    Limit,
    Overflow,
}

pub fn next_flip(comparison: &Comparison, column: &Column) -> Option<Flip> {
    if !column.iter().any(Trend::moves) || column.iter().any(|trend| trend.is_wild) {
        return None;
    }
    if comparison.form == Form::Float {
        return float_flip(comparison.bytes, column);
    }
    let flip = |question| {
        let periods = integer_flip(question, comparison.mask(), column)?;
        let is_limit = |trend: &Trend| is_near_limit(trend, periods, comparison.mask());
        let cause = match question {
            Question::Overflow => Cause::Overflow,
            _ if column.iter().filter(|trend| trend.moves()).any(is_limit) => Cause::Limit,
            _ => Cause::Bound,
        };
        let mask = comparison.mask();
        let wraps = column.iter().any(|trend| {
            let end = signed(trend.latest, mask) as f64 + signed(trend.step, mask) as f64 * periods as f64;
            end.abs() > (mask / 2) as f64
        });
        Some(Flip { periods: periods as f64, cause, wraps })
    };
    comparison.conditions.questions().filter_map(flip).min_by(|a, b| a.periods.total_cmp(&b.periods))
}

pub fn float(bits: u64, bytes: u8) -> f64 {
    if bytes == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

/// What a float gains in a period.
pub fn float_step(trend: &Trend, bytes: u8) -> f64 {
    if trend.step == 0 {
        0.0
    } else {
        float(trend.latest, bytes) - float(trend.latest.wrapping_sub(trend.step), bytes)
    }
}

fn float_flip(bytes: u8, [a, b]: &Column) -> Option<Flip> {
    let (a_value, b_value) = (float(a.latest, bytes), float(b.latest, bytes));
    let periods = (b_value - a_value) / (float_step(a, bytes) - float_step(b, bytes));
    let is_reachable = a_value.abs().max(b_value.abs()) < WHOLE_FLOATS || periods < WHOLE_FLOATS / 1024.0;
    (periods >= 0.0 && periods.is_finite() && is_reachable).then_some(Flip {
        periods: periods.max(1.0),
        cause: Cause::Bound,
        wraps: false,
    })
}

pub fn signed(value: u64, mask: u64) -> i128 {
    let unused = mask.leading_zeros();
    ((value << unused).cast_signed() >> unused).into()
}

fn is_near_limit(trend: &Trend, periods: u128, mask: u64) -> bool {
    let value = trend.latest.wrapping_add(trend.step.wrapping_mul(periods as u64));
    let (size, slack) = (signed(value, mask).unsigned_abs(), signed(trend.step, mask).unsigned_abs() + 2);
    let near = |limit: u128| size.abs_diff(limit) <= slack;
    size + slack >= SMALLEST_LIMIT.into()
        && (near(size.next_power_of_two()) || near(size.next_power_of_two() / 2))
}

fn integer_flip(question: Question, mask: u64, [a, b]: &Column) -> Option<u128> {
    let (modulus, lowest) = (u128::from(mask) + 1, mask / 2 + 1);
    let difference = (a.latest.wrapping_sub(b.latest) & mask, a.step.wrapping_sub(b.step) & mask);
    let crossing = |(value, step): (u64, u64), start: u64, length: u128| {
        first_crossing(value, step, modulus, start, length)
    };
    let (origin, is_strict) = match question {
        Question::Equal => return crossing(difference, 0, 1),
        Question::Negative => return crossing(difference, lowest, modulus / 2),
        Question::Parity => return Some(1),
        Question::Overflow => {
            let (value, step) = (signed(a.latest, mask) - signed(b.latest, mask), signed(difference.1, mask));
            return until_outside(value, step, -i128::from(lowest)..=i128::from(lowest - 1));
        }
        Question::Below | Question::BelowOrEqual => (0, question == Question::Below),
        Question::Less | Question::LessOrEqual => (lowest, question == Question::Less),
    };
    // Counted from the type's lowest value, signed numbers are ordered as unsigned ones are.
    let rank = |trend: &Trend| trend.latest.wrapping_sub(origin) & mask;
    match (a.step, b.step) {
        (step, 0) => crossing((a.latest, step), origin, u128::from(rank(b)) + u128::from(!is_strict)),
        (0, step) => crossing((b.latest, step), origin, u128::from(rank(a)) + u128::from(is_strict)),
        // It cannot change before they meet or one of them wraps.
        _ => {
            let wrap =
                |trend: &Trend| until_outside(rank(trend).into(), signed(trend.step, mask), 0..=mask.into());
            let gap = i128::from(rank(a)) - i128::from(rank(b)) - i128::from(!is_strict);
            let side = if gap < 0 { i128::MIN / 2..=-1 } else { 0..=i128::MAX / 2 };
            let meeting = until_outside(gap, signed(a.step, mask) - signed(b.step, mask), side);
            [wrap(a), wrap(b), meeting].into_iter().flatten().min()
        }
    }
}

fn until_outside(value: i128, step: i128, range: std::ops::RangeInclusive<i128>) -> Option<u128> {
    let room = if step > 0 { range.end() - value } else { value - range.start() };
    (step != 0)
        .then(|| if range.contains(&value) { room.unsigned_abs() / step.unsigned_abs() + 1 } else { 1 })
}

/// The first step at which a wrapping value enters the arc of `length` values from `start`, or leaves it.
fn first_crossing(value: u64, step: u64, modulus: u128, start: u64, length: u128) -> Option<u128> {
    let position = (u128::from(value) + modulus - u128::from(start)) % modulus;
    let (low, high) = match position < length {
        true => (length - position, modulus - 1 - position),
        false => (modulus - position, modulus - position + length - 1),
    };
    (low <= high).then(|| first_multiple(step.into(), modulus, low, high)).flatten()
}

/// The least `k` with `low <= k * step % modulus <= high`. Like Euclid's algorithm, it trades the
/// question for one about the number of wraps, with `step` as the modulus.
fn first_multiple(step: u128, modulus: u128, low: u128, high: u128) -> Option<u128> {
    if low == 0 {
        return Some(0);
    }
    if step == 0 {
        return None;
    }
    if 2 * step > modulus {
        return first_multiple(modulus - step, modulus, modulus - high, modulus - low);
    }
    if low.next_multiple_of(step) <= high {
        return Some(low.div_ceil(step));
    }
    let wraps = first_multiple((step - modulus % step) % step, step, low % step, high % step)?;
    Some((wraps * modulus + low).div_ceil(step))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn trend(latest: impl Into<u64>, step: impl Into<u64>) -> Trend {
        Trend { latest: latest.into(), step: step.into(), is_wild: false }
    }

    fn answer(question: Question, a: u8, b: u8) -> bool {
        match question {
            Question::Equal => a == b,
            Question::Below => a < b,
            Question::BelowOrEqual => a <= b,
            Question::Less => (a as i8) < b as i8,
            Question::LessOrEqual => a as i8 <= b as i8,
            _ => (a.wrapping_sub(b) as i8) < 0,
        }
    }

    #[test]
    fn a_wide_counter_wraps_to_its_exit_or_steps_over_it() {
        let until_equal = |step: u64| {
            integer_flip(Question::Equal, u32::MAX.into(), &[trend(5_u64, step), trend(4_u64, 0_u64)])
        };
        assert_eq!(until_equal(1), Some(u32::MAX.into()));
        assert_eq!(until_equal(2), None);
    }

    #[test]
    fn a_float_flips_only_on_its_way_to_its_bound() {
        let moving =
            |now: f64, before: f64| trend(now.to_bits(), now.to_bits().wrapping_sub(before.to_bits()));
        let flip = |a| float_flip(8, &[a, trend(20_f64.to_bits(), 0_u64)]).map(|flip| flip.periods);
        assert_eq!(flip(moving(10.0, 9.5)), Some(20.0));
        assert_eq!(flip(moving(30.0, 29.5)), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_flip_is_where_a_real_run_has_it(
            question in prop::sample::select(&[
                Question::Equal, Question::Below, Question::BelowOrEqual,
                Question::Less, Question::LessOrEqual, Question::Negative,
            ][..]),
            [a, b]: [u8; 2],
            [a_step, b_step] in [prop_oneof![Just(0), any::<u8>()], prop_oneof![Just(0), any::<u8>()]],
        ) {
            let at = |k: u128| answer(question, a.wrapping_add(a_step.wrapping_mul(k as u8)), b.wrapping_add(b_step.wrapping_mul(k as u8)));
            let real = (1..=256).find(|&k| at(k) != at(0));
            let foretold = integer_flip(question, 0xff, &[trend(a, a_step), trend(b, b_step)]);
            if a_step == 0 || b_step == 0 {
                prop_assert_eq!(foretold, real);
            } else {
                prop_assert!(foretold.unwrap_or(u128::MAX) <= real.unwrap_or(u128::MAX), "it may be early, never late");
            }
        }
    }
}
