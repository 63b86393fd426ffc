//! Where one instruction takes its values from, and where it puts them.

use iced_x86::{FlowControl, Instruction, InstructionInfo, Mnemonic, OpAccess, OpKind, Register};

use super::emit::{RSP, gpr};
use super::site::Conditions;

/// Registers are numbered for a bit set: the general ones by their encoding, and then these.
const VECTORS: u32 = 16;
const MASKS: u32 = 48;
/// The x87 stack and the MMX registers, as one.
const X87: u32 = 56;
pub const FLAGS: u32 = 57;
/// The exception flags, which every floating-point operation can set.
pub const FLOAT_STATUS: u32 = 58;
pub const REGISTERS: usize = 59;

/// Where glibc and musl keep the stack protector's canary, from the thread pointer.
const CANARY: u64 = 0x28;

#[derive(Clone, Copy, Debug)]
pub struct Flow {
    pub reads: u64,
    /// The registers that only form an address.
    pub addresses: u64,
    pub writes: u64,
    pub effect: Effect,
    /// The bytes that it pushes, or pops if negative.
    pub pushes: i8,
    /// For a conditional branch, the instruction that follows when it is not taken.
    pub falls_to: Option<u64>,
    pub is_atomic: bool,
    /// It is the toolchain's and not the program's: a jump through the PLT, a canary, a barrier, or a probe of a page.
    pub is_plumbing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Given a counter, it gives a value that rises, falls or repeats, as fast-forwarding expects.
    Orderly,
    /// It can turn a counter into anything.
    Scrambles,
    /// Its result is the outcome of a comparison that is logged whole.
    Decides,
}

pub fn vector(index: usize) -> usize {
    VECTORS as usize + index
}

impl Flow {
    pub fn of(instruction: &Instruction, info: &InstructionInfo, conditions: Conditions) -> Self {
        let (mut reads, mut writes) = (0, 0);
        for used in info.used_registers() {
            let set = bit(used.register());
            if !matches!(used.access(), OpAccess::Write | OpAccess::CondWrite) {
                reads |= set;
            }
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                writes |= set;
            }
            // What may not be overwritten may stay.
            reads |= if used.access() == OpAccess::CondWrite { set } else { 0 };
        }
        let operands = (0..instruction.op_count()).map(|index| bit(instruction.op_register(index)));
        let addresses = info.used_memory().iter().map(|memory| bit(memory.base()) | bit(memory.index()));
        let addresses = addresses.fold(0, |all, set| all | set);
        reads &= !addresses | operands.fold(0, |all, set| all | set);
        reads |= u64::from(instruction.rflags_read() != 0) << FLAGS;
        writes |= u64::from(instruction.rflags_modified() != 0) << FLAGS;

        let mnemonic = instruction.mnemonic();
        if matches!(mnemonic, Mnemonic::Stmxcsr | Mnemonic::Vstmxcsr | Mnemonic::Fnstsw | Mnemonic::Fstsw) {
            reads |= 1 << FLOAT_STATUS;
        }
        // A write to one slot of the x87 stack leaves the others as they were.
        reads |= writes & 1 << X87;
        let has_memory =
            (0..instruction.op_count()).any(|index| instruction.op_kind(index) == OpKind::Memory);
        let is_canary =
            instruction.memory_segment() == Register::FS && instruction.memory_displacement64() == CANARY;
        Self {
            reads,
            addresses,
            writes: if instruction.is_string_instruction() { writes & !addresses } else { writes }
                & !(1 << RSP),
            effect: effect(instruction),
            pushes: (-instruction.stack_pointer_increment()).clamp(-8, 8) as i8,
            falls_to: (instruction.flow_control() == FlowControl::ConditionalBranch)
                .then(|| instruction.next_ip()),
            is_atomic: instruction.has_lock_prefix() || mnemonic == Mnemonic::Xchg && has_memory,
            is_plumbing: is_canary
                || instruction.is_jmp_near_indirect() && instruction.is_ip_rel_memory_operand()
                || mnemonic == Mnemonic::Test && has_memory && conditions.is_empty(),
        }
    }

    pub fn uses_floats(&self) -> bool {
        self.writes & (((1 << MASKS) - (1 << VECTORS)) | 1 << X87) != 0
    }
}

fn bit(register: Register) -> u64 {
    match register {
        _ if register.is_gpr() => 1 << gpr(register),
        _ if register.is_vector_register() => 1 << vector(register.number()),
        _ if register.is_k() => 1 << (MASKS as usize + register.number()),
        _ if register.is_st() || register.is_mm() => 1 << X87,
        _ => 0,
    }
}

/// This is a list of what is orderly, so that an instruction which nobody thought of gives doubt.
fn effect(instruction: &Instruction) -> Effect {
    use Mnemonic::*;
    let name = format!("{:?}", instruction.mnemonic()).to_ascii_lowercase();
    let name = name.trim_start_matches('v');
    let is_float_arithmetic =
        name.split_at_checked(name.len().saturating_sub(2)).is_some_and(|(stem, kind)| {
            ["ss", "sd", "ps", "pd"].contains(&kind)
                && ["add", "sub", "mul", "div", "and", "xor", "round", "unpckl", "comi", "ucomi"]
                    .contains(&stem)
        });
    match instruction.mnemonic() {
        Cmpsd | Cmpss | Vcmpsd | Vcmpss if !instruction.is_string_instruction() => Effect::Decides,
        Add | Sub | Inc | Dec | Neg | Not | Lea | Imul | Mul | Div | Idiv | Shl | Shr | Sar | Shlx | Shrx
        | Sarx | And | Cmp | Test | Push | Pop | Xchg | Xadd | Cbw | Cwde | Cdqe | Cdq | Cqo | Call | Jmp => {
            Effect::Orderly
        }
        // This is how an integer is tagged.
        Or if instruction.try_immediate(1).is_ok() => Effect::Orderly,
        _ if is_float_arithmetic || ["mov", "cmov", "cvt"].iter().any(|start| name.starts_with(start)) => {
            Effect::Orderly
        }
        _ => Effect::Scrambles,
    }
}
