//! Whether a thread has handed out the address of a variable on its stack.

use std::ops::Range;

use super::arch::RED_ZONE;
use crate::model::Shape;
use crate::process::{Mapping, PAGE, Thread};

/// A process that holds more is not searched, and is taken to have the address.
const MOST_PAGES: usize = 4096;
const LARGEST_MAPPING: u64 = 1 << 30;
/// How far into a structure the variable may lie.
const OBJECT_BYTES: u64 = 16 << 10;

/// Looks in all writable memory but that stack for a pointer to a local that the loop tests. Doubt gives `true`.
pub fn shares_locals(thread: Thread, shape: &Shape) -> bool {
    let lowest = shape.stack_pointer.saturating_sub(RED_ZONE);
    let locals = shape.inputs.iter().filter(|input| input.is_local);
    let objects: Vec<Range<u64>> = locals
        .map(|input| input.address.saturating_sub(OBJECT_BYTES).max(lowest)..input.address.saturating_add(1))
        .collect();
    !objects.is_empty() && is_pointed_to(thread, shape.stack_pointer, &objects).unwrap_or(true)
}

fn is_pointed_to(thread: Thread, stack_pointer: u64, objects: &[Range<u64>]) -> Option<bool> {
    let (memory, maps) = (thread.memory().ok()?, thread.maps().ok()?);
    let is_searched = |mapping: &&Mapping| {
        mapping.is_writable && !mapping.is_shared && !mapping.addresses.contains(&stack_pointer)
    };
    let mut pages = Vec::new();
    for Mapping { addresses, .. } in maps.0.iter().filter(is_searched) {
        (addresses.end - addresses.start <= LARGEST_MAPPING).then_some(())?;
        pages.extend(memory.resident_pages(addresses.clone()).take(MOST_PAGES));
        (pages.len() < MOST_PAGES).then_some(())?;
    }
    let is_wanted = |word: &[u8; 8]| objects.iter().any(|object| object.contains(&u64::from_ne_bytes(*word)));
    let holds_one = |page| memory.read_resident(page, PAGE as usize).as_chunks().0.iter().any(is_wanted);
    Some(pages.into_iter().any(holds_one))
}
