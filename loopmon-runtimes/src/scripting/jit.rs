//! Generated code records its position only before a call, so what its frame says may be long out of date.

use std::ops::Range;

use crate::code::BackJump;
use crate::{Memory, Still};

/// A helper that is called without recording the position is small, and so is its frame.
const HELPER_STACK_WORDS: u64 = 24;

/// Where a process keeps generated code.
pub struct Jit(pub Vec<Range<u64>>);

impl Jit {
    pub fn is_on(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn holds(&self, address: u64) -> bool {
        self.0.iter().any(|range| range.contains(&address))
    }

    /// Where the thread stands in generated code, or in its call to a small helper.
    pub fn place(&self, still: &Still, memory: &Memory) -> Option<u64> {
        let words = if self.is_on() { HELPER_STACK_WORDS } else { 0 };
        let stack = (0..words).map_while(|index| memory.word(still.sp, 8 * index));
        std::iter::once(still.pc).chain(stack).find(|&address| self.holds(address))
    }
}

/// Whether an old offset still tells which loop runs: it is in one, and no other begins after that one.
pub fn is_in_last_loop(offset: u64, jumps: &[BackJump]) -> bool {
    let around = jumps.iter().filter(|jump| (jump.to..=jump.from).contains(&offset));
    around.map(|jump| jump.from).max().is_some_and(|end| jumps.iter().all(|jump| jump.to <= end))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::JumpKind;

    #[test]
    fn an_old_position_counts_only_where_no_later_loop_could_be_running() {
        let jumps =
            [(20, 10), (50, 40), (60, 30)].map(|(from, to)| BackJump { from, to, kind: JumpKind::While });
        let counts = [5, 15, 25, 35, 45, 65].map(|offset| is_in_last_loop(offset, &jumps));
        assert_eq!(counts, [false, false, false, true, true, false]);
    }
}
