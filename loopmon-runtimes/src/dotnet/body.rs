//! From an address to the compiled method around it.

use std::iter::successors;
use std::ops::Range;

use super::bounds::DebugInfo;
use super::layout::Layout;
use super::ready_to_run;
use crate::Memory;

/// The map of sections has five levels, each indexed by a byte of the address. These are their lowest bits.
const LEVELS: [u32; 5] = [49, 41, 33, 25, 17];
/// The low bit of the map's pointers marks code that can be unloaded.
const COLLECTIBLE: u64 = 1;
const MOST_FRAGMENTS: usize = 64;

/// One nibble stands for this many bytes of code, and a unit of the nibble map has eight.
const BUCKET: u64 = 32;
const UNIT: u64 = 8 * BUCKET;
const LONGEST_METHOD: u64 = 4 << 20;
/// A stub has its kind where a method has the address of its header.
const LAST_STUB_KIND: u64 = 0xff;

/// A stretch of code with one prologue: a method's main part, or a handler of exceptions (a funclet).
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Function {
    pub addresses: Range<u64>,
    pub unwind_info: u64,
}

/// A table of `RUNTIME_FUNCTION`, in the order of their addresses.
pub(super) struct Functions {
    pub table: u64,
    pub count: u32,
    /// What its addresses are relative to.
    pub base: u64,
}

impl Functions {
    pub fn get(&self, index: u32, memory: &Memory) -> Option<Function> {
        let entry: [u32; 3] = memory.get(self.table, 12 * u64::from(index))?;
        let [start, end, unwind_info] = entry.map(|offset| self.base.wrapping_add(offset.into()));
        Some(Function { addresses: start..end, unwind_info })
    }

    pub fn around(&self, address: u64, memory: &Memory) -> Option<(u32, Function)> {
        let mut indices = 0..self.count;
        while !indices.is_empty() {
            let middle = indices.start.midpoint(indices.end);
            match self.get(middle, memory)? {
                function if address < function.addresses.start => indices.end = middle,
                function if address >= function.addresses.end => indices.start = middle + 1,
                function => return Some((middle, function)),
            }
        }
        None
    }
}

/// One compilation of a method, as seen from an address in it.
pub(super) struct Body {
    /// Its `MethodDesc`.
    pub method: u64,
    pub main: Function,
    /// The one that holds the address.
    pub function: Function,
    pub debug_info: Option<DebugInfo>,
}

impl Body {
    /// `None` in native code, and in the runtime's stubs.
    pub fn around(address: u64, layout: &Layout, memory: &Memory) -> Option<Self> {
        let section = section(address, layout, memory)?;
        match memory.pointer(section, layout.section_heap) {
            Some(heap) => in_heap(address, heap, layout, memory),
            None => ready_to_run::body(address, section, layout, memory),
        }
    }
}

fn section(address: u64, layout: &Layout, memory: &Memory) -> Option<u64> {
    let follow = |from, offset| Some(memory.pointer(from, offset)? & !COLLECTIBLE);
    let first =
        LEVELS.iter().try_fold(layout.code_map, |level, bit| follow(level, 8 * (address >> bit & 0xff)));
    let holds = |&fragment: &u64| {
        let [start, end] = [layout.fragment_start, layout.fragment_end].map(|at| memory.word(fragment, at));
        start.zip(end).is_some_and(|(start, end)| (start..end).contains(&address))
    };
    let fragments = successors(first, |&fragment| follow(fragment, layout.fragment_next));
    memory.pointer(fragments.take(MOST_FRAGMENTS).find(holds)?, layout.fragment_section)
}

fn in_heap(address: u64, heap: u64, layout: &Layout, memory: &Memory) -> Option<Body> {
    let (base, nibbles) =
        (memory.pointer(heap, layout.heap_base)?, memory.pointer(heap, layout.heap_nibbles)?);
    let start =
        base.checked_add(start_before(address.checked_sub(base)?, |unit| memory.get(nibbles, 4 * unit))?)?;
    let header = memory.word(start.checked_sub(8)?, 0).filter(|&header| header > LAST_STUB_KIND)?;
    let table = header.checked_add(layout.header_functions)?;
    let functions = Functions {
        table,
        count: memory.get(header, layout.header_function_count)?,
        base: start.checked_sub(memory.get::<u32>(table, 0)?.into())?,
    };
    Some(Body {
        method: memory.pointer(header, layout.header_method)?,
        main: functions.get(0, memory)?,
        function: functions.around(address, memory)?.1,
        debug_info: memory.pointer(header, layout.header_debug_info).map(DebugInfo::Jit),
    })
}

/// The last start of a method at or before `offset`. A nibble from 1 to 8 says where in its bucket one starts.
/// Since .NET 10, a unit that lies wholly within a method ends in a greater nibble, and holds the start itself.
fn start_before(offset: u64, unit_at: impl Fn(u64) -> Option<u32>) -> Option<u64> {
    for index in (offset.saturating_sub(LONGEST_METHOD) / UNIT..=offset / UNIT).rev() {
        let unit = u64::from(unit_at(index)?);
        if let Some(low) = (unit & 0xf).checked_sub(9) {
            return Some((unit & !0xf) + 4 * low);
        }
        let start_in = |bucket: u64| {
            let within = (unit >> (28 - 4 * bucket) & 0xf).checked_sub(1)?;
            Some(index * UNIT + bucket * BUCKET + 4 * within)
        };
        if let Some(start) = (0..8).rev().filter_map(start_in).find(|&start| start <= offset) {
            return Some(start);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_is_found_in_both_kinds_of_nibble_map() {
        // Methods start at 304 and at 996.
        for within in [0, 304 + 9] {
            let units = [0, 0x0500_0000, within, 0x0000_0002];
            let start = |offset| start_before(offset, |index| units.get(index as usize).copied());
            assert_eq!(
                [302, 304, 600, 995, 996].map(start),
                [None, Some(304), Some(304), Some(304), Some(996)]
            );
        }
    }
}
