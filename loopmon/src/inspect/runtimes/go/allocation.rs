//! Winds a goroutine's copy back to the start of the allocation that it is making.
//!
//! A loop that allocates can spend 99 parts in 100 in the allocator, whose state the other threads keep changing.
//! From the allocator's entry, the replica's stand-in serves the call instead.

use loopmon_replica::Cpu;

use crate::process::Memory;

const RAX: usize = 0;
const RSP: usize = 4;
const RBP: usize = 5;
/// `call` with a 32-bit displacement.
const CALL: u8 = 0xe8;
const CALL_BYTES: u64 = 5;
/// The allocator's own calls go no deeper on a goroutine's stack.
const MOST_FRAMES: usize = 16;
/// The size that was asked for is lost. The stand-in's memory costs nothing until it is used.
const AMPLE_BYTES: u64 = 1 << 30;

/// A call of the allocator that is under way.
#[derive(Debug, PartialEq, Eq)]
pub struct Allocation {
    entry: u64,
    sp: u64,
    frame_pointer: u64,
}

impl Allocation {
    /// It never waits, so it can be used during a pause.
    pub fn under_way(cpu: &Cpu, allocator: u64, memory: &Memory) -> Option<Self> {
        Self::find(cpu.registers[RBP], allocator, |address| memory.resident_word(address))
    }

    fn find(mut frame: u64, allocator: u64, word: impl Fn(u64) -> Option<u64>) -> Option<Self> {
        for _ in 0..MOST_FRAMES {
            let (sp, outer) = (frame.checked_add(8)?, word(frame).filter(|&outer| outer > frame)?);
            let return_address = word(sp)?;
            let call = word(return_address.checked_sub(CALL_BYTES)?)?;
            if call as u8 == CALL && return_address.wrapping_add((call >> 8) as i32 as u64) == allocator {
                return Some(Self { entry: allocator, sp, frame_pointer: outer });
            }
            frame = outer;
        }
        None
    }

    /// Go's callers keep nothing in the other registers across a call.
    pub fn restart(&self, cpu: &mut Cpu) {
        cpu.pc = self.entry;
        let registers = &mut cpu.registers;
        (registers[RAX], registers[RSP], registers[RBP]) = (AMPLE_BYTES, self.sp, self.frame_pointer);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn the_allocators_frame_is_known_by_the_call_that_it_returns_to() {
        const ALLOCATOR: u64 = 0x400;
        let call = |end: u64, target: u64| (end - 5, u64::from(target.wrapping_sub(end) as u32) << 8 | 0xe8);
        let frames = [(0x8000, 0x8040), (0x8008, 0x450), (0x8040, 0x8100), (0x8048, 0x900), (0x8100, 0x8000)];
        let memory: HashMap<u64, u64> =
            frames.into_iter().chain([call(0x450, 0x600), call(0x900, ALLOCATOR)]).collect();
        let from = |frame| Allocation::find(frame, ALLOCATOR, |at| memory.get(&at).copied());

        let expected = Some(Allocation { entry: ALLOCATOR, sp: 0x8048, frame_pointer: 0x8100 });
        assert_eq!(from(0x8040), expected, "in the allocator");
        assert_eq!(from(0x8000), expected, "in a function that it called");
        assert_eq!(from(0x8100), None, "in its caller, with a damaged link");
        assert_eq!(from(u64::MAX), None);
    }
}
