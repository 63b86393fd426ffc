//! What is known of the registers along one path: enough to follow the stack pointer and jump tables.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::decode::is_write;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Value {
    #[default]
    Unknown,
    Address(u64),
    /// This far below the stack pointer at the function's entry.
    Stack(i64),
    AtMost(u64),
    /// An entry of a table of 32-bit offsets, before its base is added.
    Offset(Table),
    Target(Table),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Table {
    pub address: u64,
    /// What its 32-bit entries are relative to. Without one they are 64-bit addresses.
    pub base: Option<u64>,
    pub length: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Values {
    registers: [Value; 16],
    /// The register and the constant that the flags compare.
    comparison: Option<(Register, u64)>,
}

const CALLER_SAVED: [Register; 9] = {
    use Register::*;
    [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11]
};

impl Values {
    pub fn at_depth(depth: Option<i64>) -> Self {
        let mut values = Self::default();
        values.set(Register::RSP, depth.map_or(Value::Unknown, Value::Stack));
        values
    }

    /// How far the stack pointer is below its value at the entry.
    pub fn depth(&self) -> Option<i64> {
        match self.get(Register::RSP) {
            Value::Stack(depth) => Some(depth),
            _ => None,
        }
    }

    /// The table that an indirect jump takes its target from.
    pub fn table_of(&self, jump: &Instruction) -> Option<Table> {
        match self.operand(jump, 0) {
            Value::Target(table) => Some(table),
            _ => None,
        }
    }

    pub fn return_from_call(&mut self) {
        self.comparison = None;
        for register in CALLER_SAVED {
            self.set(register, Value::Unknown);
        }
    }

    /// Learns a switch's range from the way that its check went.
    pub fn after_branch(&self, branch: &Instruction, taken: bool) -> Self {
        let mut values = self.clone();
        if let Some((register, limit)) = self.comparison
            && matches!((branch.mnemonic(), taken), (Mnemonic::Ja, false) | (Mnemonic::Jbe, true))
            && matches!(self.get(register), Value::Unknown | Value::AtMost(_))
        {
            values.set(register, Value::AtMost(limit));
        }
        values
    }

    pub fn execute(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        let result = self.result(instruction);
        let stack = match instruction.mnemonic() {
            Mnemonic::Leave => Some(add(self.get(Register::RBP), 8)),
            Mnemonic::Pop if instruction.op0_register() == Register::RSP => None,
            Mnemonic::Push | Mnemonic::Pop | Mnemonic::Pushfq | Mnemonic::Popfq => {
                Some(add(self.get(Register::RSP), instruction.stack_pointer_increment().into()))
            }
            _ => None,
        };
        if instruction.rflags_modified() != 0 {
            self.comparison = None;
        }
        for used in factory.info(instruction).used_registers().iter().filter(|used| is_write(used.access())) {
            self.set(used.register(), Value::Unknown);
            self.comparison
                .take_if(|(compared, _)| compared.full_register() == used.register().full_register());
        }
        if let Some(stack) = stack {
            self.set(Register::RSP, stack);
        }
        match (instruction.mnemonic(), result) {
            (Mnemonic::Cmp, _) if instruction.op0_register().is_gpr() => {
                self.comparison =
                    instruction.try_immediate(1).ok().map(|limit| (instruction.op0_register(), limit));
            }
            (_, Value::Unknown) => {}
            (Mnemonic::Cdqe, _) => self.set(Register::RAX, result),
            _ => self.set(instruction.op0_register(), result),
        }
    }

    /// The value that the instruction leaves in its destination register.
    fn result(&self, instruction: &Instruction) -> Value {
        let destination = instruction.op0_register();
        let immediate = || instruction.try_immediate(1).ok();
        let value = match instruction.mnemonic() {
            Mnemonic::Cdqe => return self.get(Register::RAX),
            _ if !destination.is_gpr64() && !destination.is_gpr32() => Value::Unknown,
            Mnemonic::Mov | Mnemonic::Movsxd | Mnemonic::Movzx => {
                immediate().map_or_else(|| self.operand(instruction, 1), Value::Address)
            }
            Mnemonic::Lea => self.effective_address(instruction),
            Mnemonic::Add => match immediate() {
                Some(amount) => add(self.get(destination), amount as i64),
                None => sum(self.get(destination), self.operand(instruction, 1)),
            },
            Mnemonic::Sub => immediate()
                .map_or(Value::Unknown, |amount| add(self.get(destination), (amount as i64).wrapping_neg())),
            _ => Value::Unknown,
        };
        if matches!(value, Value::Stack(_)) && !destination.is_gpr64() { Value::Unknown } else { value }
    }

    fn effective_address(&self, instruction: &Instruction) -> Value {
        let (base, displacement) = (self.get(instruction.memory_base()), instruction.memory_displacement64());
        match instruction.memory_index() {
            _ if instruction.is_ip_rel_memory_operand() => Value::Address(displacement),
            Register::None => add(base, displacement as i64),
            index if displacement == 0 && instruction.memory_index_scale() == 1 => sum(base, self.get(index)),
            _ => Value::Unknown,
        }
    }

    fn operand(&self, instruction: &Instruction, number: u32) -> Value {
        match instruction.op_kind(number) {
            OpKind::Register => self.get(instruction.op_register(number)),
            OpKind::Memory => self.load(instruction).unwrap_or_default(),
            _ => Value::Unknown,
        }
    }

    /// Any indexed load from a known address may be a jump table's.
    fn load(&self, instruction: &Instruction) -> Option<Value> {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let (start, position) = match (self.get(base), self.get(index)) {
            _ if index == Register::None => return None,
            (_, position) if base == Register::None => (0, position),
            (Value::Address(start), position) => (start, position),
            // Unoptimised code scales the index beforehand, and may put it first.
            (_, Value::Address(start)) if instruction.memory_index_scale() == 1 => (start, Value::Unknown),
            _ => return None,
        };
        let length = if let Value::AtMost(last) = position { last.checked_add(1) } else { None };
        let table =
            Table { address: start.wrapping_add(instruction.memory_displacement64()), base: None, length };
        match instruction.memory_size().size() {
            4 => Some(Value::Offset(table)),
            8 => Some(Value::Target(table)),
            _ => None,
        }
    }

    fn get(&self, register: Register) -> Value {
        if register.is_gpr() { self.registers[register.full_register().number()] } else { Value::Unknown }
    }

    fn set(&mut self, register: Register, value: Value) {
        if register.is_gpr() {
            self.registers[register.full_register().number()] = value;
        }
    }
}

fn add(value: Value, amount: i64) -> Value {
    match value {
        Value::Stack(depth) => Value::Stack(depth.wrapping_sub(amount)),
        _ => Value::Unknown,
    }
}

fn sum(left: Value, right: Value) -> Value {
    match (left, right) {
        (Value::Offset(table), Value::Address(base)) | (Value::Address(base), Value::Offset(table)) => {
            Value::Target(Table { base: Some(base), ..table })
        }
        _ => Value::Unknown,
    }
}
