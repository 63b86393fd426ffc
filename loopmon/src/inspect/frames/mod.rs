//! Names frames in the program's own language, where the machine's frames are a runtime's.

mod code;
mod holder;
mod interpreter;
mod peek;
mod python;

use std::time::Instant;

use loopmon_symbols::Symbols;

use self::interpreter::Interpreter;
use super::Stack;
use super::runtime::Linker;
use crate::model::Frame;
use crate::process::{Modules, Process, Thread};

/// Without an interpreter that is known, every name stays native.
#[derive(Default)]
pub struct Language {
    interpreter: Option<Box<dyn Interpreter>>,
}

impl Language {
    pub fn of(process: &Process, modules: &Modules, symbols: &Symbols) -> Self {
        let Ok(memory) = process.live_thread().and_then(|thread| thread.memory()) else {
            return Self::default();
        };
        Self { interpreter: python::find(&Linker { modules, symbols, memory }) }
    }

    /// Innermost first. An interpreter's stack is taken afresh, so that its two halves are of one moment.
    pub fn stack(&self, thread: Thread, native: &Stack, modules: &Modules, symbols: &Symbols) -> Vec<Frame> {
        let interpreted = || interpreter::stack(self.interpreter.as_deref()?, thread, modules, symbols);
        interpreted().unwrap_or_else(|| native.named(modules, symbols))
    }

    /// Where the loop is for the program's author, given where it is in the machine's code.
    pub fn place(
        &self,
        thread: Thread,
        native: Frame,
        modules: &Modules,
        symbols: &Symbols,
        deadline: Instant,
    ) -> Frame {
        let interpreter = self.interpreter.as_deref();
        interpreter
            .and_then(|interpreter| holder::find(interpreter, thread, &native, modules, symbols, deadline))
            .unwrap_or(native)
    }
}
