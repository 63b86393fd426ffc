//! Names frames in the program's own language, where the machine's frames are a runtime's.

use std::time::{Duration, Instant};

use loopmon_symbols::Symbols;

use super::generator::Generator;
use super::interpreter::bytecode::Bytecode;
use super::interpreter::holder::{self, Holder};
use super::interpreter::{self, Interpreter};
use super::java::{self, JavaThreads};
use super::{Linker, node, php, python};
use crate::inspect::Stack;
use crate::model::{Frame, Pid};
use crate::process::{Modules, Process, Thread};

/// Without a runtime that is known, every name stays native.
#[derive(Default)]
pub struct Language {
    interpreter: Option<Box<dyn Interpreter>>,
    generator: Option<Generator>,
    java_threads: Option<JavaThreads>,
}

impl Language {
    pub fn of(process: &Process, modules: &Modules, symbols: &Symbols) -> Self {
        let Ok(memory) = process.live_thread().and_then(|thread| thread.memory()) else {
            return Self::default();
        };
        let linker = Linker { modules, symbols, memory };
        Self {
            interpreter: python::find(&linker),
            generator: [java::GENERATOR, node::GENERATOR, php::GENERATOR]
                .into_iter()
                .find(|generator| (generator.is_loaded)(&linker)),
            java_threads: JavaThreads::find(&linker),
        }
    }

    /// Whether the machine's variables are the program's, and not a runtime's.
    pub fn is_native(&self) -> bool {
        self.interpreter.is_none() && self.generator.is_none()
    }

    /// The program's own name for a thread, where the kernel has only part of it.
    pub fn thread_name(&self, thread: Thread) -> Option<String> {
        self.java_threads.as_ref()?.name(thread)
    }

    /// How to get the program's own names, if none of `frames` has one.
    pub fn hint<'a>(&self, pid: Pid, frames: impl IntoIterator<Item = &'a Frame>) -> Option<String> {
        let generator = self.generator?;
        (!frames.into_iter().any(|frame| generator.names(frame))).then(|| (generator.hint)(pid))
    }

    /// Innermost first. An interpreter's stack is taken afresh, so that its two halves are of one moment.
    pub fn stack(
        &self,
        thread: Thread,
        native: &Stack,
        modules: &Modules,
        symbols: &Symbols,
        longest_pause: &mut Duration,
    ) -> Vec<Frame> {
        (self.interpreter.as_deref())
            .and_then(|interpreter| interpreter::stack(interpreter, thread, modules, symbols, longest_pause))
            .unwrap_or_else(|| native.named(modules, symbols))
    }

    /// Where an interpreter keeps the position of each of the thread's calls, outermost first. The thread is not
    /// paused for this, so the innermost may be of calls that are over.
    pub fn cursors(&self, thread: Thread) -> Vec<u64> {
        let calls = self.interpreter.as_deref().and_then(|interpreter| {
            let memory = thread.memory().ok()?;
            Some(interpreter.calls(interpreter.thread_state(thread, &memory)?, &memory))
        });
        calls.iter().flatten().rev().map(|call| call.cursor).collect()
    }

    /// Empty unless the thread runs an interpreter whose calls can be read.
    pub fn bytecode(
        &self,
        thread: Thread,
        modules: &Modules,
        symbols: &Symbols,
        longest_pause: &mut Duration,
    ) -> Bytecode {
        let read = |interpreter| Bytecode::of(interpreter, thread, modules, symbols, longest_pause);
        self.interpreter.as_deref().and_then(read).unwrap_or_default()
    }

    /// Where the loop is for the program's author, given where it is in the machine's code.
    pub fn holder(
        &self,
        thread: Thread,
        native: &Frame,
        modules: &Modules,
        symbols: &Symbols,
        deadline: Instant,
        longest_pause: &mut Duration,
    ) -> Holder {
        let Some(interpreter) = self.interpreter.as_deref() else { return Holder::default() };
        holder::find(interpreter, thread, native, modules, symbols, deadline, longest_pause)
            .unwrap_or_default()
    }
}
