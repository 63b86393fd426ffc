//! Reads a thread in two steps, so that the pause holds only what cannot wait.

use std::sync::Arc;

use loopmon_symbols::{StackFrame, StackSample};

use crate::{Call, Calls, Memory, Pages, Reader, Still, Variable};

/// Picks the calls whose variables are read, most wanted first, since the pause's budget may not last for all.
pub type Wanted<'a> = &'a (dyn Fn(&[Call]) -> Vec<Call> + Sync);

/// What was read while the thread held still.
pub struct Held {
    state: u64,
    still: Still,
    memory: Memory,
    variables: Vec<(Call, Vec<Variable>)>,
}

pub struct Sample {
    pub still: Still,
    pub calls: Calls,
    /// Of the calls that were asked for.
    pub variables: Vec<(Call, Vec<Variable>)>,
    /// As of the pause, as far as it was read then.
    pub memory: Memory,
}

impl Held {
    /// Runs during the pause.
    pub fn take(
        reader: &dyn Reader,
        (tid, state): (i32, u64),
        native: &StackSample,
        pages: Arc<dyn Pages>,
        wanted: Option<Wanted>,
    ) -> Self {
        let still = Still {
            tid,
            pc: native.pc,
            sp: native.sp,
            registers: native.registers.clone(),
            frames: Vec::new(),
        };
        let memory = Memory::paused(pages, native.sp, native.stack.clone());
        reader.hold(state, &still, &memory);
        let variables = wanted.filter(|_| reader.has_variables()).map_or_else(Vec::new, |wanted| {
            let calls = reader.calls(state, &still, &memory).list;
            let read = |call| {
                let mut variables = reader.variables(&call, &memory);
                variables.extend(reader.iterators(&call, &calls, &variables, &memory));
                (call, variables)
            };
            wanted(&calls).into_iter().map(read).collect()
        });
        Self { state, still, memory, variables }
    }

    pub fn finish(self, reader: &dyn Reader, frames: Vec<StackFrame>) -> Sample {
        let Self { state, still, mut memory, variables } = self;
        let still = Still { frames, ..still };
        memory.resume();
        Sample { calls: reader.calls(state, &still, &memory), still, variables, memory }
    }
}
