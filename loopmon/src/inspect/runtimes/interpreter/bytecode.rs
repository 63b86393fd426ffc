//! The code of a thread's interpreted calls, so that a replica can say which of it a loop runs.
//!
//! Sampling can miss an outer loop that seldom has its turn, and would then judge the inner one's exits.

use std::ops::Range;
use std::time::Duration;

use loopmon_replica::Holder;
use loopmon_symbols::Symbols;

use super::code::Code;
use super::{Interpreter, sample};
use crate::model::Exit;
use crate::process::{Modules, Thread};

/// Outermost first.
#[derive(Default)]
pub struct Bytecode(Vec<Code>);

impl Bytecode {
    pub fn of(
        interpreter: &dyn Interpreter,
        thread: Thread,
        modules: &Modules,
        symbols: &Symbols,
        longest_pause: &mut Duration,
    ) -> Option<Self> {
        let (_, calls) = sample(interpreter, thread, modules, symbols, longest_pause)?;
        let memory = thread.memory().ok()?;
        Some(Self(calls.iter().rev().filter_map(|call| interpreter.code(call.code, &memory)).collect()))
    }

    pub fn addresses(&self) -> Vec<Range<u64>> {
        self.0.iter().map(|code| code.addresses.clone()).collect()
    }

    pub fn exit_of(&self, holder: &Holder) -> Option<Exit> {
        match holder {
            Holder::Native => Some(Exit::Native),
            Holder::Call { depth, runs } => self.0.get(*depth as usize)?.exit_around(runs),
        }
    }
}
