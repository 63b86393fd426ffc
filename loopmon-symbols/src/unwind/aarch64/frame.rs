//! The registers of one frame, as far as they are known.

use crate::without_signature;

/// The frame pointer, the link register and the stack pointer, by DWARF number.
pub(super) const FP: usize = 29;
pub(super) const LR: usize = 30;
pub(super) const SP: usize = 31;

/// x0 to x30.
pub(super) type Registers = [Option<u64>; SP];

#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub pc: u64,
    pub sp: u64,
    /// A frame record can lie anywhere in its frame, so past one `sp` is only a lower bound.
    pub is_sp_exact: bool,
    pub registers: Registers,
    /// `pc` is a return address, rather than an instruction that was interrupted.
    pub is_at_return: bool,
}

/// The outcome of unwinding one frame.
#[derive(Default)]
pub(super) struct Step {
    pub cfa: Option<u64>,
    pub caller: Option<Frame>,
}

impl Frame {
    pub fn interrupted(pc: u64, sp: u64, registers: Registers) -> Self {
        Self { pc, sp, is_sp_exact: true, registers, is_at_return: false }
    }

    pub fn returned_to(return_address: u64, sp: u64, mut registers: Registers) -> Self {
        registers[LR] = None;
        Self { pc: without_signature(return_address), sp, is_sp_exact: true, registers, is_at_return: true }
    }

    pub fn register(&self, register: gimli::Register) -> Option<u64> {
        match usize::from(register.0) {
            SP => self.is_sp_exact.then_some(self.sp),
            number => *self.registers.get(number)?,
        }
    }
}

/// Registers of which only that one may be known.
pub(super) fn only(number: usize, value: Option<u64>) -> Registers {
    let mut registers = [None; SP];
    registers[number] = value;
    registers
}
