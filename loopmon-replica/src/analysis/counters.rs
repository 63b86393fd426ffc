//! The registers and words that move steadily, and how to advance them by hand.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::fit::Trend;
use super::flip::float_step;
use super::shadow::Change;
use super::touches::{ASSIGNED, NARROW, Touches, VECTOR};
use crate::Stop;
use crate::machine::{Machine, RSP};

/// A loop that writes more is filling memory, and its counters are among the first words that it wrote.
const MOST_WORDS: usize = 1 << 16;
/// Bits that make a float of this size are hardly ever an integer or a pointer.
const PLAUSIBLE_FLOATS: Range<f64> = 1e-30..1e300;
/// A copy of a variable can be a few passes old.
const NEAR_STEPS: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Register(usize),
    Lane(usize),
    Word(u64),
}

impl Place {
    pub fn read(self, machine: &mut Machine) -> u64 {
        match self {
            Self::Register(index) => machine.registers()[index],
            Self::Lane(index) => machine.vector_lanes()[index],
            // A word that has been unmapped since is no counter.
            Self::Word(address) => machine.memory.read(address).unwrap_or(0),
        }
    }

    pub fn write(self, machine: &mut Machine, value: u64) -> Result<(), Stop> {
        match self {
            Self::Register(index) => machine.registers()[index] = value,
            Self::Lane(index) => machine.vector_lanes()[index] = value,
            Self::Word(address) => machine.memory.write(address, &value.to_ne_bytes())?,
        }
        Ok(())
    }
}

/// The program's state at several evenly spaced passes of one instruction.
pub struct Samples {
    /// Each with how it is written.
    places: Vec<(Place, u8)>,
    values: Vec<Vec<u64>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Counter {
    place: Place,
    /// Which bits of the place: all 64, or a half.
    shift: u32,
    mask: u64,
    step: Step,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Integer(u64),
    Double(f64),
    Single(f64),
}

impl Samples {
    /// `frames` is the stack that the loop's calls are using, where a caller's registers are saved.
    pub fn new(touches: &Touches, frames: Range<u64>) -> Self {
        let registers = (0..16).filter(|&index| index != RSP).map(|index| (Place::Register(index), 0));
        let lanes = (0..32).map(|index| (Place::Lane(index), VECTOR));
        let words = touches.words().filter(|(_, how)| how & ASSIGNED != 0).take(MOST_WORDS);
        let saved = frames.step_by(8).take(MOST_WORDS).filter(|&address| touches.at(address) & ASSIGNED == 0);
        let words = words.chain(saved.map(|address| (address, 0)));
        let places = registers.chain(lanes).chain(words.map(|(address, how)| (Place::Word(address), how)));
        Self { places: places.collect(), values: Vec::new() }
    }

    pub fn take(&mut self, machine: &mut Machine) {
        self.values.push(self.places.iter().map(|(place, _)| place.read(machine)).collect());
    }

    /// Pointers are left out: jumping one would skip memory that the program expects to have filled.
    pub fn counters(&self, machine: &Machine, compared_doubles: &[Trend]) -> Vec<Counter> {
        let mut counters = Vec::new();
        for (index, &(place, how)) in self.places.iter().enumerate() {
            let values: Vec<u64> = self.values.iter().map(|sample| sample[index]).collect();
            if values.iter().all(|&value| value == values[0])
                || values.iter().all(|&value| machine.memory.is_pointer(value))
            {
                continue;
            }
            let is_single =
                |&value: &u64| PLAUSIBLE_FLOATS.contains(&f32::from_bits(value as u32).abs().into());
            let is_double = |&value: &u64| PLAUSIBLE_FLOATS.contains(&f64::from_bits(value).abs());
            // A double can pass through a general register, as on its way into an interpreter's box.
            let is_compared = |trend: &Trend| {
                let distance = f64::from_bits(values[values.len() - 1]) - f64::from_bits(trend.latest);
                distance.abs() <= NEAR_STEPS * float_step(trend, 8).abs()
            };
            let is_vector =
                how & VECTOR != 0 || compared_doubles.iter().any(is_compared) && values.iter().all(is_double);
            let is_narrow = how & NARROW != 0
                || is_vector && !values.iter().all(is_double) && values.iter().all(is_single);
            let parts: &[(u32, u64)] =
                if is_narrow { &[(0, 0xffff_ffff), (32, 0xffff_ffff)] } else { &[(0, u64::MAX)] };
            for &(shift, mask) in parts {
                let values: Vec<u64> = values.iter().map(|value| value >> shift & mask).collect();
                let step = match is_narrow {
                    true if is_vector && values.iter().all(is_single) => {
                        slope(values.iter().map(|&bits| f32::from_bits(bits as u32).into())).map(Step::Single)
                    }
                    false if is_vector && values.iter().all(is_double) => {
                        slope(values.iter().map(|&bits| f64::from_bits(bits))).map(Step::Double)
                    }
                    _ => integer_step(&values, mask).map(Step::Integer),
                };
                counters.extend(step.map(|step| Counter { place, shift, mask, step }));
            }
        }
        counters
    }

    /// Each part of the state that changes, with its bytes within its place. Addresses are left out, since an
    /// allocator's wander.
    pub fn changes(&self, machine: &Machine, counters: &[Counter]) -> Vec<(Place, Range<u64>, Change)> {
        let counted: FxHashSet<_> = counters.iter().map(|counter| (counter.place, counter.shift)).collect();
        let wide: FxHashSet<_> =
            counters.iter().filter(|counter| counter.mask == u64::MAX).map(|counter| counter.place).collect();
        let mut changes = Vec::new();
        for (index, &(place, _)) in self.places.iter().enumerate() {
            let values = || self.values.iter().map(|sample| sample[index]);
            let differing = values().fold(0, |bits, value| bits | value ^ self.values[0][index]);
            if differing == 0
                || values().any(|value| value > u32::MAX.into() && machine.memory.is_pointer(value))
            {
                continue;
            }
            for shift in [0, 32] {
                let bits = (differing >> shift) as u32;
                let is_address = |value: u64| {
                    let half = value >> shift & 0xffff_ffff;
                    machine.is_reference(half, 4) || machine.memory.is_pointer(value)
                };
                if bits == 0 || values().all(is_address) {
                    continue;
                }
                let bytes =
                    (shift + bits.trailing_zeros()) / 8..(shift + 32 - bits.leading_zeros()).div_ceil(8);
                let counts = wide.contains(&place) || counted.contains(&(place, shift));
                let change = if counts { Change::Counts } else { Change::Erratic };
                changes.push((place, bytes.start.into()..bytes.end.into(), change));
            }
        }
        changes
    }
}

/// The last step of values that keep one direction. They need not be even: a slow sum can decide too.
fn slope(values: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    let steps: Vec<f64> = values.clone().zip(values.skip(1)).map(|(a, b)| b - a).collect();
    steps.last().copied().filter(|last| steps.iter().all(|step| step / last > 0.25 && step / last < 4.0))
}

fn integer_step(values: &[u64], mask: u64) -> Option<u64> {
    let steps: Vec<u64> = values.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) & mask).collect();
    let last = steps.last().copied().filter(|&last| last != 0)?;
    let is_even = steps.iter().all(|&step| step == last);
    (is_even || slope(values.iter().map(|&value| super::flip::signed(value, mask) as f64)).is_some())
        .then_some(last)
}

impl Counter {
    pub fn integer_value(&self, machine: &mut Machine) -> Option<u64> {
        matches!(self.step, Step::Integer(_)).then(|| self.place.read(machine) >> self.shift & self.mask)
    }

    /// As if `times` more of the intervals between samples had passed.
    pub fn advance(&self, machine: &mut Machine, times: u64) -> Result<(), Stop> {
        let whole = self.place.read(machine);
        let bits = whole >> self.shift & self.mask;
        let bits = match self.step {
            Step::Integer(step) => bits.wrapping_add(step.wrapping_mul(times)),
            Step::Double(step) => (f64::from_bits(bits) + step * times as f64).to_bits(),
            Step::Single(step) => {
                ((f64::from(f32::from_bits(bits as u32)) + step * times as f64) as f32).to_bits().into()
            }
        };
        self.place.write(machine, whole & !(self.mask << self.shift) | (bits & self.mask) << self.shift)
    }
}
