//! What is particular to aarch64: following a function's control flow, and what that tells.
//!
//! All but `file` work on a [`Program`], so they are tested on bare instructions and on any host.

mod decode;
mod file;
mod probes;
#[cfg(test)]
mod tests;
mod walk;

use std::ops::Range;

use self::decode::{Control, Instruction};
pub(crate) use self::probes::place;
pub(crate) use self::walk::{Flow, walk};
use crate::Register;
use crate::file::lsda::CallSite;

/// The length of every instruction.
const WIDTH: u64 = 4;

/// x0 to x7. Go goes on to x15, but fewer than eight are ever recorded.
pub(crate) const ARGUMENTS: &[Register] =
    &[Register(0), Register(1), Register(2), Register(3), Register(4), Register(5), Register(6), Register(7)];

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
