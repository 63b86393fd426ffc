//! Puts each question about a function's code to the decoder for its file's processor.

use std::collections::BTreeSet;
use std::ops::Range;

use object::Object;

use crate::file::Binary;
use crate::{Operand, Register, aarch64, x86_64};

/// Each tail callee adds probes that fire for its other callers too, so a long chain is cut short.
pub(crate) const MAX_TAIL_CALLEES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Machine {
    X86_64,
    Aarch64,
}

/// The stack pointer is the same at `entry` and at each of `exits`.
#[derive(Debug)]
pub(crate) struct Probes {
    pub entry: u64,
    pub exits: BTreeSet<u64>,
    pub code: Vec<Range<u64>>,
    /// The registers that the instructions before `entry` change.
    pub overwritten: Vec<Register>,
}

/// A function, followed from its entry.
pub(crate) enum Flow {
    X86_64(x86_64::Flow),
    Aarch64(aarch64::Flow),
}

impl Machine {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };
}

impl Flow {
    pub fn of(binary: &Binary, start: u64) -> Result<Self, String> {
        match binary.elf.machine() {
            Some(Machine::X86_64) => x86_64::Flow::of(binary, start).map(Self::X86_64),
            Some(Machine::Aarch64) => aarch64::walk(binary, start).map(Self::Aarch64),
            None => Err(format!(
                "its returns can be found only in x86-64 and aarch64 code, and this is {:?}",
                binary.elf.object.architecture()
            )),
        }
    }

    /// Follows the function that holds `address`.
    pub fn around(binary: &Binary, address: u64) -> Option<Self> {
        let parents = binary.symbols().parents_of(address).map(|parent| parent.address);
        (parents.chain(binary.piece(address).map(|piece| piece.start)))
            .filter_map(|start| Self::of(binary, start).ok())
            .find(|flow| flow.pieces().iter().any(|piece| piece.contains(&address)))
    }

    /// The body, and then the cold parts.
    pub fn pieces(&self) -> &[Range<u64>] {
        match self {
            Self::X86_64(flow) => &flow.pieces,
            Self::Aarch64(flow) => &flow.pieces,
        }
    }

    /// The instructions that can run from `begin` up to any of `ends`, if all of them are known.
    pub fn reachable(&self, begin: u64, ends: &[u64]) -> Option<Vec<Range<u64>>> {
        match self {
            Self::X86_64(flow) => flow.reachable(begin, ends),
            Self::Aarch64(flow) => flow.reachable(begin, ends),
        }
    }

    pub fn probes(&self, binary: &Binary) -> Result<Probes, String> {
        match self {
            Self::X86_64(flow) => x86_64::place(binary, flow),
            Self::Aarch64(flow) => aarch64::place(binary, flow),
        }
    }

    pub fn argument_registers(&self, is_go: bool) -> &'static [Register] {
        match self {
            Self::X86_64(_) if is_go => x86_64::GO_ARGUMENTS,
            Self::X86_64(_) => x86_64::SYSTEM_V_ARGUMENTS,
            Self::Aarch64(_) => aarch64::ARGUMENTS,
        }
    }

    /// Those of `registers` that the code is seen to take as arguments.
    pub fn arguments_read(&self, registers: &[Register]) -> Vec<Operand> {
        match self {
            Self::X86_64(flow) => x86_64::arguments_read(flow, registers),
            Self::Aarch64(_) => Vec::new(),
        }
    }
}

/// The addresses that `edges` lead to from `begin`, up to any of `ends`.
pub(crate) fn reached(edges: &BTreeSet<(u64, u64)>, begin: u64, ends: &[u64]) -> BTreeSet<u64> {
    let mut seen = BTreeSet::from([begin]);
    let mut pending = vec![begin];
    while let Some(address) = pending.pop() {
        if !ends.contains(&address) {
            let successors = edges.range((address, 0)..=(address, u64::MAX)).map(|&(_, next)| next);
            pending.extend(successors.filter(|&next| seen.insert(next)));
        }
    }
    seen
}
