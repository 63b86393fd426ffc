//! The kinds of loop that floats decide. Steps are powers of two, so that the arithmetic is exact.

use super::builder::{Builder, Parts};

/// Each type, and how many whole numbers it can count exactly.
const TYPES: [(&str, u64); 3] = [("float", 1 << 24), ("double", 1 << 53), ("double", 1 << 53)];

fn unit(b: &mut Builder) -> f64 {
    b.pick(&[1.0, 0.25, 8.0, -1.0, -0.5])
}

/// It counts up to where its type stops counting. The endless one's bound lies beyond that.
pub fn step(b: &mut Builder) -> Parts {
    let ((kind, exact), unit) = (b.pick(&TYPES), unit(b));
    let passes = b.passes(exact / 2);
    let (start, end) = if b.is_endless() { (exact - 100, 2 * exact) } else { (exact - passes, exact) };
    b.float_variable(kind, "x", start as f64 * unit);
    b.float_constant(kind, "end", end as f64 * unit);
    b.float_constant(kind, "step", unit);
    Parts::new(if unit > 0.0 { "x < end" } else { "x > end" }, "x += step", passes)
}

/// The endless one's bound lies between two steps.
pub fn equal(b: &mut Builder) -> Parts {
    let ((kind, exact), unit) = (b.pick(&TYPES), unit(b));
    let passes = b.passes(exact / 2);
    let steps = if b.is_endless() { b.between(1, 1000) as f64 + 0.5 } else { passes as f64 };
    b.float_variable(kind, "x", 0.0);
    b.float_constant(kind, "end", steps * unit);
    b.float_constant(kind, "step", unit);
    Parts::new("x != end", "x += step", passes)
}

/// It shrinks toward a limit, which for the endless one is above its bound.
pub fn decay(b: &mut Builder) -> Parts {
    let passes = b.passes(u64::MAX);
    // Shrinking a millionfold takes 13.8 / rate passes.
    let (rate, limit) =
        if b.is_endless() { (b.pick(&[0.5, 0.01, 1e-4]), 0.01) } else { (13.0 / passes as f64, 0.0) };
    b.float_variable("double", "x", 1.0);
    b.float_constant("double", "ratio", 1.0 - rate);
    b.float_constant("double", "inflow", limit * rate);
    Parts::new("x > 1e-6", "x = x * ratio + inflow", passes)
}

/// No comparison with NaN holds. The endless one's step is 0 / 0.
pub fn nan(b: &mut Builder) -> Parts {
    let (kind, exact) = b.pick(&TYPES);
    let passes = b.passes(exact / 2);
    let weight = if b.is_endless() { 0.0 } else { 3.0 };
    b.float_variable(kind, "x", 0.0);
    b.float_variable(kind, "weight", weight);
    b.float_constant(kind, "end", passes as f64);
    Parts::new(b.pick(&["!(x >= end)", "x != end", "!(end - x < 0.5)"]), "x += weight / weight", passes)
}
