//! Reads instructions, and the registers that they use.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, OpAccess};

use crate::Register;
use crate::file::Elf;

/// The instruction at `address`, if it is valid and ends by `limit`.
pub(crate) fn decode(elf: &Elf, address: u64, limit: u64) -> Option<Instruction> {
    let instruction = Decoder::with_ip(64, elf.code_from(address)?, address, DecoderOptions::NONE).decode();
    (!instruction.is_invalid() && instruction.next_ip() <= limit).then_some(instruction)
}

/// Decodes straight through a piece of code. That takes any data in it for instructions, so it can
/// confirm an address or raise a doubt, but never be the only ground for a probe.
pub(super) fn sweep(elf: &Elf, piece: &Range<u64>) -> impl Iterator<Item = Instruction> + use<> {
    let decoder =
        Decoder::with_ip(64, elf.code(piece).unwrap_or_default(), piece.start, DecoderOptions::NONE);
    decoder.into_iter().take_while(|instruction| !instruction.is_invalid())
}

/// The general-purpose register that `register` is, or is a part of.
pub(super) fn general(register: iced_x86::Register) -> Option<Register> {
    /// DWARF's numbers, in the order of the instruction encoding.
    const NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr().then(|| Register(NUMBERS[register.full_register().number()]))
}

pub(super) fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}
