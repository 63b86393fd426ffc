//! Reads the integers that a slow outer loop may count in: a caller's variables, or else the registers and the stack.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::time::SystemTime;

use super::Sample;
use crate::model::{Measure, Series, SlowCounts};
use crate::process::monotonic_now;
use crate::verdict::live::slow;

/// Their keys lie below any address on a stack.
const MOST_REGISTERS: u64 = 32;

/// `callers` has the series of each call around the holder, by frame.
pub fn of_variables<'a>(callers: impl Iterator<Item = (u64, &'a [Series])>) -> SlowCounts {
    let clocks = clocks();
    let count = |frame: u64, series: &Series| {
        let is_count = series.depth == 0 && matches!(series.measure, Measure::Value | Measure::Position);
        let key =
            BuildHasherDefault::<DefaultHasher>::default().hash_one((frame, &series.name, series.measure));
        Some((key, slow::count(series, &clocks).filter(|_| is_count)?))
    };
    callers.flat_map(|(frame, all)| all.iter().filter_map(move |series| count(frame, series))).collect()
}

/// A caller's counter stays in its register until a callee needs that.
pub fn of_machine(samples: &[Sample], stack: Range<u64>) -> SlowCounts {
    let readings = |read: &dyn Fn(&Sample) -> Option<u64>| {
        let all: Vec<_> = samples.iter().filter_map(|sample| Some((sample.seconds, read(sample)?))).collect();
        // What many samples lack belongs to a callee that comes and goes.
        (4 * all.len() >= 3 * samples.len()).then_some(all)
    };
    let register =
        |sample: &Sample, number: u64| sample.native.sample.registers.as_ref()?.get(number as usize).copied();
    let word = |sample: &Sample, address: u64| {
        let copy = &sample.native.sample;
        Some(u64::from_ne_bytes(*copy.stack.get(address.checked_sub(copy.sp)? as usize..)?.first_chunk()?))
    };
    let addresses = stack.step_by(8);
    let registers =
        (0..MOST_REGISTERS).filter_map(|number| Some((8 * number, readings(&|it| register(it, number))?)));
    let words =
        addresses.filter_map(|address| Some((address, readings(&|it| word(it, address))?))).chain(registers);
    let clocks = clocks();
    let halves = |(key, readings): (u64, Vec<_>)| {
        let keyed = [key, key.wrapping_add(4)].into_iter().zip(slow::halves(&readings, &clocks));
        keyed.filter_map(|(key, count)| Some((key, count?)))
    };
    words.flat_map(halves).collect()
}

/// In seconds.
fn clocks() -> [f64; 2] {
    [SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), monotonic_now()].map(|time| time.as_secs_f64())
}
