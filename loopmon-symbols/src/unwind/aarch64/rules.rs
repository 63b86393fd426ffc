//! The exact ways to unwind a frame: the compiler's tables, and the kernel's layout of a signal's frame.

use gimli::{AArch64, CfaRule, RegisterRule};

use super::frame::{FP, Frame, LR, Registers, SP, Step, only};
use crate::file::cfi::Row;
use crate::file::go::GoFunction;
use crate::unwind::code::Site;
use crate::unwind::stack::Stack;

/// x19 to x29, and x30 for as long as the function has made no call.
const KEPT: std::ops::RangeInclusive<usize> = 19..=LR;

/// `None` leaves the frame to guesswork.
pub(super) fn step(site: Option<&Site>, frame: &Frame, stack: &Stack<'_>) -> Option<Step> {
    // A signal handler returns to the vDSO, which is no file.
    let Some(Site { binary, address }) = site else { return signal_frame(frame, stack) };
    match binary.go_function(*address) {
        Some(function) if function.ends_the_stack() => Some(Step::default()),
        Some(function) => go_frame(&function, *address, frame, stack),
        None => described_frame(&binary.fde(*address)?.row(*address)?, frame, stack),
    }
}

/// The kernel's frame has the registers in a `ucontext_t`, and x29 and x30 again in a frame record.
fn signal_frame(frame: &Frame, stack: &Stack<'_>) -> Option<Step> {
    const REGISTERS_AT: u64 = 312;
    let saved = |number: usize| stack.word(frame.sp.checked_add(REGISTERS_AT + number as u64 * 8)?);
    let record = frame.registers[FP].filter(|_| frame.is_at_return && frame.is_sp_exact)?;
    let is_signals = record > frame.sp.checked_add(REGISTERS_AT + 8 * SP as u64)?
        && (stack.word(record)?, stack.word(record.checked_add(8)?)?) == (saved(FP)?, saved(LR)?);
    let caller = Frame::interrupted(saved(SP + 1)?, saved(SP)?, std::array::from_fn(saved));
    is_signals.then_some(Step { cfa: Some(caller.sp), caller: Some(caller) })
}

/// Go saves the return address at the bottom of a frame.
fn go_frame(function: &GoFunction<'_>, address: u64, frame: &Frame, stack: &Stack<'_>) -> Option<Step> {
    /// What the runtime pushes to fake a call from a signal handler: the x30 that it overwrites.
    const INJECTED_BYTES: u64 = 16;
    let depth = function.stack_depth(address)?;
    let cfa = frame.register(AArch64::SP)?.checked_add(depth)?;
    let return_address = if depth == 0 { frame.registers[LR]? } else { stack.word(frame.sp)? };
    let caller = match function.name() {
        Some("runtime.asyncPreempt" | "runtime.sigpanic") => {
            Frame::interrupted(return_address, cfa.checked_add(INJECTED_BYTES)?, only(LR, stack.word(cfa)))
        }
        _ => Frame::returned_to(return_address, cfa, [None; SP]),
    };
    Some(Step { cfa: Some(cfa), caller: Some(caller) })
}

fn described_frame(row: &Row, frame: &Frame, stack: &Stack<'_>) -> Option<Step> {
    if row.register(AArch64::X30) == Some(RegisterRule::Undefined) {
        return Some(Step::default());
    }
    let cfa = match (row.cfa(), row.register(AArch64::X29)) {
        (&CfaRule::RegisterAndOffset { register, offset }, _)
            if let Some(base) = frame.register(register) =>
        {
            base.checked_add_signed(offset)?
        }
        // After a guess only x29 is known, and it points at where its old value is saved.
        (_, Some(RegisterRule::Offset(offset))) if !frame.is_sp_exact => {
            frame.registers[FP]?.checked_sub_signed(offset)?
        }
        _ => return None,
    };
    let registers: Registers =
        std::array::from_fn(|number| match row.register(gimli::Register(number as u16)) {
            None if KEPT.contains(&number) => frame.registers[number],
            Some(RegisterRule::SameValue) => frame.registers[number],
            Some(RegisterRule::Offset(offset)) => stack.word(cfa.checked_add_signed(offset)?),
            Some(RegisterRule::Register(other)) => frame.register(other),
            _ => None,
        });
    match registers[LR] {
        Some(address) => {
            Some(Step { cfa: Some(cfa), caller: Some(Frame::returned_to(address, cfa, registers)) })
        }
        // It is saved beyond the copy.
        None if stack.word(cfa.wrapping_sub(8)).is_none() && cfa > frame.sp => {
            Some(Step { cfa: Some(cfa), caller: None })
        }
        // A sleeper's x30 is not known.
        None => None,
    }
}
