//! What shows that a thread is still in the very call, and the very loop, where a look found it.

use std::ops::RangeInclusive;

/// A last check takes each part from what was seen before the deciding copy, so a thread that has left since
/// cannot match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LoopFrame {
    /// The top of the stack that the addresses in it belong to. Only a goroutine's stack can move.
    pub stack_top: u64,
    /// The end of the frame that holds the loop. A stack pointer at or above it has returned from the loop.
    pub frame_end: u64,
    /// Each return address from that frame outward, after the address of its slot.
    pub return_addresses: Vec<(u64, u64)>,
    pub code: Option<LoopCode>,
    /// Where an interpreter's calls must stand: the loop's own within the loop, and its callers' as they were.
    pub positions: Vec<Position>,
    /// The thread's count of reads and writes, where the loop makes none and nothing else tells it from the
    /// interpreter's other work.
    pub reads_and_writes: Option<u64>,
    /// The loop sleeps between passes, so a thread that is asleep may be in it.
    pub naps: bool,
}

/// The machine code of the loop, in the function that holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoopCode {
    /// A compiler may move a loop's rare branches far away, with other functions in between.
    pub pieces: Vec<RangeInclusive<u64>>,
    /// The values of that function's stack pointer within the loop. Arguments on the stack lower it for a call.
    pub stack_pointers: Vec<u64>,
}

/// An interpreter's record of the instruction that a call has reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub address: u64,
    /// The bits of the word there that hold the position.
    pub mask: u64,
    pub allowed: RangeInclusive<u64>,
}

impl LoopFrame {
    /// Whether the loop can be told from whatever else its frame runs, such as an interpreter's other work.
    pub fn is_exact(&self) -> bool {
        self.code.is_some() || !self.positions.is_empty()
    }

    /// `word` reads the process's memory while the thread holds still at `pc` and `sp`. `false` can also mean
    /// that this moment does not show it, so the caller may try another.
    pub fn holds(&self, pc: u64, sp: u64, stack_top: u64, word: impl Fn(u64) -> Option<u64>) -> bool {
        let moved = |address: u64| address.wrapping_add(stack_top.wrapping_sub(self.stack_top));
        let is_in_code = |code: &LoopCode| {
            code.stack_pointers.iter().any(|&own| {
                // In a callee, the way back into the loop lies just below the loop's own frame.
                let own = moved(own);
                let place = if sp < own { word(own.wrapping_sub(8)) } else { (sp == own).then_some(pc) };
                place.is_some_and(|place| code.pieces.iter().any(|piece| piece.contains(&place)))
            })
        };
        sp < moved(self.frame_end)
            && self.return_addresses.iter().all(|&(slot, address)| word(moved(slot)) == Some(address))
            && self.code.as_ref().is_none_or(is_in_code)
            && self.positions.iter().all(|position| {
                word(position.address).is_some_and(|word| position.allowed.contains(&(word & position.mask)))
            })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn only_the_same_loop_of_the_same_call_holds() {
        let frame = LoopFrame {
            stack_top: 0x9000,
            frame_end: 0x8040,
            return_addresses: vec![(0x8038, 0x500)],
            code: Some(LoopCode {
                pieces: vec![0x10..=0x20, 0x100..=0x140],
                stack_pointers: vec![0x8000, 0x7e00],
            }),
            positions: vec![Position { address: 0x10, mask: 0xff, allowed: 4..=9 }],
            ..LoopFrame::default()
        };
        let stuck = [(0x8038, 0x500), (0x7ff8, 0x120), (0x10, 0x7705)];
        for (pc, sp, top, changes, expected, story) in [
            (0x110, 0x8000, 0x9000, &[][..], true, "in the loop itself"),
            (0x900, 0x7f00, 0x9000, &[], true, "in a function that the loop called"),
            (0x110, 0xa000, 0xb000, &[(0x8038, 0), (0xa038, 0x500)], true, "on a stack that has moved"),
            (
                0x900,
                0x7d00,
                0x9000,
                &[(0x7ff8, 0), (0x7df8, 0x130)],
                true,
                "in a callee with arguments on the stack",
            ),
            (0x80, 0x7ff8, 0x9000, &[(0x7ff8, 0x190)], false, "in a function between the loop's pieces"),
            (0x80, 0x8000, 0x9000, &[], false, "in such a function by a tail call"),
            (0x504, 0x8040, 0x9000, &[], false, "back in its caller, above a stale frame"),
            (0x110, 0x8000, 0x9000, &[(0x8038, 0x520)], false, "in a later call from elsewhere"),
            (0x180, 0x8000, 0x9000, &[], false, "past the loop, above a stale return address"),
            (0x900, 0x7f00, 0x9000, &[(0x7ff8, 0x190)], false, "in a call that follows the loop"),
            (0x110, 0x8000, 0x9000, &[(0x10, 0x770a)], false, "past an interpreted loop"),
        ] {
            let memory: HashMap<u64, u64> = stuck.iter().chain(changes).copied().collect();
            assert_eq!(frame.holds(pc, sp, top, |at| memory.get(&at).copied()), expected, "{story}");
        }
    }
}
