//! Finds the backward jumps in CPython's bytecode, as it stands in memory after specialisation.

use super::actions;
use crate::code::{BackJump, JumpKind};

pub(super) const UNIT: u64 = 2;

// For each opcode, a hex digit: how many units of inline cache follow it. They are
// `opcode._inline_cache_entries`, with each specialised or instrumented form given its family's.
const CACHES_11: &str = "\
    00011111100001101444444444222200000000044444000550000005aaaa10aa\
    1111000011001111110000000000100400000000004200000100500001100001\
    00000000000001010000000004400044a00000101114000001111";
const CACHES_12: &str = "\
    0000001110100110101111133100330000300033333333333000000031111011\
    1111009099009999999000000000110400000000009100044400400000110000\
    0000000000000100000040000400000111000011100300000000000000000000\
    000000000000000000000000000000000000000000000100030000001";
const CACHES_13: &str = "\
    0001010000000000000000000000000000000001300001000000030000110000\
    0000000010000100009000000004010001111000100040000000010000000000\
    0000000000000000000000111111111111333333333333333333331111111119\
    99999999999441101444113333331110000000000000000000113000011111";
const CACHES_14: &str = "\
    0005000000000000000000000000000000000013000050000000300311000000\
    0000001000010000900000000000400010001111001000400000000100000000\
    0555555555555553333333333333333333333311111111111999999999999900\
    44110144411333333111000000000000000000000000010001111000013301";
const CACHES_15: &str = "\
    0005100000000000000000000000000000001300005000000030031100000000\
    0000101000100009000000000004000100011110010004000000001000000000\
    1555555555555555333333311333333333333333311111111111111999999999\
    9999441111111444113333331110000000000000000010001111100013311";

struct Opcodes {
    caches: &'static str,
    extended_argument: &'static [u8],
    /// Since 3.14 a `for` is known by its own first instruction, which need not follow this one.
    get_iterator: Option<u8>,
    /// Those that can lead backward.
    jumps: &'static [u8],
    /// One of those that makes no loop. It leaves a handler, or resumes what an `await` waits for.
    quiet_jump: Option<u8>,
    /// The first instruction of a handler, in the versions that move handlers to the end.
    handler: Option<u8>,
}

fn opcodes(minor: u8) -> Opcodes {
    let old = Opcodes {
        caches: "",
        extended_argument: &[144],
        get_iterator: Some(68),
        jumps: &[111, 112, 113, 114, 115, 121],
        quiet_jump: None,
        handler: None,
    };
    match minor {
        ..=10 => old,
        11 => Opcodes {
            caches: CACHES_11,
            extended_argument: &[34, 144],
            jumps: &[38, 140, 173, 174, 175, 176],
            ..old
        },
        12 => Opcodes { caches: CACHES_12, jumps: &[140, 246], handler: Some(35), ..old },
        13 => Opcodes {
            caches: CACHES_13,
            extended_argument: &[71],
            get_iterator: Some(19),
            jumps: &[77, 78, 249],
            handler: Some(33),
            ..old
        },
        14 => Opcodes {
            caches: CACHES_14,
            extended_argument: &[69],
            get_iterator: None,
            jumps: &[75, 76, 175, 176, 253],
            quiet_jump: Some(76),
            handler: Some(32),
        },
        15.. => Opcodes {
            caches: CACHES_15,
            extended_argument: &[67],
            get_iterator: None,
            jumps: &[74, 75, 181, 182, 252],
            quiet_jump: Some(75),
            handler: Some(30),
        },
    }
}

#[derive(Clone, Copy)]
pub(super) struct Instruction {
    pub at: u64,
    pub opcode: u8,
    pub argument: u32,
    /// Past its inline caches.
    pub next: u64,
}

pub(super) fn instructions(minor: u8, bytecode: &[u8]) -> impl Iterator<Item = Instruction> {
    let opcodes = opcodes(minor);
    let (mut at, mut extension) = (0_u64, 0_u32);
    std::iter::from_fn(move || {
        let &[opcode, low] = bytecode.get(at as usize..)?.first_chunk()?;
        let digit = opcodes.caches.as_bytes().get(usize::from(opcode));
        let caches = digit.and_then(|&digit| char::from(digit).to_digit(16)).unwrap_or(0);
        let (argument, next) = (extension << 8 | u32::from(low), at + UNIT * u64::from(1 + caches));
        extension = if opcodes.extended_argument.contains(&opcode) { argument } else { 0 };
        Some(Instruction { at: std::mem::replace(&mut at, next), opcode, argument, next })
    })
}

pub(super) fn first_moved_handler(minor: u8, bytecode: &[u8]) -> Option<u64> {
    let handler = opcodes(minor).handler?;
    instructions(minor, bytecode).find(|found| found.opcode == handler).map(|found| found.at)
}

pub(super) fn backward(minor: u8, bytecode: &[u8]) -> Vec<BackJump> {
    let opcodes = opcodes(minor);
    let (mut jumps, mut iterations, mut handlers) = (Vec::new(), Vec::new(), None);
    for Instruction { at, opcode, argument, next } in instructions(minor, bytecode) {
        let to = match minor {
            ..=9 => u64::from(argument),
            10 => UNIT * u64::from(argument),
            _ => next.wrapping_sub(UNIT * u64::from(argument)),
        };
        if Some(opcode) == opcodes.get_iterator {
            iterations.push(next);
        } else if opcodes.get_iterator.is_none() && actions::iterates(minor, opcode) {
            // A long loop's argument is extended by the instructions before it.
            iterations.push(at.saturating_sub(UNIT * u64::from(argument.max(1).ilog2() / 8)));
        } else if Some(opcode) == opcodes.handler {
            handlers.get_or_insert(at);
        } else if opcodes.jumps.contains(&opcode) && to <= at {
            let kind = if iterations.binary_search(&to).is_ok() {
                JumpKind::For
            } else if handlers.is_some_and(|start| to < start) {
                JumpKind::Resume
            } else if Some(opcode) == opcodes.quiet_jump {
                continue;
            } else {
                JumpKind::While
            };
            jumps.push(BackJump { from: next - 1, to, kind });
        }
    }
    jumps
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn any_bytecode_gives_only_backward_jumps(minor in 8..16_u8, bytecode: Vec<u8>) {
            prop_assert!(super::backward(minor, &bytecode).iter().all(|jump| jump.to < jump.from));
        }
    }
}
