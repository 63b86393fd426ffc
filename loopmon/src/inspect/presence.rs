//! Whether an open call is really still on the stack. An exception, a panic or `longjmp` leaves its
//! record open for good, and its return address may stay in dead memory for as long.

use loopmon_symbols::without_signature;

use super::arch::{CONVENTION, RED_ZONE};
use super::stack::Stack;
use crate::model::{Call, CallFrame};
use crate::process::Modules;

/// Where a call leaves its return address.
#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    /// At the stack pointer, as on x86-64.
    Pushed,
    /// In a register, as on aarch64. The function saves it anywhere in its frame, or nowhere.
    LinkRegister,
}

/// `stack_top` matters only to a goroutine. `None` where the sample does not tell.
pub fn is_on_stack(call: &Call, stack: &Stack, stack_top: u64, modules: &Modules) -> Option<bool> {
    let runs_its_code = |instruction| {
        call.code.is_empty()
            || modules
                .at(instruction)
                .is_some_and(|(_, offset)| call.code.iter().any(|code| code.contains(&offset)))
    };
    let search = Search { convention: CONVENTION, stack, runs_its_code };
    match call.frame {
        CallFrame::Function { slot, return_address } => search.function(slot, return_address),
        CallFrame::GoFunction { depth, return_address } => {
            search.function(stack_top.wrapping_sub(depth), return_address)
        }
        CallFrame::Scope { guard } => search.scope(guard),
        CallFrame::Request { .. } => Some(true),
    }
}

struct Search<'a, F> {
    convention: Convention,
    stack: &'a Stack,
    runs_its_code: F,
}

impl<F: Fn(u64) -> bool> Search<'_, F> {
    /// `entry_sp` is the stack pointer at the function's first instruction.
    fn function(&self, entry_sp: u64, return_address: u64) -> Option<bool> {
        let frames = &self.stack.frames;
        let (cfa, slot_is_intact) = match self.convention {
            Convention::Pushed => {
                (entry_sp.saturating_add(8), self.stack.word(entry_sp).map(|word| word == return_address))
            }
            Convention::LinkRegister => (entry_sp, None),
        };
        if entry_sp < self.stack.sample.sp || slot_is_intact == Some(false) {
            return Some(false);
        }
        let is_its_caller = |pc| pc == without_signature(return_address);
        let has_link = self.convention == Convention::LinkRegister;
        if let Some((depth, instruction)) = self.exact_frame_reaching(cfa) {
            // No fixed slot vouches for the return address there, so the caller's frame does.
            let has_other_caller = has_link
                && frames.get(depth + 1).is_some_and(|next| !next.guessed && !is_its_caller(next.pc));
            return Some(
                frames[depth].cfa == Some(cfa) && !has_other_caller && (self.runs_its_code)(instruction),
            );
        }
        // A guess past a sleeper's leaf skips the function that called the leaf, but finds its caller.
        let is_skipped = has_link && frames.iter().any(|frame| frame.guessed && is_its_caller(frame.pc));
        self.is_glimpsed().or(is_skipped.then_some(true)).or(slot_is_intact)
    }

    fn scope(&self, guard: u64) -> Option<bool> {
        // The bytes below the stack pointer that a leaf function may use.
        let red_zone = if self.convention == Convention::Pushed { RED_ZONE } else { 0 };
        if guard < self.stack.sample.sp.saturating_sub(red_zone) {
            return Some(false);
        }
        let owner = self.exact_frame_reaching(guard.saturating_add(1));
        owner.map(|(_, instruction)| (self.runs_its_code)(instruction)).or_else(|| self.is_glimpsed())
    }

    /// The depth and the instruction of the innermost frame that ends at or above `address`. `None` if
    /// the unwinder lost its way, or the frame lies beyond the copy, as in a deep recursion.
    fn exact_frame_reaching(&self, address: u64) -> Option<(usize, u64)> {
        let depth = self.stack.frames.iter().position(|frame| frame.cfa >= Some(address))?;
        let instruction = self.stack.instructions().nth(depth)?;
        (!self.stack.frames[depth].guessed).then_some((depth, instruction))
    }

    fn is_glimpsed(&self) -> Option<bool> {
        self.stack.instructions().any(&self.runs_its_code).then_some(true)
    }
}

#[cfg(test)]
mod tests {
    use loopmon_symbols::{StackFrame, StackSample};

    use super::*;

    const SP: u64 = 0x8000;
    /// Instructions in the timed function, in its caller, and elsewhere.
    const TIMED: u64 = 0x110;
    const CALLER: u64 = 0x210;
    const OTHER: u64 = 0x310;

    /// Each frame is its instruction, its end above `SP`, and whether it was guessed.
    fn find(convention: Convention, entry_sp: u64, frames: &[(u64, Option<u64>, bool)]) -> Option<bool> {
        let frame = |&(pc, end, guessed): &(u64, Option<u64>, bool)| StackFrame {
            pc,
            sp: SP,
            cfa: end.map(|end| SP + end),
            frame_pointer: None,
            guessed,
        };
        // Dead memory is full of the return address.
        let sample = StackSample { sp: SP, stack: CALLER.to_ne_bytes().repeat(32), ..StackSample::default() };
        let stack = Stack {
            sample,
            frames: frames.iter().map(frame).collect(),
            paused: Default::default(),
            finished_call: None,
        };
        let runs_its_code = |instruction| (0x100..0x200).contains(&instruction);
        let signature = if convention == Convention::LinkRegister { 0x2a << 48 } else { 0 };
        Search { convention, stack: &stack, runs_its_code }.function(entry_sp, CALLER | signature)
    }

    #[test]
    fn with_a_link_register_a_call_is_known_by_its_frame_and_its_caller() {
        let (caller, leaf) = ((CALLER, Some(96), false), (OTHER, Some(0), false));
        for (entry_sp, frames, expected, story) in [
            (SP, &[(TIMED, Some(0), false), caller][..], Some(true), "a leaf without a frame"),
            (SP + 32, &[leaf, (TIMED, Some(32), false), caller], Some(true), "the caller of a leaf"),
            (SP, &[(CALLER, Some(96), false)], Some(false), "back in its caller"),
            (SP - 16, &[(TIMED, Some(0), false)], Some(false), "below the stack pointer"),
            (SP + 32, &[(OTHER, Some(32), false), caller], Some(false), "another function in its place"),
            (SP + 32, &[(TIMED, Some(32), false), (OTHER, None, false)], Some(false), "another call of it"),
            (SP + 32, &[(TIMED, Some(48), false), caller], Some(false), "inside a larger frame"),
            (SP + 32, &[(OTHER, None, false), (CALLER, None, true)], Some(true), "skipped by a guess"),
            (SP + 32, &[(OTHER, None, false), (OTHER, Some(96), true)], None, "lost by a guess"),
        ] {
            assert_eq!(find(Convention::LinkRegister, entry_sp, frames), expected, "{story}");
        }
    }

    #[test]
    fn a_pushed_return_address_lies_just_inside_its_frame() {
        let frames = [(TIMED, Some(32), false), (CALLER, Some(96), false)];
        assert_eq!(find(Convention::Pushed, SP + 24, &frames), Some(true));
        assert_eq!(find(Convention::Pushed, SP + 16, &frames), Some(false));
        assert_eq!(find(Convention::Pushed, SP + 32, &frames), Some(false));
    }
}
