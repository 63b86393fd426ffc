//! Finds the counters and pointers that move steadily, in code whose variables have no names: in its registers,
//! on its stack, and in the objects that those lead to.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ops::Range;

use super::{Sample, Subject};
use crate::model::{Bound, Measure, Number, Series};
use crate::process::{Memory, PAGE};
use crate::verdict::live::series::summarise;

const OBJECT_BYTES: usize = 256;
const MOST_OBJECTS: usize = 256;
const DEEPEST: u8 = 3;
/// Of the stack, from the holder's frame outward. A callee saves the holder's registers just below that.
const STACK_BYTES: u64 = 4 << 10;
const SAVED_REGISTER_BYTES: u64 = 64;
/// Of the program's static data.
const STATIC_BYTES: u64 = 16 << 10;
/// An array or a string has its length this near its start.
const HEADER_BYTES: usize = 24;
const FEWEST_READINGS: usize = 8;
/// Anything may go one way this often.
const FEWEST_CHANGES: u32 = 4;
const MOST_MOVERS: usize = 16;

/// Copies of one piece of memory, each with its time.
struct Region {
    depth: u8,
    copies: Vec<(f64, Vec<u8>)>,
}

/// The objects are read while the thread runs on: a word that only rises does so at any moment.
#[derive(Default)]
pub struct Neighbourhood {
    objects: BTreeMap<u64, Region>,
    memory: Option<Memory>,
}

impl Neighbourhood {
    pub fn around(samples: &[Sample], subject: &Subject) -> Self {
        let (Ok(memory), Some(last)) = (subject.thread.memory(), samples.last()) else {
            return Self::default();
        };
        let sp = samples
            .iter()
            .map(|sample| sample.native.sample.sp)
            .max()
            .unwrap_or(0)
            .max(last.native.sample.sp);
        let mut registers = samples
            .iter()
            .rev()
            .find_map(|sample| sample.native.sample.registers.clone())
            .unwrap_or_default();
        // It leads to the runtime's own counts of allocations and the like.
        let state = subject
            .runtime
            .knowledge
            .state_register
            .and_then(|number| registers.get(usize::from(number)).copied());
        registers.retain(|&value| Some(value) != state);
        let stack = last.native.sample.stack.get((sp - last.native.sample.sp) as usize..).unwrap_or_default();
        let roots =
            [bytemuck::cast_slice(&registers), &stack[..stack.len().min(STACK_BYTES as usize)]].concat();

        let mut waiting: VecDeque<(u64, u8)> = targets(&roots, subject).map(|address| (address, 1)).collect();
        let (mut objects, on_stack) = (BTreeMap::new(), sp..sp + STACK_BYTES);
        while let Some((address, depth)) = waiting.pop_front().filter(|_| objects.len() < MOST_OBJECTS) {
            let is_known =
                objects.range(address.saturating_sub(OBJECT_BYTES as u64 / 2)..=address).next().is_some();
            let is_state = state.is_some_and(|state| address.abs_diff(state) < PAGE);
            if !is_known && !is_state && !on_stack.contains(&address) && memory.is_resident(address) {
                objects.insert(address, Region { depth, copies: Vec::new() });
                let object =
                    memory.read_resident(address, if depth < DEEPEST { OBJECT_BYTES / 2 } else { 0 });
                waiting.extend(targets(&object, subject).map(|address| (address, depth + 1)));
            }
        }
        let program = subject.modules.files().into_iter().find(|file| subject.thread.runs(file));
        let statics = program
            .filter(|_| state.is_none() && subject.calls.is_none())
            .map(|file| subject.modules.data_of(file));
        for data in statics.into_iter().flatten() {
            let starts = (data.start..data.end.min(data.start + STATIC_BYTES)).step_by(OBJECT_BYTES);
            objects.extend(starts.map(|start| (start, Region { depth: 1, copies: Vec::new() })));
        }
        Self { objects, memory: Some(memory) }
    }

    pub fn read(&mut self, seconds: f64, subject: &Subject) {
        let Some(memory) = self.memory.as_ref().filter(|_| subject.thread.is_live()) else { return };
        for (&address, region) in &mut self.objects {
            region.copies.push((seconds, memory.read_resident(address, OBJECT_BYTES)));
        }
    }

    /// `sp` is the holder's stack pointer.
    pub fn movers(&self, samples: &[Sample], sp: Option<u64>, subject: &Subject) -> Vec<Series> {
        let Some(memory) = &self.memory else { return Vec::new() };
        let region = |copy: &dyn Fn(&Sample) -> Option<Vec<u8>>| Region {
            depth: 0,
            copies: samples.iter().filter_map(|sample| Some((sample.seconds, copy(sample)?))).collect(),
        };
        let stack = |from: u64, length: u64| {
            region(&|sample| {
                let rest =
                    sample.native.sample.stack.get(from.checked_sub(sample.native.sample.sp)? as usize..)?;
                Some(rest[..rest.len().min(length as usize)].to_vec())
            })
        };
        let registers = |is_wanted: &dyn Fn(u64) -> bool| {
            region(&|sample| {
                Some(
                    bytemuck::cast_slice(
                        sample
                            .native
                            .sample
                            .registers
                            .as_ref()
                            .filter(|_| is_wanted(sample.native.sample.sp))?,
                    )
                    .to_vec(),
                )
            })
        };
        let own = sp.map(|sp| {
            let lasting = lasting_stack(samples, sp, subject);
            [
                registers(&|at| at == sp),
                registers(&|at| at != sp),
                stack(lasting.start, sp - lasting.start),
                stack(sp, lasting.end - sp),
            ]
        });
        let regions = own
            .iter()
            .flatten()
            .chain(self.objects.values())
            .filter(|region| region.copies.len() >= FEWEST_READINGS);
        let mut movers: Vec<Series> = regions.flat_map(|region| region.movers(memory, subject)).collect();
        movers.sort_by_key(|series| series.depth);
        let mut seen = HashSet::new();
        movers.retain(|series| {
            seen.insert((series.measure, format!("{:.1e} {:.1e}", series.last(), series.rate)))
        });
        movers.truncate(MOST_MOVERS);
        movers
    }
}

/// The addresses on the stack that may hold the counters of the holder, whose stack pointer is `sp`, and its callers.
pub fn lasting_stack(samples: &[Sample], sp: u64, subject: &Subject) -> Range<u64> {
    let saved = sp.saturating_sub(SAVED_REGISTER_BYTES);
    // A runtime's frames are told apart by their stack pointers alone. One that pushes arguments seems not to last, so
    // `sp` is then its caller's, and its own words lie below that in the part that every sample has.
    let in_every_sample =
        samples.iter().map(|sample| sample.native.sample.sp).max().filter(|_| subject.calls.is_some());
    let start = in_every_sample.map_or(saved, |start| start.clamp(sp.saturating_sub(STACK_BYTES), saved));
    start..sp.saturating_add(STACK_BYTES)
}

/// The writable memory that the words of `bytes` may point to.
fn targets<'a>(bytes: &'a [u8], subject: &'a Subject) -> impl Iterator<Item = u64> + 'a {
    let wide = bytes.chunks_exact(8).map(bytemuck::pod_read_unaligned::<u64>);
    let halves = bytes.chunks_exact(4).filter(|_| subject.runtime.knowledge.compresses_addresses);
    let narrow = halves
        .map(|half| u64::from(bytemuck::pod_read_unaligned::<u32>(half)))
        .flat_map(|half| [half, half << 3]);
    let is_data = |address: &u64| {
        subject
            .modules
            .maps
            .at(*address)
            .is_some_and(|mapping| mapping.is_writable && !mapping.is_executable && mapping.inode == 0)
    };
    // The low bits may be a tag.
    wide.chain(narrow).map(|address| address & !7).filter(is_data)
}

impl Region {
    fn readings<T: bytemuck::Pod>(&self, at: usize) -> impl Iterator<Item = (f64, T)> {
        let read = move |(seconds, copy): &(f64, Vec<u8>)| {
            Some((*seconds, bytemuck::pod_read_unaligned(copy.get(at..at + size_of::<T>())?)))
        };
        self.copies.iter().filter_map(read)
    }

    fn constant<T: bytemuck::Pod + PartialEq>(&self, at: usize) -> Option<T> {
        let (_, first) = self.readings::<T>(at).next()?;
        self.readings::<T>(at).all(|(_, value)| value == first).then_some(first)
    }

    fn movers(&self, memory: &Memory, subject: &Subject) -> Vec<Series> {
        let words = (0..self.copies[0].1.len()).step_by(8).filter(|&at| self.constant::<u64>(at).is_none());
        words.filter_map(|at| self.mover(at, memory, subject)).collect()
    }

    /// A word holds one number or two. A tagged integer and a double move in its upper half.
    fn mover(&self, at: usize, memory: &Memory, subject: &Subject) -> Option<Series> {
        let steady = |values: Vec<(f64, Number)>| {
            summarise(String::new(), Measure::Word, self.depth, &values)
                .filter(|series| series.is_steady() && series.changes >= FEWEST_CHANGES)
        };
        let half = |at| {
            steady(
                self.readings::<i32>(at)
                    .map(|(seconds, value)| (seconds, Number::Integer(value.into())))
                    .collect(),
            )
        };
        let whole = || {
            steady(
                self.readings::<i64>(at)
                    .map(|(seconds, value)| (seconds, Number::Integer(value.into())))
                    .collect(),
            )
        };
        let last = self.readings::<u64>(at).last()?.1;
        if let Some(mapping) = subject.modules.maps.at(last).filter(|_| last > u32::MAX.into()) {
            let series = whole()?;
            let ahead =
                last.saturating_add_signed((series.rate / 2.0 + series.rate.signum() * PAGE as f64) as i64);
            let is_written =
                mapping.inode != 0 || memory.read_resident(ahead, OBJECT_BYTES).iter().any(|&byte| byte != 0);
            let measure = if is_written { Measure::ReadPointer } else { Measure::FillPointer };
            let bound = self
                .nearest_bound(at, &series, memory, subject)
                .filter(|bound| bound.value <= mapping.addresses.end as f64);
            return Some(Series { measure, bound, ..series });
        }
        let is_narrow = self.constant::<u32>(at).is_some()
            || self.constant::<i32>(at + 4).is_some_and(|upper| !matches!(upper, 0 | -1));
        let series = if is_narrow {
            half(at).or_else(|| half(at + 4))
        } else {
            whole().filter(|series| series.last().abs() < 1e15).or_else(|| half(at)).or_else(|| half(at + 4))
        }?;
        Some(Series { bound: self.nearest_bound(at, &series, memory, subject), ..series })
    }

    /// Among the constants around the word, and the lengths of the objects that those point to.
    fn nearest_bound(&self, at: usize, series: &Series, memory: &Memory, subject: &Subject) -> Option<Bound> {
        let around = (at.saturating_sub(OBJECT_BYTES / 2)..at + OBJECT_BYTES / 2).step_by(4);
        let near: Vec<u32> = around.map(|at| self.constant(at).unwrap_or(0)).collect();
        let near: &[u8] = bytemuck::cast_slice(&near);
        let headers: Vec<u8> =
            targets(near, subject).flat_map(|object| memory.read_resident(object, HEADER_BYTES)).collect();
        let numbers = |bytes: &[u8], is_length: bool| -> Vec<Bound> {
            let mut values = Vec::new();
            for word in bytes.chunks_exact(8).map(bytemuck::pod_read_unaligned::<u64>) {
                // Half of a pointer is no number.
                let is_pointer = word > u32::MAX.into() && subject.modules.maps.at(word).is_some();
                values.extend(if is_pointer { [word, 0, 0] } else { [word, word >> 32, word & 0xffff_ffff] });
            }
            values
                .into_iter()
                .map(|value| Bound { name: String::new(), value: value as f64, is_length })
                .collect()
        };
        let candidates = [numbers(near, false), numbers(&headers, true)].concat();
        let distance = |bound: &Bound| series.rate.signum() * (bound.value - series.last());
        candidates
            .into_iter()
            .filter(|bound| distance(bound) > 0.0)
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }
}
