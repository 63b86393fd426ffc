//! Code as the walk sees it, whatever it comes from.

use std::ops::Range;

use super::decode::{self, Control, Instruction};
use crate::file::lsda::CallSite;

/// The length of every instruction.
pub(super) const WIDTH: u64 = 4;

/// Code, and what its file's tables say of it.
pub(crate) trait Program {
    /// `None` outside executable segments.
    fn word(&self, address: u64) -> Option<u32>;
    /// The function, or the cold part of one, that holds `address`.
    fn piece(&self, address: u64) -> Option<Range<u64>>;
    fn is_cold(&self, address: u64) -> bool;
    /// How far the stack pointer is below the caller's, where a table says.
    fn depth(&self, address: u64) -> Option<i64>;
    fn call_sites(&self, piece: u64) -> Vec<CallSite>;
    fn is_go(&self, address: u64) -> bool;
    /// Where a Go function goes on after a recovered panic.
    fn recovery(&self, function: u64) -> Option<u64>;
    fn never_returns(&self, function: u64) -> bool;
    /// It is Go's `morestack`, after which the caller starts again.
    fn grows_stack(&self, function: u64) -> bool;

    fn instruction(&self, address: u64) -> Option<Instruction> {
        let word = self.word(address).filter(|_| address.is_multiple_of(WIDTH))?;
        Some(Instruction { address, word })
    }

    /// Reads straight through a piece. That takes any data in it for instructions, so it can raise a
    /// doubt, but never be the ground for a probe.
    fn sweep(&self, piece: Range<u64>) -> impl Iterator<Item = Instruction> {
        piece.step_by(WIDTH as usize).map_while(|address| self.instruction(address))
    }

    /// The slot of the global offset table that the stub at `address` jumps through.
    fn plt_slot(&self, address: u64) -> Option<u64> {
        let mut stub =
            self.sweep(address..address.checked_add(3 * WIDTH)?).skip_while(|first| first.is_guard());
        decode::plt_slot(stub.next()?, stub.next()?)
    }

    fn follows_call(&self, address: u64) -> bool {
        let before = address.checked_sub(WIDTH).and_then(|call| self.instruction(call));
        before.is_some_and(|call| matches!(call.control(), Control::Call(_)))
    }
}
