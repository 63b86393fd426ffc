//! The dissertation's nine modules, each endless for some inputs, and one that is slow but healthy.

use std::hint::black_box;
use std::time::{Duration, Instant};

use loopmon_markers::{loopmon_call, loopmon_iv};

pub struct Module {
    /// Names both its endpoint and its timed call.
    pub name: &'static str,
    /// Inputs `(x, y)` for which it ends. Only the modules that take a remainder use `y`.
    pub finite: &'static [(f64, f64)],
    pub endless: (f64, f64),
}

const SQUARING: &[(f64, f64)] = &[(7.0, 5.0), (1.0, 10.0)];
const RISING: &[(f64, f64)] = &[(0.8, 0.0), (0.5, 0.0), (0.2, 0.0)];
const FALLING: &[(f64, f64)] = &[(-1.9, 0.0), (-1.7, 0.0), (-1.5, 0.0)];

pub const MODULES: [Module; 9] = [
    Module { name: "calc1", finite: SQUARING, endless: (6.0, 10.0) },
    Module { name: "calc2", finite: RISING, endless: (0.1, 0.0) },
    Module { name: "calc3", finite: FALLING, endless: (-2.0, 0.0) },
    Module { name: "calc4", finite: SQUARING, endless: (2.0, 6.0) },
    Module { name: "calc5", finite: RISING, endless: (4.0, 0.0) },
    Module { name: "calc6", finite: &[(-0.8, 0.0), (-0.5, 0.0), (-0.2, 0.0)], endless: (0.0, 0.0) },
    Module { name: "calc7", finite: SQUARING, endless: (8.0, 10.0) },
    Module { name: "calc8", finite: RISING, endless: (1.1, 0.0) },
    Module { name: "calc9", finite: FALLING, endless: (-3.0, 0.0) },
];

impl Module {
    pub fn takes_y(&self) -> bool {
        self.finite == SQUARING
    }

    /// The request for an input.
    pub fn path(&self, (x, y): (f64, f64)) -> String {
        format!("/{}?x={x}&y={y}", self.name)
    }
}

/// Runs the module of that name, if there is one. `each` is called once an iteration.
pub fn calculate(name: &str, x: f64, y: f64, each: impl FnMut()) -> Option<f64> {
    Some(match name {
        "calc1" => calc1(x, y, each),
        "calc2" => calc2(x, each),
        "calc3" => calc3(x, each),
        "calc4" => calc4(x, y, each),
        "calc5" => calc5(x, each),
        "calc6" => calc6(x, each),
        "calc7" => calc7(x, y, each),
        "calc8" => calc8(x, each),
        "calc9" => calc9(x, each),
        _ => return None,
    })
}

// None is inlined, so that a look at one arms its markers alone. 1 to 3 are `while` loops.

#[inline(never)]
fn calc1(mut x: f64, y: f64, mut each: impl FnMut()) -> f64 {
    loopmon_call!(calc1, x, y);
    while x != 3.0 && y > 0.0 {
        loopmon_iv!(x, !=, 3);
        loopmon_iv!(y, >, 0);
        x = (x * x + 2.0) % y;
        each();
    }
    x
}

#[inline(never)]
fn calc2(mut x: f64, mut each: impl FnMut()) -> f64 {
    loopmon_call!(calc2, x);
    while x != 1.1 {
        loopmon_iv!(x, !=, 1.1);
        x += 0.3;
        each();
    }
    x
}

#[inline(never)]
fn calc3(mut x: f64, mut each: impl FnMut()) -> f64 {
    loopmon_call!(calc3, x);
    while x != -2.1 {
        loopmon_iv!(x, !=, -2.1);
        x -= 0.2;
        each();
    }
    x
}

// 4 to 6 are `for (x = start; condition; x = next)`.

fn from(start: f64, next: impl Fn(f64) -> f64) -> impl Iterator<Item = f64> {
    std::iter::successors(Some(start), move |&x| Some(next(x)))
}

#[inline(never)]
fn calc4(x: f64, y: f64, mut each: impl FnMut()) -> f64 {
    loopmon_call!(calc4, x, y);
    for x in from(x, |x| (x * x + 2.0) % y) {
        if !(x != 3.0 && y > 0.0) {
            return x;
        }
        loopmon_iv!(x, !=, 3);
        loopmon_iv!(y, >, 0);
        each();
    }
    x
}

#[inline(never)]
fn calc5(x: f64, mut each: impl FnMut()) -> f64 {
    loopmon_call!(calc5, x);
    for x in from(x, |x| x + 0.3) {
        if x == 1.1 {
            return x;
        }
        loopmon_iv!(x, !=, 1.1);
        each();
    }
    x
}

#[inline(never)]
fn calc6(x: f64, mut each: impl FnMut()) -> f64 {
    loopmon_call!(calc6, x);
    for x in from(x, |x| x - 0.3) {
        if x == -1.1 {
            return x;
        }
        loopmon_iv!(x, !=, -1.1);
        each();
    }
    x
}

// 7 to 9 are `do…while`.

#[inline(never)]
fn calc7(mut x: f64, y: f64, mut each: impl FnMut()) -> f64 {
    loopmon_call!(calc7, x, y);
    loop {
        x = (x * x + 2.0) % y;
        each();
        loopmon_iv!(x, !=, 3);
        loopmon_iv!(y, >, 0);
        if !(x != 3.0 && y > 0.0) {
            return x;
        }
    }
}

#[inline(never)]
fn calc8(mut x: f64, mut each: impl FnMut()) -> f64 {
    loopmon_call!(calc8, x);
    loop {
        x += 0.3;
        each();
        loopmon_iv!(x, !=, 1.1);
        if x == 1.1 {
            return x;
        }
    }
}

#[inline(never)]
fn calc9(mut x: f64, mut each: impl FnMut()) -> f64 {
    loopmon_call!(calc9, x);
    loop {
        x -= 0.2;
        each();
        loopmon_iv!(x, !=, -2.1);
        if x == -2.1 {
            return x;
        }
    }
}

/// Counts rounds of arithmetic. The clock paces them, so that it takes as long on a fast machine as on
/// one whose cores the endless requests have taken.
#[inline(never)]
pub fn slow(seconds: f64) -> u64 {
    const ROUND: Duration = Duration::from_micros(10);
    loopmon_call!(slow, seconds);
    let rounds = (seconds / ROUND.as_secs_f64()).round() as u64;
    let (mut deadline, mut sum) = (Instant::now(), 1u64);
    for round in 0..rounds {
        loopmon_iv!(round, <, rounds);
        deadline += ROUND;
        while Instant::now() < deadline {
            sum = (0..256).fold(sum, |sum, term| black_box(sum.rotate_left(7) ^ term));
        }
    }
    rounds
}

#[cfg(test)]
mod tests {
    use std::panic::{catch_unwind, resume_unwind};

    use super::*;

    fn ends_within_a_million_iterations(name: &str, (x, y): (f64, f64)) -> bool {
        let mut iterations = 0..1_000_000;
        let each = move || _ = iterations.next().unwrap_or_else(|| resume_unwind(Box::new(())));
        catch_unwind(|| calculate(name, x, y, each)).is_ok_and(|result| result.is_some())
    }

    #[test]
    fn each_input_has_the_fate_that_the_table_gives() {
        for module in MODULES {
            for &input in module.finite {
                assert!(ends_within_a_million_iterations(module.name, input), "{}", module.path(input));
            }
            assert!(!ends_within_a_million_iterations(module.name, module.endless), "{}", module.name);
        }
    }
}
