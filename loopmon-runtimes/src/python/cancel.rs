//! Raises `RuntimeError` in one thread, by the writes that `PyThreadState_SetAsyncExc` would make.
//!
//! Frameworks answer that with a 500 and a traceback. Several take an `OSError`, such as `TimeoutError`, for a broken
//! connection, and let a `BaseException` end the worker.

use super::layout::THREADS_INTERPRETER;
use super::{Python, for_loops, frames};
use crate::cancel::UNSURE;
use crate::{Memory, Patch, Reader, Still};

/// Before 3.12 the thread gives up a reference to the type. Other threads may be changing that count, so it is raised
/// so far that a lost update cannot matter.
const MANY_REFERENCES: u64 = 1 << 30;
/// From 3.13 on, in `PyThreadState`.
const EVAL_BREAKER: u64 = 24;
const ASYNC_EXCEPTION_BIT: u8 = 1 << 3;

pub(super) fn patches(
    python: &Python,
    tid: i32,
    holder: &str,
    memory: &Memory,
) -> Result<Vec<Patch>, String> {
    let state = python.thread_state(tid, memory).ok_or(UNSURE)?;
    if may_miss_handler(python, state, holder, memory).ok_or("its Python calls could not be read")? {
        let version = python.describe();
        return Err(format!(
            "{version} would raise the exception past the `except`, `finally` or `with` around this loop"
        ));
    }
    raise(python, state, memory).ok_or(UNSURE.into())
}

fn may_miss_handler(python: &Python, state: u64, holder: &str, memory: &Memory) -> Option<bool> {
    let (heap, layout) = (python.heap(memory), &python.layout);
    let Some(handlers) = layout.code.handlers else { return Some(false) };
    for call in python.calls(state, &Still::default(), memory).list {
        let frame = frames::Frame::at(&heap, call.frame)?;
        let ((bytecode, offset), table) = (frame.bytecode()?, heap.bytes(frame.in_code(handlers)?)?);
        let may_miss = for_loops::may_miss_handler(layout.minor, &bytecode, &table, offset);
        if may_miss || frame.place()?.0 == holder {
            return Some(may_miss);
        }
    }
    Some(false)
}

fn raise(python: &Python, state: u64, memory: &Memory) -> Option<Vec<Patch>> {
    let (layout, error) = (&python.layout, memory.pointer(python.error?, 0)?);
    let name = memory.c_string(memory.pointer(error, layout.header + 8)?, 16)?;
    // `async_exc` comes just before `thread_id`, by which the state was found.
    let pending = state + layout.thread_id - 8;
    (name == "RuntimeError" && [0, error].contains(&memory.word(pending, 0)?)).then_some(())?;

    let references = memory.word(error, 0).filter(|&count| layout.minor < 12 && count < MANY_REFERENCES / 2);
    let references = references.map(|count| Patch::new(error, count + MANY_REFERENCES));
    let breaker = if layout.minor >= 13 {
        Patch::new(state + EVAL_BREAKER, memory.get::<u8>(state, EVAL_BREAKER)? | ASYNC_EXCEPTION_BIT)
    } else {
        // In `PyInterpreterState`: `ceval.eval_breaker`, and `ceval.recursion_limit`.
        let (flag, limit) = [(72, 64), (68, 64), (100, 96), (368, 376)]
            .get(usize::from(layout.minor.checked_sub(9)?))
            .copied()?;
        let interpreter = memory.pointer(state, THREADS_INTERPRETER)?;
        (memory.get::<u32>(interpreter, flag)? <= 1 && memory.get::<i32>(interpreter, limit)? >= 50)
            .then_some(())?;
        Patch::new(interpreter + flag, 1_u32)
    };
    Some(references.into_iter().chain([breaker, Patch::new(pending, error)]).collect())
}
