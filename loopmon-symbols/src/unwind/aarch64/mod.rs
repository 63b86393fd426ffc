//! Unwinds aarch64 frames. A call leaves its return address in x30, and only a function that calls
//! another saves it.

mod guess;
mod rules;

use super::code::Code;
use super::stack::Stack;
use crate::{MAX_FRAMES, StackFrame, StackSample, without_signature};

/// The frame pointer, the link register and the stack pointer, by DWARF number.
const FP: usize = 29;
const LR: usize = 30;
const SP: usize = 31;

/// x0 to x30.
type Registers = [Option<u64>; SP];

#[derive(Clone, Copy)]
struct Frame {
    pc: u64,
    sp: u64,
    /// A frame record can lie anywhere in its frame, so past one `sp` is only a lower bound.
    is_sp_exact: bool,
    registers: Registers,
    /// `pc` is a return address, rather than an instruction that was interrupted.
    is_at_return: bool,
}

/// The outcome of unwinding one frame.
#[derive(Default)]
struct Step {
    cfa: Option<u64>,
    caller: Option<Frame>,
}

pub(super) fn unwind(code: &mut Code<'_>, sample: &StackSample) -> Vec<StackFrame> {
    let stack = Stack::new(sample);
    let mut frames = Vec::new();
    let mut next = Some(Frame::interrupted(sample.pc, sample.sp, sample.known_registers()));
    let mut guessed = false;
    while let Some(frame) = next.filter(|_| frames.len() < MAX_FRAMES) {
        let site = code.site(frame.pc - u64::from(frame.is_at_return));
        let step = rules::step(site.as_ref(), &frame, &stack);
        let is_exact = step.is_some();
        let step = step.unwrap_or_else(|| guess::step(code, &frame, &stack));
        frames.push(StackFrame { pc: frame.pc, sp: frame.sp, cfa: step.cfa, guessed });
        guessed |= !is_exact;
        // Stacks grow down, though a function that was interrupted may have taken none yet. Only a signal
        // handler, which may have a stack of its own, breaks the order.
        let is_outward = |caller: &Frame| {
            caller.sp > frame.sp || !caller.is_at_return || (caller.sp == frame.sp && !frame.is_at_return)
        };
        next = step.caller.filter(|caller| caller.pc != 0 && is_outward(caller));
    }
    frames
}

impl Frame {
    fn interrupted(pc: u64, sp: u64, registers: Registers) -> Self {
        Self { pc, sp, is_sp_exact: true, registers, is_at_return: false }
    }

    fn returned_to(return_address: u64, sp: u64, mut registers: Registers) -> Self {
        registers[LR] = None;
        Self { pc: without_signature(return_address), sp, is_sp_exact: true, registers, is_at_return: true }
    }

    fn register(&self, register: gimli::Register) -> Option<u64> {
        match usize::from(register.0) {
            SP => self.is_sp_exact.then_some(self.sp),
            number => *self.registers.get(number)?,
        }
    }
}

/// Registers of which only that one may be known.
fn only(number: usize, value: Option<u64>) -> Registers {
    let mut registers = [None; SP];
    registers[number] = value;
    registers
}
