//! What every interpreter has: a chain of calls for each thread, each at a position in some code.

pub mod bytecode;
pub mod code;
pub mod exits;
pub mod holder;

use std::time::Duration;

use loopmon_symbols::Symbols;

use self::code::Code;
use crate::inspect::Stack;
use crate::model::Frame;
use crate::process::{Memory, Modules, Thread};

/// They are read during a pause, in well under a millisecond.
pub const MOST_CALLS: usize = 128;

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub code: u64,
    /// Where the interpreter keeps `position`.
    pub cursor: u64,
    pub position: u64,
}

pub trait Interpreter: Send + Sync {
    /// The native function that runs instructions.
    fn evaluator(&self) -> &'static str;
    /// The name of the file that holds it.
    fn module(&self) -> &str;
    /// The position in the word that was read at a cursor.
    fn position(&self, word: u64) -> u64 {
        word
    }
    /// The bits of that word which hold it.
    fn position_mask(&self) -> u64 {
        u64::MAX
    }
    /// Where a thread's chain starts. `None` if it runs none of the program's code.
    fn thread_state(&self, thread: Thread, memory: &Memory) -> Option<u64>;
    /// Innermost first. It runs during a pause, so it reads only resident memory.
    fn calls(&self, state: u64, memory: &Memory) -> Vec<Call>;
    fn code(&self, address: u64, memory: &Memory) -> Option<Code>;
}

/// A thread's native stack and its calls, at one moment.
pub fn sample(
    interpreter: &dyn Interpreter,
    thread: Thread,
    modules: &Modules,
    symbols: &Symbols,
    longest_pause: &mut Duration,
) -> Option<(Stack, Vec<Call>)> {
    let state = interpreter.thread_state(thread, &thread.memory().ok()?)?;
    let (stack, calls) =
        Stack::along_with(thread, modules, symbols, 0, |memory| interpreter.calls(state, memory)).ok()?;
    *longest_pause = stack.paused.max(*longest_pause);
    Some((stack, calls))
}

/// The native code that the innermost call is in, and then the program's calls.
pub fn stack(
    interpreter: &dyn Interpreter,
    thread: Thread,
    modules: &Modules,
    symbols: &Symbols,
    longest_pause: &mut Duration,
) -> Option<Vec<Frame>> {
    let (native, calls) = sample(interpreter, thread, modules, symbols, longest_pause)?;
    let memory = thread.memory().ok()?;
    let frame = |call: &Call| Some(interpreter.code(call.code, &memory)?.frame_at(call.position));
    let own: Vec<Frame> = calls.iter().filter_map(frame).collect();
    (!own.is_empty()).then(|| [callees(interpreter, native.named(modules, symbols)), own].concat())
}

fn callees(interpreter: &dyn Interpreter, mut native: Vec<Frame>) -> Vec<Frame> {
    let is_interpreters = |frame: &Frame| frame.module.as_deref() == Some(interpreter.module());
    let evaluator = native.iter().find(|frame| frame.function.as_deref() == Some(interpreter.evaluator()));
    // What is inlined into the evaluator has its offset. A stripped evaluator's cold part has no name.
    let end = native.iter().position(|frame| {
        is_interpreters(frame) && evaluator.is_none_or(|found| found.offset == frame.offset)
    });
    native.truncate(end.unwrap_or(native.len()));
    native.retain(|frame| !is_interpreters(frame) || frame.function.as_deref().is_some_and(is_telling));
    native
}

/// `time_sleep` says what the program is doing, and the functions that pass a call on do not.
fn is_telling(function: &str) -> bool {
    !["Py", "_Py"].iter().any(|start| function.starts_with(start))
        && !function.to_ascii_lowercase().contains("call")
}
