//! V8's frames and registers on x86-64. A frame's slots are given as distances below its frame pointer.

use iced_x86::{Decoder, DecoderOptions, FlowControl};

use crate::Memory;

/// By DWARF number.
pub(super) const FRAME_POINTER: usize = 6;
pub(super) const BYTECODE_OFFSET_REGISTER: usize = 9;
pub(super) const BYTECODE_REGISTER: usize = 12;

/// A function's context, or in any other frame twice the number of its type.
pub(super) const MARKER: u64 = 8;
pub(super) const FUNCTION: u64 = 16;
pub(super) const BYTECODE: u64 = 32;
pub(super) const BYTECODE_OFFSET: u64 = 40;
/// A function's frame that is no larger than this may still be being built.
pub(super) const FIXED_SLOTS: u64 = 56;
/// In the frame through which C++ entered JavaScript: the frame through which JavaScript had last been left,
/// and likewise for a call that took the fast way, with the address that it was made from.
pub(super) const EXIT_FRAME: u64 = 64;
pub(super) const FAST_CALL_FRAME: u64 = 72;
pub(super) const FAST_CALL_PC: u64 = 80;

/// Above the frame pointer of a compiled regular expression: its ninth argument, which is the expression.
pub(super) const REGEXP_ARGUMENT: u64 = 32;

/// Whether the bytes before `address` may be a call.
pub(super) fn follows_call(memory: &Memory, address: u64) -> bool {
    let Some(bytes) = memory.get::<[u8; 7]>(address.wrapping_sub(7), 0) else { return false };
    let is_indirect = |length: usize| bytes[7 - length] == 0xff && bytes[8 - length] >> 3 & 7 == 2;
    bytes[2] == 0xe8 || [2, 3, 4, 6, 7].into_iter().any(is_indirect)
}

/// An instruction after which the next in memory may not be the next to run.
pub(super) enum Transfer {
    Branch(u64),
    Jump(u64),
    Call { returns_to: u64 },
}

/// The first from `address` on. `None` if it is far off, or if its target is not known.
pub(super) fn next_transfer(memory: &Memory, address: u64) -> Option<Transfer> {
    let bytes = memory.bytes(address, 256)?;
    let mut instructions = Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).into_iter();
    let found = instructions.find(|instruction| instruction.flow_control() != FlowControl::Next)?;
    match found.flow_control() {
        FlowControl::ConditionalBranch => Some(Transfer::Branch(found.near_branch_target())),
        FlowControl::UnconditionalBranch => Some(Transfer::Jump(found.near_branch_target())),
        FlowControl::Call | FlowControl::IndirectCall => Some(Transfer::Call { returns_to: found.next_ip() }),
        _ => None,
    }
}
