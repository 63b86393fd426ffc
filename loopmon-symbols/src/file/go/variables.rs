//! Finds variables of Go's runtime in a stripped x86-64 program, by the code that uses them.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};

use super::GoTable;
use crate::file::Elf;
use crate::machine::Machine;

/// The second of the reasons for a wait. The first is empty.
const FIRST_REASON: &str = "GC assist marking";
const CACHE_LINE: u64 = 64;
const MOST_FLAGS_BEFORE: u64 = 16;

impl GoTable {
    pub fn variable(&self, elf: &Elf, name: &str) -> Option<u64> {
        let uses = |function: &str, mnemonic: Mnemonic| {
            let range = self.functions().find(|candidate| candidate.name() == Some(function))?.range;
            let code = elf.code(&range).filter(|_| elf.machine() == Some(Machine::X86_64))?;
            let all = Decoder::with_ip(64, code, range.start, DecoderOptions::NONE).into_iter();
            Some(all.filter(move |instruction| {
                instruction.mnemonic() == mnemonic && instruction.is_ip_rel_memory_operand()
            }))
        };
        // It loads the list's length and then its address, and is inlined unless that is turned off.
        let list = || {
            uses("runtime.atomicAllG", Mnemonic::Mov).or_else(|| uses("runtime.forEachGRace", Mnemonic::Mov))
        };
        let found = match name {
            "runtime.allglen" => list()?.next(),
            "runtime.allgptr" => list()?.nth(1),
            "runtime.writeBarrier" => uses("runtime.allgadd", Mnemonic::Cmp)?.find(is_test_of_flag),
            // The flag that this tests is among the first, which follow a cache line of padding. So the answer is
            // right to within a few bytes, all of which are padding or flags.
            "internal/cpu.X86" => {
                let flag = uses("indexbytebody", Mnemonic::Cmp)?.next()?.ip_rel_memory_address();
                return flag.checked_sub(CACHE_LINE + MOST_FLAGS_BEFORE);
            }
            "runtime.waitReasonStrings" => {
                uses("runtime.goroutineheader", Mnemonic::Lea)?.find(|instruction| {
                    let length = |index: u64| {
                        elf.read(instruction.ip_rel_memory_address().wrapping_add(16 * index + 8))
                            .map(u64::from_le_bytes)
                    };
                    length(0) == Some(0) && length(1) == Some(FIRST_REASON.len() as u64)
                })
            }
            _ => None,
        };
        found.map(|instruction| instruction.ip_rel_memory_address())
    }
}

fn is_test_of_flag(comparison: &Instruction) -> bool {
    comparison.op1_kind() == OpKind::Immediate8to32 && comparison.immediate(1) == 0
}
