//! Decodes YARV's instructions, in which each opcode has been replaced by the address of its handler.

use std::collections::HashMap;
use std::sync::Arc;

use loopmon_symbols::Module;

use crate::scripting::statics;
use crate::{Linker, Memory};

/// With their variants for tracing. Each version so far has added some.
const FEWEST: usize = 200;
const MOST: usize = 512;
/// How many other addresses of code may stand just before the table of handlers.
const MOST_BEFORE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opcode {
    Jump,
    /// A call that may pass a block.
    Send,
    Throw,
    Leave,
    Other,
}

pub struct Instruction<'a> {
    /// In words, of its first and of the one after its last.
    pub start: u64,
    pub end: u64,
    pub opcode: Opcode,
    pub operands: &'a [u64],
}

#[derive(Default)]
pub struct InstructionSet {
    /// Each one's length in words, by number, as the VM publishes it.
    opcodes: Vec<(Opcode, usize)>,
    /// Runs of addresses of code, one of which holds the table: each address's place in its run.
    runs: Vec<HashMap<u64, usize>>,
}

impl InstructionSet {
    pub fn find(linker: &Linker, module: &Arc<Module>, memory: &Memory) -> Option<Self> {
        let [Some(names), Some(name_offsets), Some(lengths)] = linker
            .addresses(module, &["rb_vm_insn_name_base", "rb_vm_insn_name_offset", "rb_vm_insn_len_info"])[..]
        else {
            return None;
        };
        let opcode = |number: u64| {
            let name =
                memory.c_string(names + u64::from(memory.get::<u16>(name_offsets, 2 * number)?), 64)?;
            let opcode = match name.trim_start_matches("trace_").trim_start_matches("zjit_") {
                "jump" | "branchif" | "branchunless" | "branchnil" => Opcode::Jump,
                "send" => Opcode::Send,
                "throw" => Opcode::Throw,
                "leave" => Opcode::Leave,
                _ => Opcode::Other,
            };
            Some((opcode, memory.get::<u8>(lengths, number).filter(|length| (1..8).contains(length))?.into()))
        };
        // The table is constant once it is relocated, and such data lies just before the variables.
        let constants = linker.modules.maps.at(linker.modules.data_of(module).first()?.start - 1)?;
        let code = &linker.modules.mapping_of(module)?.addresses;
        let words = statics::words(&constants.addresses, memory);
        let runs = words.split(|word| !code.contains(word)).filter(|run| run.len() >= FEWEST);
        Some(Self {
            opcodes: (0..MOST as u64).map_while(opcode).collect(),
            runs: runs.map(|run| run.iter().copied().zip(0..run.len()).rev().collect()).collect(),
        })
    }

    /// Empty unless every word is accounted for and the last leaves, which also tells where in its run the table begins.
    pub fn decode<'a>(&self, words: &'a [u64]) -> Vec<Instruction<'a>> {
        let parse = |run: &HashMap<u64, usize>, first: usize| {
            let (mut instructions, mut start) = (Vec::new(), 0);
            while let Some(handler) = words.get(start) {
                let &(opcode, length) = self.opcodes.get(run.get(handler)?.checked_sub(first)?)?;
                let operands = words.get(start + 1..start + length)?;
                instructions.push(Instruction {
                    start: start as u64,
                    end: (start + length) as u64,
                    opcode,
                    operands,
                });
                start += length;
            }
            matches!(instructions.last()?.opcode, Opcode::Leave | Opcode::Throw | Opcode::Jump)
                .then_some(instructions)
        };
        self.runs
            .iter()
            .find_map(|run| (0..MOST_BEFORE).find_map(|first| parse(run, first)))
            .unwrap_or_default()
    }
}
