//! The registers that carry arguments, and which of them a function without DWARF uses.

use std::collections::{HashSet, VecDeque};

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess};

use super::decode::{general, is_write};
use super::flow::Flow;
use crate::{NumberType, Operand, Register};

/// rdi, rsi, rdx, rcx, r8, r9.
pub(crate) const SYSTEM_V_ARGUMENTS: &[Register] =
    &[Register(5), Register(4), Register(1), Register(2), Register(8), Register(9)];

/// rax, rbx, rcx, rdi, rsi, r8, r9, r10, r11.
pub(crate) const GO_ARGUMENTS: &[Register] = &[
    Register(0),
    Register(3),
    Register(2),
    Register(5),
    Register(4),
    Register(8),
    Register(9),
    Register(10),
    Register(11),
];

/// Those of `registers` that the function reads before it writes them, named by their position.
pub(crate) fn arguments_read(flow: &Flow, registers: &[Register]) -> Vec<Operand> {
    (registers.iter().enumerate())
        .filter_map(|(position, &register)| {
            let number_type = NumberType::Signed { bytes: first_read(flow, register)? };
            Some(Operand { name: format!("arg{position}"), register, number_type })
        })
        .collect()
}

/// The width of the read nearest to the entry.
fn first_read(flow: &Flow, register: Register) -> Option<u8> {
    let mut factory = InstructionInfoFactory::new();
    let mut seen = HashSet::from([flow.start]);
    let mut pending = VecDeque::from([flow.start]);
    while let Some(address) = pending.pop_front() {
        let instruction = &flow.steps.get(&address)?.instruction;
        let mut is_overwritten = instruction.mnemonic() == Mnemonic::Call;
        for used in factory.info(instruction).used_registers() {
            if general(used.register()) != Some(register) {
                continue;
            }
            if matches!(used.access(), OpAccess::Read | OpAccess::ReadWrite) && !ignores_value(instruction) {
                return Some(width(instruction, used.register()));
            }
            is_overwritten |= is_write(used.access());
        }
        if !is_overwritten {
            pending.extend(flow.successors(address).filter(|&next| seen.insert(next)));
        }
    }
    None
}

/// Idioms that read a register for no reason: aligning the stack, spreading the carry, loading -1.
fn ignores_value(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Push => instruction.op0_register().is_gpr(),
        Mnemonic::Sbb => instruction.op0_register() == instruction.op1_register(),
        Mnemonic::Or => instruction.try_immediate(1).is_ok_and(|value| value == u64::MAX),
        _ => false,
    }
}

fn width(instruction: &Instruction, read: iced_x86::Register) -> u8 {
    // `lea eax, [rdi + 1]` is arithmetic on 32 bits, and the upper half of rdi may be anything.
    let limit = if instruction.mnemonic() == Mnemonic::Lea { instruction.op0_register().size() } else { 8 };
    read.size().min(limit) as u8
}
