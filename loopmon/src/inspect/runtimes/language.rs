//! Names frames in the program's own language, where the machine's frames are a runtime's.

use std::sync::Arc;

use loopmon_runtimes::{Awaited, Memory, Reader, Sleeper};
use loopmon_symbols::Symbols;

use super::calls::ThreadReader;
use super::generator::Generator;
use super::{Linker, dotnet, java, node, php, python, ruby};
use crate::model::{Frame, Pid};
use crate::process::{Modules, Process, Thread};

const GENERATORS: &[Generator] = &[
    dotnet::GENERATOR,
    java::GENERATOR,
    node::GENERATOR,
    php::GENERATOR,
    python::GENERATOR,
    ruby::GENERATOR,
];

/// Without a runtime that is known, every name stays native.
#[derive(Default)]
pub struct Language {
    reader: Option<Box<dyn Reader>>,
    generator: Option<Generator>,
}

impl Language {
    pub fn of(process: &Process, modules: &Modules, symbols: &Symbols) -> Self {
        let Ok(linker) = process.live_thread().and_then(|thread| Linker::new(thread, modules, symbols))
        else {
            return Self::default();
        };
        let pages = linker.thread.memory().ok().map(|memory| Arc::new(memory) as _);
        Self {
            reader: pages.and_then(|pages| loopmon_runtimes::find(&linker, &pages)),
            generator: GENERATORS.iter().copied().find(|generator| (generator.is_loaded)(&linker)),
        }
    }

    /// `None` unless the thread has calls that can be read.
    pub fn calls_of<'a>(
        &'a self,
        thread: Thread<'a>,
        modules: &'a Modules,
        symbols: &'a Symbols,
    ) -> Option<ThreadReader<'a>> {
        ThreadReader::new(self.reader.as_deref()?, Linker::new(thread, modules, symbols).ok()?)
    }

    pub fn reader(&self) -> Option<&dyn Reader> {
        self.reader.as_deref()
    }

    /// Whether the machine's variables are the program's, and not a runtime's.
    pub fn is_native(&self) -> bool {
        self.generator.is_none()
    }

    /// What the runtime knows of these threads' waits.
    pub fn waits(&self, sleepers: &[Sleeper], linker: &Linker) -> Option<Vec<(i32, Awaited)>> {
        Some(self.reader.as_ref()?.waits(
            sleepers,
            &Memory::new(Arc::new(linker.thread.memory().ok()?)),
            linker,
        ))
    }

    /// What a database's process is running.
    pub fn statement(&self, thread: Thread) -> Option<String> {
        self.reader.as_ref()?.statement(&Memory::new(Arc::new(thread.memory().ok()?)))
    }

    /// How to get the program's own names, if none of `frames` has one.
    pub fn hint<'a>(&self, pid: Pid, frames: impl IntoIterator<Item = &'a Frame>) -> Option<String> {
        let generator = self.generator?;
        (!frames.into_iter().any(|frame| generator.names(frame))).then(|| (generator.hint)(pid))
    }
}
