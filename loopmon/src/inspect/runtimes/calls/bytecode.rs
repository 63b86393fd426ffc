//! The code of a thread's interpreted calls, so that a replica can say which of it a loop runs.
//!
//! Sampling can miss an outer loop that seldom has its turn, and would then judge the inner one's exits.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use loopmon_replica::Holder;
use loopmon_runtimes::code::Code;

use super::ThreadReader;
use crate::model::Exit;

/// Outermost first.
#[derive(Default)]
pub struct Bytecode(Vec<Rc<Code>>);

impl Bytecode {
    pub fn of(calls: &ThreadReader, longest_pause: &mut Duration) -> Option<Self> {
        calls.reader.evaluator()?;
        let (_, sample) = calls.sample(None, longest_pause)?;
        let codes: Vec<_> =
            sample.calls.list.iter().rev().filter_map(|call| calls.code(call, &sample)).collect();
        // The exits of a loop cannot be judged without knowing what its instructions do.
        codes.iter().any(|code| !code.actions.is_empty()).then_some(Self(codes))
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
