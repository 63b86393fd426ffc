//! Methods that were compiled ahead of time into their assembly, as the framework's are.

use super::body::{Body, Functions};
use super::bounds::DebugInfo;
use super::layout::Layout;
use crate::Memory;

const MOST_FUNCLETS: usize = 256;
const MOST_PROBES: usize = 64;
const BUCKET_BYTES: u64 = 64;
/// In a bucket's first value, it says that some key went on to another bucket.
const COLLISION: u64 = 1 << 63;

const MOST_SECTIONS: u32 = 64;
const DEBUG_INFO_SECTION: u32 = 105;
/// The entries of a sparse array come in blocks of this many.
const BLOCK: u32 = 16;

pub(super) fn body(address: u64, section: u64, layout: &Layout, memory: &Memory) -> Option<Body> {
    let own = memory.pointer(memory.pointer(section, layout.section_module)?, layout.module_native)?;
    // Several assemblies may share one image of code.
    let native = memory.pointer(own, layout.native_composite)?;
    // Cold parts lie apart from their methods, and would be taken for another's funclets.
    memory.get::<u32>(native, layout.native_cold_count).filter(|&count| count == 0)?;
    let functions = Functions {
        table: memory.pointer(native, layout.native_functions)?,
        count: memory.get(native, layout.native_function_count)?,
        base: memory.pointer(section, layout.section_start)?,
    };
    let (index, function) = functions.around(address, memory)?;
    let buckets = memory.pointer(native, layout.native_methods + layout.map_buckets)?;
    // The runtime notes each entry point before its first use, and funclets follow their method.
    let (index, main, method) = (0..=index).rev().take(MOST_FUNCLETS).find_map(|index| {
        let main = functions.get(index, memory)?;
        let method = method_entered_at(main.addresses.start, buckets, memory)?;
        Some((index, main, method))
    })?;
    let header = memory.pointer(native, layout.native_header)?;
    let debug_info = debug_info(index, header, functions.base, memory).map(DebugInfo::ReadyToRun);
    Some(Body { method, main, function, debug_info })
}

/// Looks in a `PtrHashMap`. Each bucket has four keys and four halved values, but the first has their number.
fn method_entered_at(entry: u64, buckets: u64, memory: &Memory) -> Option<u64> {
    let count = memory.get::<u32>(buckets, 0).filter(|&count| count > 1)?;
    let (mut seed, step) = ((entry >> 2) as u32, 1 + ((entry >> 5) as u32).wrapping_add(1) % (count - 1));
    for _ in 0..MOST_PROBES {
        let [keys, values]: [[u64; 4]; 2] =
            memory.get(buckets, BUCKET_BYTES * (1 + u64::from(seed % count)))?;
        match keys.iter().position(|&key| key == entry) {
            Some(slot) => return Some(values[slot] << 1),
            None if values[0] & COLLISION == 0 => break,
            None => seed = seed.wrapping_add(step),
        }
    }
    None
}

fn debug_info(function: u32, header: u64, base: u64, memory: &Memory) -> Option<u64> {
    let count = memory.get::<u32>(header, 12)?.min(MOST_SECTIONS);
    let mut sections =
        (0..u64::from(count)).map_while(|index| memory.get::<[u32; 3]>(header, 16 + 12 * index));
    let [_, array, _] = sections.find(|section| section[0] == DEBUG_INFO_SECTION)?;
    let entry = element(base.checked_add(array.into())?, function, memory)?;
    // Equal records are stored once.
    match unsigned(entry, memory)? {
        (0, next) => Some(next),
        (back, _) => entry.checked_sub(back.into()),
    }
}

/// The address of an entry of a `NativeArray`. Each block is a binary tree over the low bits of the index.
fn element(array: u64, index: u32, memory: &Memory) -> Option<u64> {
    let (header, base) = unsigned(array, memory).filter(|&(header, _)| index < header >> 2)?;
    let width = 1 << (header & 3).min(2);
    let block = memory.get::<u32>(base, width * u64::from(index / BLOCK))? & u32::MAX >> (32 - 8 * width);
    let mut at = base + u64::from(block);
    for bit in [8, 4, 2, 1] {
        let (node, next) = unsigned(at, memory)?;
        let (has_left, has_right, rest) = (node & 1 != 0, node & 2 != 0, node >> 2);
        at = match index & bit {
            0 if has_left => next,
            1.. if has_right => at + u64::from(rest),
            // A node without children is the only entry below it, and names its index.
            _ => return (!has_left && !has_right && rest == index % BLOCK).then_some(next),
        };
    }
    Some(at)
}

/// A number whose low bits give its length, and the address after it.
fn unsigned(at: u64, memory: &Memory) -> Option<(u32, u64)> {
    let word = memory.word(at, 0)?;
    match word.trailing_ones() + 1 {
        length @ 1..=4 => {
            Some((((word & ((1 << (8 * length)) - 1)) >> length) as u32, at + u64::from(length)))
        }
        5 => Some(((word >> 8) as u32, at + 5)),
        _ => None,
    }
}
