//! What is particular to a language's runtime or an allocator, one folder for each.
//!
//! A [`Runtime`] is knowledge of their bookkeeping, which would otherwise pass for progress. It can support an
//! inference, and never a proof. A [`Language`] names frames as the program's author would. A program with
//! none of them gets the general method, and native names.

mod calls;
mod dotnet;
mod generator;
mod glibc;
pub(super) mod go;
mod java;
mod language;
mod node;
mod perl;
mod php;
mod python;
mod ruby;

pub use calls::ThreadReader;
pub use calls::bytecode::Bytecode;
pub use java::is_housekeeping as is_jvm_housekeeping;
pub use language::Language;
use loopmon_replica::{Knowledge, Stop};
use loopmon_runtimes::Linker;
use loopmon_symbols::Symbols;
use nix::sys::signal::Signal;

use super::Stack;
use crate::model::{Finding, Run};
use crate::process::{Modules, Process, Thread};

#[derive(Default)]
pub struct Runtime {
    pub knowledge: Knowledge,
    pub owns_signal_handlers: bool,
    /// The signals of which the opposite holds.
    exceptions: &'static [Signal],
    /// Its own handlers can run the program's while a loop goes on. An event loop's cannot.
    pub relays_signals: bool,
    /// In a Go program.
    pub go_runtime_code: Option<std::ops::Range<u64>>,
    helpers: Helpers,
}

/// How to know the runtime's own threads.
#[derive(Default)]
enum Helpers {
    #[default]
    None,
    /// By what the JVM says of them.
    Jvm(java::Helpers),
    /// By how their names begin.
    Named(&'static [&'static str]),
    /// By one of these functions on their stacks.
    Running(&'static [&'static str]),
    /// The program runs only on the main thread, and on those with this function on their stacks.
    AllButMainAndRunning(&'static str),
}

impl Runtime {
    pub fn of(process: &Process, modules: &Modules, symbols: &Symbols) -> Self {
        let mut runtime = Self::default();
        if let Ok(linker) = process.live_thread().and_then(|thread| Linker::new(thread, modules, symbols)) {
            for add in [
                glibc::add,
                python::add,
                php::add,
                perl::add,
                ruby::add,
                node::add,
                java::add,
                dotnet::add,
                go::add,
            ] {
                add(&linker, &mut runtime);
            }
        }
        runtime
    }

    /// For an interpreter whose allocator keeps simple free lists, it is enough to know that it is one.
    fn note_interpreter(&mut self) {
        self.relays_signals = true;
        (self.knowledge.interprets, self.knowledge.hides_addresses) = (true, true);
    }

    /// Whether the runtime installs a handler for this signal whatever the program asks for.
    pub fn handles(&self, signal: Signal) -> bool {
        self.owns_signal_handlers != self.exceptions.contains(&signal)
    }

    pub fn is_in_go_runtime(&self, address: u64) -> bool {
        self.go_runtime_code.as_ref().is_some_and(|code| code.contains(&address))
    }

    /// A replica can spin for good inside Go's runtime, waiting for a thread that it does not have.
    pub fn interpret(&self, mut run: Run) -> Run {
        if run.shape().is_some_and(|shape| self.is_in_go_runtime(shape.head)) {
            run.report.finding = Finding::Stopped(Stop::Waits(libc::SYS_futex as u32));
        }
        run
    }

    /// A collector's or a compiler's thread is never the culprit, and never what the program waits for.
    pub fn is_helper(&self, thread: Thread, modules: &Modules, symbols: &Symbols) -> bool {
        let is_main = thread.tid == thread.process.pid().main_thread();
        // `None` unless the stack was unwound to its end.
        let runs = |functions: &[&str]| {
            let stack = Stack::of_thread(thread, modules, symbols, 0).ok()?;
            let mut names = stack.named(modules, symbols).into_iter().filter_map(|frame| frame.function);
            let is_there = names.any(|name| functions.contains(&name.as_str()));
            (is_there || stack.frames.iter().all(|frame| !frame.guessed)).then_some(is_there)
        };
        match self.helpers {
            Helpers::None => false,
            Helpers::Jvm(ref helpers) => helpers.include(thread, modules, symbols),
            Helpers::Named(names) => {
                thread.name().is_ok_and(|name| names.iter().any(|start| name.starts_with(start)))
            }
            Helpers::Running(functions) => runs(functions) == Some(true),
            Helpers::AllButMainAndRunning(function) => !is_main && runs(&[function]) == Some(false),
        }
    }
}
