//! Unwinds x86-64 frames.

mod frame;
mod guess;
mod rules;

use self::frame::{Frame, RBP, Step};
use super::code::Code;
use super::stack::Stack;
use crate::{MAX_FRAMES, StackFrame, StackSample};

pub(super) fn unwind(code: &mut Code<'_>, sample: &StackSample) -> Vec<StackFrame> {
    let stack = Stack::new(sample);
    let mut frames = Vec::new();
    let mut next = Some(Frame::innermost(sample));
    let mut guessed = false;
    while let Some(frame) = next.filter(|_| frames.len() < MAX_FRAMES) {
        let site = code.site(frame.instruction());
        let step = site.as_ref().and_then(|site| rules::step(site, &frame, &stack));
        let is_exact = step.is_some();
        let step = step.unwrap_or_else(|| guess::step(code, site.as_ref(), &frame, &stack));
        // A frame that is not marked as guessed must hold nothing that was.
        let cfa = step.cfa.filter(|_| is_exact || guessed);
        frames.push(StackFrame {
            pc: frame.pc,
            sp: frame.sp,
            cfa,
            frame_pointer: frame.registers[RBP],
            guessed,
        });
        guessed |= !is_exact;
        next = caller_of(&frame, step);
    }
    frames
}

fn caller_of(frame: &Frame, step: Step) -> Option<Frame> {
    // Stacks grow down. Only a signal handler, which may have a stack of its own, breaks the order.
    step.caller.filter(|caller| caller.pc != 0 && (caller.sp > frame.sp || !caller.is_at_return))
}
