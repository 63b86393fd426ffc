//! The ways past a frame that nothing describes, or whose return address is in a register that is not
//! known. All rest on frame records: x29 and x30, saved side by side, to which x29 then points.

use super::frame::{FP, Frame, LR, Step, only};
use crate::aarch64::Program;
use crate::unwind::code::Code;
use crate::unwind::stack::Stack;
use crate::without_signature;

const RECORD_BYTES: u64 = 16;

/// A guess never gives the frame's address.
pub(super) fn step(code: &mut Code<'_>, frame: &Frame, stack: &Stack<'_>) -> Step {
    let caller = by_link(code, frame, stack)
        .or_else(|| by_record(code, frame.registers[FP].filter(|&record| record >= frame.sp)?, stack))
        .or_else(|| scan(code, frame, stack));
    Step { cfa: None, caller: caller.map(|caller| Frame { is_sp_exact: false, ..caller }) }
}

/// For a stub or the vDSO, which may not have made a record.
fn by_link(code: &mut Code<'_>, frame: &Frame, stack: &Stack<'_>) -> Option<Frame> {
    let link = without_signature(frame.registers[LR]?);
    let record = frame.registers[FP]?;
    let is_saved = stack.word(record.checked_add(8)?).map(without_signature) == Some(link);
    let piece = |code: &mut Code<'_>, address| {
        code.site(address).and_then(|site| {
            Some(address.wrapping_sub(site.address - site.binary.piece(site.address)?.start))
        })
    };
    // After a call, x30 points into the function itself.
    let is_own = piece(code, frame.pc).is_some_and(|start| piece(code, link) == Some(start));
    (!is_saved && !is_own && follows_call(code, link)?)
        .then(|| Frame::returned_to(link, frame.sp, only(FP, Some(record))))
}

fn by_record(code: &mut Code<'_>, record: u64, stack: &Stack<'_>) -> Option<Frame> {
    let (next, return_address) = read(record, stack)?;
    // Generated code cannot be checked, but the chain must go on up the stack.
    let goes_on = || next > record && stack.word(next).is_some() && stack.word(return_address).is_none();
    let caller = Frame::returned_to(return_address, record.checked_add(RECORD_BYTES)?, only(FP, Some(next)));
    follows_call(code, return_address).unwrap_or_else(goes_on).then_some(caller)
}

/// The nearest two words that look like a record, and lead to another.
fn scan(code: &mut Code<'_>, frame: &Frame, stack: &Stack<'_>) -> Option<Frame> {
    let mut is_record =
        |at| read(at, stack).is_some_and(|(_, address)| follows_call(code, address) == Some(true));
    let slots = (frame.sp..u64::MAX).step_by(8).map_while(|slot| Some((slot, stack.word(slot)?)));
    let (record, _) = { slots }.find(|&(slot, next)| next > slot && is_record(slot) && is_record(next))?;
    by_record(code, record, stack)
}

fn read(record: u64, stack: &Stack<'_>) -> Option<(u64, u64)> {
    Some((stack.word(record)?, without_signature(stack.word(record.checked_add(8)?)?)))
}

/// `None` outside every file.
fn follows_call(code: &mut Code<'_>, address: u64) -> Option<bool> {
    code.site(address).map(|site| site.binary.follows_call(site.address))
}
