//! What every interpreter has: a chain of calls for each thread, each at a position in some code.

pub mod bytecode;
pub mod holder;

use std::sync::Arc;
use std::time::Duration;

use loopmon_runtimes::code::Code;
use loopmon_runtimes::{Call, Held, Linker, Memory, Pages, Reader, Sample};

use crate::inspect::Stack;
use crate::model::Frame;
use crate::process::Thread;

/// Samples one thread's calls.
pub struct Sampler<'a> {
    pub reader: &'a dyn Reader,
    pub thread: Thread<'a>,
    pub linker: Linker<'a>,
    pages: Arc<dyn Pages>,
    /// The thread's id in its own namespace, and the runtime's record of it.
    state: (i32, u64),
}

impl<'a> Sampler<'a> {
    /// `None` if the thread runs none of the program's code.
    pub fn new(reader: &'a dyn Reader, linker: Linker<'a>) -> Option<Self> {
        let thread = linker.thread;
        let (tid, pages): (_, Arc<dyn Pages>) = (thread.inner_tid().ok()?, Arc::new(thread.memory().ok()?));
        let state = (tid, reader.thread_state(tid, &Memory::new(pages.clone()))?);
        Some(Self { reader, thread, linker, pages, state })
    }

    /// The thread's native stack and its calls, at one moment.
    pub fn sample(&self, longest_pause: &mut Duration) -> Option<(Stack, Sample)> {
        let hold = |native: &_| Held::take(self.reader, self.state, native, self.pages.clone(), None);
        let (stack, held) =
            Stack::along_with(self.thread, self.linker.modules, self.linker.symbols, 0, hold).ok()?;
        *longest_pause = stack.paused.max(*longest_pause);
        let sample = held.finish(self.reader, stack.frames.clone());
        Some((stack, sample))
    }

    pub fn code(&self, call: &Call, sample: &Sample) -> Option<Code> {
        self.reader.code(call.code, &sample.memory, &self.linker)
    }

    /// The native code that the innermost call is in, and then the program's calls.
    pub fn stack(&self, longest_pause: &mut Duration) -> Option<Vec<Frame>> {
        let (native, sample) = self.sample(longest_pause)?;
        let frame = |call: &Call| Some(self.code(call, &sample)?.frame_at(call.position));
        let own: Vec<Frame> = sample.calls.list.iter().filter_map(frame).collect();
        let native = || native.named(self.linker.modules, self.linker.symbols);
        (!own.is_empty()).then(|| [callees(self.reader, native()), own].concat())
    }
}

fn callees(interpreter: &dyn Reader, mut native: Vec<Frame>) -> Vec<Frame> {
    let is_interpreters = |frame: &Frame| frame.module.as_deref() == Some(interpreter.module());
    let evaluator = native.iter().find(|frame| frame.function.as_deref() == interpreter.evaluator());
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
