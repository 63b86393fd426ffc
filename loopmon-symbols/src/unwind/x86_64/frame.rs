//! What is known in one frame.

use crate::StackSample;
use crate::unwind::stack::Stack;

pub(super) const RBP: usize = 6;
pub(super) const RSP: usize = 7;
const RIP: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub pc: u64,
    pub sp: u64,
    /// By DWARF number.
    pub registers: [Option<u64>; 16],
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
    pub fn innermost(sample: &StackSample) -> Self {
        let registers = sample.known_registers();
        Self { pc: sample.pc, sp: sample.sp, registers, is_at_return: false }
    }

    /// An address inside the instruction that is running. A call may be the last of its function.
    pub fn instruction(&self) -> u64 {
        self.pc - u64::from(self.is_at_return)
    }

    pub fn register(&self, register: gimli::Register) -> Option<u64> {
        match usize::from(register.0) {
            RSP => Some(self.sp),
            RIP => Some(self.pc),
            number => *self.registers.get(number)?,
        }
    }
}

impl Step {
    /// For a frame that a plain call made, given what is known of the caller's registers.
    pub fn called(cfa: u64, registers: [Option<u64>; 16], stack: &Stack<'_>) -> Self {
        let caller =
            stack.word(cfa.wrapping_sub(8)).map(|pc| Frame { pc, sp: cfa, registers, is_at_return: true });
        Self { cfa: Some(cfa), caller }
    }
}

/// Registers of which only the frame pointer may be known.
pub(super) fn only_rbp(rbp: Option<u64>) -> [Option<u64>; 16] {
    let mut registers = [None; 16];
    registers[RBP] = rbp;
    registers
}
