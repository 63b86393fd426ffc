//! Puts each question about a function's code to the decoder for its file's processor.

use std::ops::Range;

use object::Object;

use crate::control::Probes;
use crate::file::Binary;
use crate::machine::Machine;
use crate::{Operand, Register, aarch64, x86_64};

/// A function, followed from its entry.
pub(crate) enum Flow {
    X86_64(x86_64::Flow),
    Aarch64(aarch64::Flow),
}

impl Flow {
    pub fn of(binary: &Binary, start: u64) -> Result<Self, String> {
        match binary.elf.machine() {
            Some(Machine::X86_64) => x86_64::walk(binary, start).map(Self::X86_64),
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
