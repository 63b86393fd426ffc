//! Reads the integers that a slow outer loop may count in: a caller's variables, or else the registers and the stack.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::Sample;
use super::memory_words::{SAVED_REGISTER_BYTES, STACK_BYTES};
use crate::model::{Measure, Number, Series, SlowCounts};
use crate::verdict::live::series::{is_slow, summarise};

/// Their numbers lie below any address on a stack.
const MOST_REGISTERS: u64 = 32;

/// `callers` has the series of each call around the holder, by frame.
pub fn of_variables<'a>(callers: impl Iterator<Item = (u64, &'a [Series])>) -> SlowCounts {
    let count = |frame: u64, series: &Series| {
        let is_count = series.depth == 0 && matches!(series.measure, Measure::Value | Measure::Position);
        let key =
            BuildHasherDefault::<DefaultHasher>::default().hash_one((frame, &series.name, series.measure));
        Some((key, last_if_slow(series).filter(|_| is_count)?))
    };
    callers.flat_map(|(frame, all)| all.iter().filter_map(move |series| count(frame, series))).collect()
}

/// `sp` is the holder's stack pointer. A caller's counter stays in its register until a callee needs that.
pub fn of_machine(samples: &[Sample], sp: u64) -> SlowCounts {
    let count = |read: &dyn Fn(&Sample) -> Option<i128>| {
        let reading = |sample: &Sample| Some((sample.seconds, Number::Integer(read(sample)?)));
        let readings: Vec<_> = samples.iter().filter_map(reading).collect();
        // What many samples lack belongs to a callee that comes and goes.
        let is_lasting = 4 * readings.len() >= 3 * samples.len();
        last_if_slow(&summarise(String::new(), Measure::Word, 0, &readings).filter(|_| is_lasting)?)
    };
    let register = |sample: &Sample, number: u64| {
        Some(sample.native.sample.registers.as_ref()?.get(number as usize)?.cast_signed().into())
    };
    // Each half of a word stands alone, since a tagged integer is in the upper one.
    let half = |sample: &Sample, address: u64| {
        let copy = &sample.native.sample;
        let bytes = copy.stack.get(address.checked_sub(copy.sp)? as usize..)?.first_chunk()?;
        Some(i32::from_ne_bytes(*bytes).into())
    };
    let registers =
        (0..MOST_REGISTERS).filter_map(|number| Some((number, count(&|it| register(it, number))?)));
    let addresses = (sp.saturating_sub(SAVED_REGISTER_BYTES)..sp.saturating_add(STACK_BYTES)).step_by(4);
    addresses
        .filter_map(|address| Some((address, count(&|it| half(it, address))?)))
        .chain(registers)
        .collect()
}

fn last_if_slow(series: &Series) -> Option<i64> {
    match series.values.last().filter(|_| is_slow(series))? {
        &Number::Integer(value) => value.try_into().ok(),
        _ => None,
    }
}
