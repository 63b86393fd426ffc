//! The instructions that control can reach in one function, and how it passes between them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use iced_x86::Instruction;

use crate::control::reached;

#[derive(Default)]
pub(crate) struct Flow {
    pub(super) start: u64,
    /// The body, and then the cold parts.
    pub pieces: Vec<Range<u64>>,
    pub(super) steps: BTreeMap<u64, Step>,
    pub(super) edges: BTreeSet<(u64, u64)>,
    /// Where jumps go, except Go's jump back to the entry after growing the stack.
    pub(super) jump_targets: BTreeSet<u64>,
    pub(super) departures: Vec<Departure>,
    /// The stack's depth at some instruction depends on the way there, as after `alloca`.
    pub(super) depth_varies: bool,
    /// An indirect jump may lead to code that was not reached.
    pub(super) has_hidden_code: bool,
}

pub(super) struct Step {
    pub instruction: Instruction,
    /// How far the stack pointer is below its value at the entry, before the instruction runs.
    pub depth: Option<i64>,
}

/// A way for control to leave the function.
#[derive(Clone, Copy, Debug)]
pub(super) enum Departure {
    /// A return or an indirect tail jump, with the stack as it was at the entry.
    Exit {
        at: u64,
    },
    TailCall {
        at: u64,
        target: u64,
        is_conditional: bool,
    },
    /// It leaves with the stack pointer elsewhere.
    Unbalanced,
    /// It runs past its last instruction.
    OffTheEnd,
}

impl Flow {
    /// The instructions that can run from `begin` up to any of `ends`, if all of them are known.
    pub fn reachable(&self, begin: u64, ends: &[u64]) -> Option<Vec<Range<u64>>> {
        if self.has_hidden_code {
            return None;
        }
        reached(&self.edges, begin, ends)
            .into_iter()
            .map(|address| Some(address..self.steps.get(&address)?.instruction.next_ip()))
            .collect()
    }

    /// The stack's depth while the instruction that holds `address` runs, if it is the same on every path.
    pub fn fixed_depth(&self, address: u64) -> Option<u64> {
        let (_, step) = self.steps.range(..=address).next_back()?;
        let is_certain = !self.depth_varies && !self.has_hidden_code && address < step.instruction.next_ip();
        step.depth.filter(|_| is_certain)?.try_into().ok()
    }

    pub(super) fn successors(&self, address: u64) -> impl Iterator<Item = u64> {
        self.edges.range((address, 0)..=(address, u64::MAX)).map(|&(_, next)| next)
    }
}
