//! Names frames in the program's own language, where the machine's frames are a runtime's.

use std::time::{Duration, Instant};

use loopmon_runtimes::Reader;
use loopmon_symbols::Symbols;

use super::generator::Generator;
use super::interpreter::Sampler;
use super::interpreter::bytecode::Bytecode;
use super::interpreter::holder::{self, Holder};
use super::{Linker, java, node, php};
use crate::inspect::Stack;
use crate::model::{Frame, Pid};
use crate::process::{Modules, Process, Thread};

/// Without a runtime that is known, every name stays native.
#[derive(Default)]
pub struct Language {
    interpreter: Option<Box<dyn Reader>>,
    generator: Option<Generator>,
}

impl Language {
    pub fn of(process: &Process, modules: &Modules, symbols: &Symbols) -> Self {
        let Ok(linker) = process.live_thread().and_then(|thread| Linker::new(thread, modules, symbols))
        else {
            return Self::default();
        };
        let pages = linker.thread.memory().ok().map(|memory| std::sync::Arc::new(memory) as _);
        Self {
            interpreter: pages.and_then(|pages| loopmon_runtimes::find(&linker, &pages)),
            generator: [java::GENERATOR, node::GENERATOR, php::GENERATOR]
                .into_iter()
                .find(|generator| (generator.is_loaded)(&linker)),
        }
    }

    fn sampler<'a>(
        &'a self,
        thread: Thread<'a>,
        modules: &'a Modules,
        symbols: &'a Symbols,
    ) -> Option<Sampler<'a>> {
        Sampler::new(self.interpreter.as_deref()?, Linker::new(thread, modules, symbols).ok()?)
    }

    /// Whether the machine's variables are the program's, and not a runtime's.
    pub fn is_native(&self) -> bool {
        self.interpreter.is_none() && self.generator.is_none()
    }

    /// The program's own name for a thread, where the kernel has only part of it.
    pub fn thread_name(&self, thread: Thread) -> Option<String> {
        let (reader, memory) = (
            self.interpreter.as_ref()?,
            loopmon_runtimes::Memory::new(std::sync::Arc::new(thread.memory().ok()?)),
        );
        reader.thread_name(
            reader.thread_state(thread.inner_tid().ok()?, &memory)?,
            &thread.name().ok()?,
            &memory,
        )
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
        self.sampler(thread, modules, symbols)
            .and_then(|sampler| sampler.stack(longest_pause))
            .unwrap_or_else(|| native.named(modules, symbols))
    }

    /// Where an interpreter keeps the position of each of the thread's calls, outermost first. The thread is not
    /// paused for this, so the innermost may be of calls that are over.
    pub fn cursors(&self, thread: Thread) -> Vec<u64> {
        let calls = self.interpreter.as_deref().and_then(|interpreter| {
            let memory = loopmon_runtimes::Memory::new(std::sync::Arc::new(thread.memory().ok()?));
            let state = interpreter.thread_state(thread.inner_tid().ok()?, &memory)?;
            Some(interpreter.calls(state, &Default::default(), &memory).list)
        });
        calls.iter().flatten().rev().filter_map(|call| call.cursor).collect()
    }

    /// Empty unless the thread runs an interpreter whose calls can be read.
    pub fn bytecode(
        &self,
        thread: Thread,
        modules: &Modules,
        symbols: &Symbols,
        longest_pause: &mut Duration,
    ) -> Bytecode {
        self.sampler(thread, modules, symbols)
            .and_then(|sampler| Bytecode::of(&sampler, longest_pause))
            .unwrap_or_default()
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
        self.sampler(thread, modules, symbols)
            .and_then(|sampler| holder::find(&sampler, native, deadline, longest_pause))
            .unwrap_or_default()
    }
}
