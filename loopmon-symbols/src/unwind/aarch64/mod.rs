//! Unwinds aarch64 frames. A call leaves its return address in x30, and only a function that calls
//! another saves it.

mod frame;
mod guess;
mod rules;

use self::frame::Frame;
use super::code::Code;
use super::stack::Stack;
use crate::{MAX_FRAMES, StackFrame, StackSample};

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
        let frame_pointer = frame.registers[frame::FP];
        frames.push(StackFrame { pc: frame.pc, sp: frame.sp, cfa: step.cfa, frame_pointer, guessed });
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
