//! The kinds of loop that integers decide. Each has a finite form and an endless one that differ little.

use super::builder::{Builder, Integer, Parts};

const ALL_WIDTHS: &[u32] = &[8, 16, 32, 32, 64, 64, 64];
const U64: Integer = Integer { bits: 64, is_signed: false };

/// An even step never covers an odd distance, however often it wraps.
pub fn not_equal(b: &mut Builder) -> Parts {
    let kind = b.integer(ALL_WIDTHS);
    let size = if b.is_endless() { 2 * b.between(1, 4) } else { b.between(1, 8) };
    let (passes, step) = (b.passes(kind.room(size)), i128::from(size) * b.pick(&[1, -1]));
    // From near the end of the range, it wraps on its way.
    let start = b.pick(&[0, 17, kind.max() - 3, kind.min() + 3]);
    let distance = if b.is_endless() { b.pick(&[1, 101, -7]) } else { step * i128::from(passes) };
    b.variable(kind, "i", start);
    b.constant(kind, "end", start + distance);
    b.constant(kind, "step", step);
    Parts::new("i != end", kind.add("i", "step"), passes)
}

/// No value lies beyond the last of its type.
pub fn inclusive_bound(b: &mut Builder) -> Parts {
    let kind = b.integer(ALL_WIDTHS);
    let passes = b.passes(kind.room(1));
    let (last, direction, condition) = b.pick(&[(kind.max(), 1, "i <= end"), (kind.min(), -1, "i >= end")]);
    let (margin, distance) = if b.is_endless() { (0, 100) } else { (1, passes.into()) };
    b.variable(kind, "i", last - direction * distance);
    b.constant(kind, "end", last - direction * margin);
    Parts::new(condition, kind.add("i", &direction.to_string()), passes)
}

/// The bound is of a wider type, and may be out of the counter's reach.
pub fn narrow_counter(b: &mut Builder) -> Parts {
    let kind = b.integer(&[8, 16, 32]);
    let passes = b.passes(kind.room(1));
    let end = if b.is_endless() { kind.max() + i128::from(b.between(1, 1000)) } else { passes.into() };
    b.variable(kind, "i", 0);
    b.constant(Integer { bits: 64, is_signed: true }, "end", end);
    Parts::new("i < end", kind.add("i", "1"), passes)
}

/// It moves away from its bound. The finite one is near enough to the end of its range to wrap, and so to leave.
pub fn wrong_direction(b: &mut Builder) -> Parts {
    let kind = if b.is_endless() { b.integer(&[64]) } else { b.integer(ALL_WIDTHS) };
    let passes = b.passes(kind.room(1) - 1);
    let (last, direction, condition) = b.pick(&[(kind.max(), 1, "i > end"), (kind.min(), -1, "i < end")]);
    let start = last - direction * i128::from(if b.is_endless() { kind.room(1) } else { passes });
    b.variable(kind, "i", start);
    b.constant(kind, "end", start - direction * 10);
    Parts::new(condition, kind.add("i", &direction.to_string()), passes)
}

/// One counter follows another, and catches up only if it is faster.
pub fn chase(b: &mut Builder) -> Parts {
    let kind = b.integer(ALL_WIDTHS);
    let (passes, speed) = (b.passes(kind.room(1)), b.between(1, 5));
    b.variable(kind, "i", 0);
    b.variable(kind, "j", passes.into());
    let faster = speed + u64::from(!b.is_endless());
    let step = format!("{}, {}", kind.add("i", &faster.to_string()), kind.add("j", &speed.to_string()));
    Parts::new("i != j", step, passes)
}

/// Some passes do not step. The endless one comes to a value at which none does.
pub fn skipped_step(b: &mut Builder) -> Parts {
    let kind = b.integer(ALL_WIDTHS);
    let (passes, period) = (b.passes(kind.room(1)), b.between(2, 9));
    b.variable(kind, "i", 0);
    b.variable(U64, "tries", 0);
    b.constant(kind, "end", passes.into());
    let tested = if b.is_endless() { "i" } else { "tries" };
    let step = format!("tries++, {}", kind.add("i", &format!("({tested} % {period} != 1)")));
    Parts::new("i < end", step, passes)
}

/// A linear congruential generator. With an odd increment it takes every value once; with an even one, no odd value.
pub fn generator(b: &mut Builder) -> Parts {
    let kind = Integer { bits: b.pick(ALL_WIDTHS), is_signed: false };
    let passes = b.passes(kind.room(1));
    let (factor, increment) = (b.next() & !7 | 5, b.next() & !3 | if b.is_endless() { 2 } else { 1 });
    let end = if b.is_endless() { b.next() | 1 } else { after(passes, factor, increment) };
    b.variable(kind, "x", 0);
    b.constant(kind, "end", end.into());
    Parts::new("x != end", format!("x = ({})((uint64_t)x * {factor}u + {increment}u)", kind.name()), passes)
}

/// The generator's value after `passes` from 0, by squaring.
fn after(mut passes: u64, mut factor: u64, mut increment: u64) -> u64 {
    let mut value = 0_u64;
    while passes > 0 {
        if passes & 1 == 1 {
            value = value.wrapping_mul(factor).wrapping_add(increment);
        }
        increment = increment.wrapping_mul(factor.wrapping_add(1));
        factor = factor.wrapping_mul(factor);
        passes >>= 1;
    }
    value
}

/// The condition always holds, so only a test in the body can end it.
pub fn early_exit(b: &mut Builder) -> Parts {
    let kind = Integer { bits: b.pick(ALL_WIDTHS), is_signed: false };
    let passes = b.passes(kind.room(2));
    b.variable(kind, "i", 2);
    b.constant(kind, "never", 1);
    let mark = 2 * i128::from(passes);
    b.constant(kind, "mark", mark);
    let tests = match b.is_endless() {
        true => ["i == mark + 1", "i % mark == 1", "(i & 1) != 0", "(i ^ mark) == 1"],
        false => ["i == mark", "i % mark == 0", "i / mark != 0", "(i ^ mark) == 0"],
    };
    let body = format!("if ({}) {};", b.pick(&tests), b.pick(&["return", "exit(0)"]));
    Parts { body, ..Parts::new(b.pick(&["1", "i != never"]), kind.add("i", "2"), passes) }
}

/// In the endless one, the inner loop uses the outer one's counter, or steps it in place of its own.
pub fn nested(b: &mut Builder) -> Parts {
    let kind = b.integer(&[16, 32, 64]);
    let passes = b.passes(kind.room(1));
    b.variable(kind, "i", 0);
    b.constant(kind, "end", passes.into());
    let (name, inner) = (kind.name(), b.pick(&[2, 10, 100]));
    let body = match (b.is_endless(), b.flip()) {
        (true, true) => format!("for (i = 0; i < {inner}; i++) sink = i;"),
        (true, false) => {
            format!("for ({name} j = 0; j < {inner}; {}) {{ OPAQUE(j); sink = i; }}", kind.add("i", "1"))
        }
        (false, true) => format!("for ({name} j = 0; j < {inner}; j++) sink = j;"),
        (false, false) => {
            format!("for (int j = 0; j < {inner}; j++) for (int k = j; k > 0; k /= 2) sink = k;")
        }
    };
    Parts { body, ..Parts::new("i < end", kind.add("i", "1"), passes) }
}
