//! Walks a thread's stack, through compiled methods and the runtime's own frames between them.

use super::CoreClr;
use super::body::Body;
use super::method::Method;
use super::x86_64::Frame;
use crate::{Call, Calls, MOST_CALLS, Memory, Still};

const MOST_FRAMES: usize = 4 * MOST_CALLS;
/// A stub that dispatches a call has no frame, but may have pushed this many words.
const MOST_STUB_WORDS: u64 = 2;

pub(super) fn calls(runtime: &CoreClr, still: &Still, memory: &Memory) -> Calls {
    let mut list = Vec::new();
    let is_whole =
        innermost(runtime, still, memory).and_then(|frame| walk(runtime, frame, &mut list, memory));
    Calls { list, is_whole: is_whole.is_some() }
}

/// The first frame of a compiled method. Guessed native frames are not used, since a guess can skip one.
fn innermost(runtime: &CoreClr, still: &Still, memory: &Memory) -> Option<Frame> {
    let is_compiled = |frame: &Frame| Body::around(frame.instruction(), &runtime.layout, memory).is_some();
    let (depth, last) = still.frames.iter().take_while(|frame| !frame.guessed).enumerate().last()?;
    // Below a signal's handler lies an instruction that was interrupted.
    let is_at_return = depth > 0 && memory.word(last.sp.wrapping_sub(8), 0) == Some(last.pc);
    let frame = Frame { pc: last.pc, sp: last.sp, fp: last.frame_pointer, is_at_return };
    if is_compiled(&frame) {
        return Some(frame);
    }
    let slots = (0..=MOST_STUB_WORDS).filter(|_| !is_at_return).map(|word| frame.sp.wrapping_add(8 * word));
    slots.filter_map(|slot| Frame::returned_to(slot, frame.fp, memory)).next().filter(is_compiled)
}

/// `None` unless it reaches the thread's start.
fn walk(runtime: &CoreClr, mut frame: Frame, list: &mut Vec<Call>, memory: &Memory) -> Option<()> {
    let (layout, mut was_in_runtime) = (&runtime.layout, false);
    for _ in 0..MOST_FRAMES {
        let address = frame.instruction();
        if runtime.own_code.iter().any(|code| code.contains(&address)) {
            (frame, was_in_runtime) = (frame.caller_by_fp(memory)?, true);
            continue;
        }
        let Some(body) = Body::around(address, layout, memory) else {
            // The runtime is called by its host or by a thread's start. Other native code may have methods
            // beyond it, and need not keep frame pointers.
            return was_in_runtime.then_some(());
        };
        let offset = address.checked_sub(body.main.addresses.start)?;
        let position = body.debug_info.and_then(|info| info.il_offset(offset, layout.version, memory));
        let caller = if body.function == body.main {
            frame.caller(&body.main, memory)?
        } else {
            // In its prologue and epilogue, which have no position, a funclet has its caller's frame pointer.
            (frame.is_at_return || position.is_some())
                .then(|| frame.caller_of_parent(&body.main, memory))??
        };
        if !Method::is_stub(body.method, layout, memory) {
            (list.len() < MOST_CALLS).then_some(())?;
            list.push(Call { code: body.method, position, frame: caller.sp, cursor: None });
        }
        (frame, was_in_runtime) = (caller, false);
    }
    None
}
