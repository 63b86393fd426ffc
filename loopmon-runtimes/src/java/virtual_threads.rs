//! The frames of a mounted virtual thread that are still in the heap.
//!
//! When a virtual thread resumes, only its innermost frames are copied back to the carrier's stack.

use std::ops::Range;

use super::HotSpot;
use crate::Memory;

const CHUNK: &str = "jdk/internal/vm/StackChunk";
const MOST_CHUNKS: usize = 64;

/// For each chunk that has frames, from its innermost frame's stack pointer to its end. Innermost first.
pub fn chunks(jvm: &HotSpot, carrier: u64, memory: &Memory) -> Option<Vec<Range<u64>>> {
    let (heap, classes) = (jvm.heap(memory)?, &jvm.classes);
    let field = |object, field| heap.field(object, field, classes, memory);
    let thread = heap.root(jvm.threads.root(carrier, memory)?, memory)?;
    let continuation = heap.reference(field(thread, ("java/lang/Thread", "cont"))?, memory)?;
    let mut link = field(continuation, ("jdk/internal/vm/Continuation", "tail"))?;
    let mut chunks = Vec::new();
    for _ in 0..MOST_CHUNKS {
        let Some(chunk) = heap.reference(link, memory) else { return Some(chunks) };
        let start = chunk.checked_add(classes.instance_size(heap.class_of(chunk, memory)?, memory)?)?;
        let address = |name| Some(start + 8 * u64::from(memory.get::<u32>(field(chunk, (CHUNK, name))?, 0)?));
        chunks.extend(Some(address("sp")?..address("bottom")?).filter(|frames| !frames.is_empty()));
        link = field(chunk, (CHUNK, "parent"))?;
    }
    None
}
