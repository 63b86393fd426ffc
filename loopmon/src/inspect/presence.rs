//! Whether an open call is really still on the stack. An exception, a panic or `longjmp` leaves its
//! record open for good, and its return address may stay in dead memory for as long.

use super::arch::{RED_ZONE, RETURN_SLOT_BYTES};
use super::stack::Stack;
use crate::model::{Call, CallFrame};
use crate::process::Modules;

/// `stack_top` matters only to a goroutine. `None` where the sample does not tell.
pub fn is_on_stack(call: &Call, stack: &Stack, stack_top: u64, modules: &Modules) -> Option<bool> {
    let (address, return_address) = match call.frame {
        CallFrame::Function { slot, return_address } => (slot, Some(return_address)),
        CallFrame::GoFunction { depth, return_address } => {
            (stack_top.wrapping_sub(depth), Some(return_address))
        }
        CallFrame::Scope { guard } => (guard, None),
    };
    let lowest_live = stack.sample.sp.saturating_sub(if return_address.is_some() { 0 } else { RED_ZONE });
    if address < lowest_live {
        return Some(false);
    }
    let slot_is_intact = return_address.and_then(|expected| Some(stack.word(address)? == expected));
    if slot_is_intact == Some(false) {
        return Some(false);
    }

    let runs_its_code = |instruction| {
        call.code.is_empty()
            || modules
                .at(instruction)
                .is_some_and(|(_, offset)| call.code.iter().any(|code| code.contains(&offset)))
    };
    let owner = stack.frames.iter().zip(stack.instructions()).find(|(frame, _)| frame.cfa > Some(address));
    match (owner, return_address) {
        (Some((frame, instruction)), _) if !frame.guessed => {
            let is_aligned = return_address.is_none() || frame.cfa == Some(address + RETURN_SLOT_BYTES);
            Some(is_aligned && runs_its_code(instruction))
        }
        // The unwinder lost its way, or the frame lies beyond the copy, as in a deep recursion.
        _ if call.code.is_empty() || stack.instructions().any(runs_its_code) => Some(true),
        _ => slot_is_intact,
    }
}
