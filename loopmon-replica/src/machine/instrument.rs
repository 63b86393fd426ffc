//! Adds the logging of accesses and comparisons to translated code.

use iced_x86::{EncodingKind, Instruction, InstructionInfo, Mnemonic, OpAccess, OpKind, Register};
use rustc_hash::FxHashMap;

use super::emit::{Emitter, Gpr, RCX, RSP, gpr};
use super::site::{Access, Comparison, Conditions, Form, Kind, Site, Source};
use super::slot;
use crate::Operand;

const STACK_POINTER_FIELD: i8 = 8;
const FIELDS: [i8; 2] = [16, 24];
const EVENT_BYTES: i8 = 32;
const RSI: Gpr = 6;
const RDI: Gpr = 7;
/// DWARF's numbers for the general-purpose registers, in the order of their encoding.
const DWARF_NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
const DWARF_XMM0: u8 = 17;

/// What goes into a field of an event.
#[derive(Clone, Copy)]
pub enum Value {
    Nothing,
    Register(Register),
    Gpr(Gpr),
    Address,
    Memory,
    Flags,
}

/// A site keeps its number when the code is translated again.
#[derive(Default)]
pub struct Sites {
    pub all: Vec<Site>,
    numbers: FxHashMap<(u64, u8), u32>,
}

impl Sites {
    fn number(&mut self, pc: u64, role: u8, kind: Kind) -> u32 {
        *self.numbers.entry((pc, role)).or_insert_with(|| {
            self.all.push(Site { pc, kind });
            self.all.len() as u32 - 1
        })
    }

    pub fn of_answers(&mut self) -> u32 {
        self.number(0, 0, Kind::Answer)
    }
}

/// Logs one block's instructions.
pub struct Logger<'a> {
    pub sites: &'a mut Sites,
    pub state_register: Option<Gpr>,
    /// The access that last loaded each register in this block, or that loaded what was copied into it.
    pub loads: FxHashMap<Register, u32>,
}

/// Two registers that an instruction does not use.
pub fn unused_registers(info: &InstructionInfo) -> [Gpr; 2] {
    let used = info.used_registers().iter().map(|used| used.register()).filter(|register| register.is_gpr());
    let used = used.fold(1_u16 << RSP, |set, register| set | 1 << gpr(register));
    // Low numbers first: an instruction that names `ah` cannot also name `r8`.
    let mut free = (0..16).filter(|register| used >> register & 1 == 0);
    [(); 2].map(|()| free.next().expect("no instruction uses fifteen registers"))
}

impl Logger<'_> {
    /// `scratch` must hold no register that the values come from.
    pub fn log(
        &mut self,
        code: &mut Emitter,
        instruction: &Instruction,
        [cursor, temporary]: [Gpr; 2],
        kind: Kind,
        values: [Value; 2],
    ) -> u32 {
        let role = match kind {
            Kind::Access(access) => u8::from(access.writes),
            Kind::Muted { .. } => 2,
            Kind::Step(_) => 3,
            _ => 4,
        };
        let site = self.sites.number(instruction.ip(), role, kind);

        code.save(slot::scratch(2), cursor);
        code.restore(cursor, slot::log_end());
        code.based(false, &[0xc7], 0, cursor, 0);
        code.bytes(&site.to_le_bytes());
        code.store(cursor, STACK_POINTER_FIELD, RSP);
        for (value, field) in values.into_iter().zip(FIELDS) {
            match value {
                Value::Nothing => {}
                Value::Gpr(register) => code.store(cursor, field, register),
                Value::Register(register) if register.is_gpr() => code.store(cursor, field, gpr(register)),
                Value::Register(register) => {
                    let is_legacy = instruction.encoding() == EncodingKind::Legacy;
                    code.store_vector(cursor, field, register.number() as u8, is_legacy);
                }
                Value::Address | Value::Memory => {
                    code.save(slot::scratch(1), temporary);
                    match value {
                        Value::Address => code.operand_address(temporary, instruction),
                        _ => code.operand_value(temporary, instruction),
                    }
                    code.store(cursor, field, temporary);
                    code.restore(temporary, slot::scratch(1));
                }
                Value::Flags => {
                    const SETZ_SETC: [u8; 2] = [0x94, 0x92];
                    (0..)
                        .zip(SETZ_SETC)
                        .for_each(|(at, set)| code.based(false, &[0x0f, set], 0, cursor, field + at));
                }
            }
        }
        code.add(cursor, EVENT_BYTES);
        code.save(slot::log_end(), cursor);
        code.restore(cursor, slot::scratch(2));
        site
    }

    /// Logs what an instruction reads and writes, other than by pushing and popping. Returns the site.
    pub fn accesses(
        &mut self,
        code: &mut Emitter,
        instruction: &Instruction,
        info: &InstructionInfo,
    ) -> Option<u32> {
        let scratch = unused_registers(info);
        let mut site = None;
        for index in 0..instruction.op_count() {
            let how = info.op_access(index);
            let address = match instruction.op_kind(index) {
                _ if matches!(how, OpAccess::None | OpAccess::NoMemAccess) => continue,
                OpKind::Memory if instruction.is_vsib() => {
                    self.log(code, instruction, scratch, Kind::Opaque, [Value::Nothing; 2]);
                    continue;
                }
                OpKind::Memory => Value::Address,
                OpKind::MemorySegRSI => Value::Gpr(RSI),
                OpKind::MemoryESRDI => Value::Gpr(RDI),
                _ => continue,
            };
            let is_repeated = instruction.is_string_instruction()
                && (instruction.has_rep_prefix() || instruction.has_repne_prefix());
            let access = Access {
                bytes: instruction.memory_size().size().max(1) as u16,
                reads: !matches!(how, OpAccess::Write | OpAccess::CondWrite),
                writes: !matches!(how, OpAccess::Read | OpAccess::CondRead),
                is_thread_local: instruction.memory_segment() == Register::FS,
                is_vector: (0..instruction.op_count())
                    .any(|index| instruction.op_register(index).is_vector_register()),
                is_repeated,
                is_runtimes: self.is_runtimes(instruction),
            };
            let count = if is_repeated { Value::Gpr(RCX) } else { Value::Nothing };
            site = Some(self.log(code, instruction, scratch, Kind::Access(access), [address, count]));
        }
        site
    }

    pub fn is_runtimes(&self, instruction: &Instruction) -> bool {
        let base = instruction.memory_base();
        base.is_gpr() && Some(gpr(base)) == self.state_register
    }

    /// Keeps track of which register holds which load, so that a variable in memory can be named.
    pub fn note_writes(&mut self, instruction: &Instruction, info: &InstructionInfo, access: Option<u32>) {
        let is_copy =
            info.op0_access() != OpAccess::ReadWrite || instruction.op0_register().is_vector_register();
        let is_move = is_move_mnemonic(instruction.mnemonic()) && is_copy;
        let origin = access.or_else(|| self.loads.get(&instruction.op1_register().full_register()).copied());
        for used in info
            .used_registers()
            .iter()
            .filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead))
        {
            self.loads.remove(&used.register().full_register());
        }
        if let Some(origin) = origin.filter(|_| is_move && instruction.op0_kind() == OpKind::Register) {
            self.loads.insert(instruction.op0_register().full_register(), origin);
        }
    }

    /// How to log an instruction that decides something, and whether to do so after it has run.
    pub fn comparison(
        &self,
        instruction: &Instruction,
        access: Option<u32>,
        conditions: Conditions,
    ) -> Option<(Kind, [Value; 2], bool)> {
        let (form, float_bytes) = form_of(instruction, conditions)?;
        let Some(form) = form else { return Some((Kind::Opaque, [Value::Nothing; 2], false)) };
        let count = instruction.op_count();
        let is_flags = form == Form::Bits && instruction.rflags_modified() != 0;
        // A three-operand form writes the first, and a vector comparison ends in its predicate.
        let last = (0..count).rfind(|&index| !is_immediate(instruction, index)).unwrap_or(0);
        let indices =
            if matches!(form, Form::Float | Form::Bits) { [last.saturating_sub(1), last] } else { [0, 1] };
        let is_masked = instruction.op_mask() != Register::None;
        let mut values = indices.map(|index| match instruction.op_kind(index) {
            _ if index >= count || is_immediate(instruction, index) => Value::Nothing,
            OpKind::Memory if !is_masked => Value::Memory,
            OpKind::Register => Value::Register(instruction.op_register(index)),
            _ => Value::Nothing,
        });
        let mut immediate = match instruction.mnemonic() {
            Mnemonic::Inc | Mnemonic::Dec => Some(1),
            _ if form == Form::Result
                || matches!(values[1], Value::Nothing) && !is_immediate(instruction, indices[1]) =>
            {
                Some(0)
            }
            _ => instruction.try_immediate(indices[1]).ok(),
        };
        if is_flags {
            (values, immediate) = ([Value::Flags, Value::Nothing], Some(0));
        } else if form == Form::Result {
            values[1] = Value::Nothing;
        }

        let sources = values.map(|value| match value {
            Value::Register(register) => Source {
                operand: Operand { register: dwarf_number(register), ..Operand::default() },
                load: self.loads.get(&register.full_register()).copied(),
            },
            Value::Memory => Source { operand: Operand::default(), load: access },
            _ => Source { operand: Operand { is_immediate: true, ..Operand::default() }, load: None },
        });
        let is_runtimes = |site: u32| matches!(self.sites.all[site as usize].kind, Kind::Access(access) if access.is_runtimes);
        // A limit check. The runtime also keeps values such as `null` there, and the program tests for those.
        if !conditions.asks_equality()
            && access.into_iter().chain(sources.iter().filter_map(|source| source.load)).any(is_runtimes)
        {
            return None;
        }
        let bytes = match (form, values[0]) {
            _ if is_flags => 2,
            (Form::Float | Form::Bits, _) => float_bytes,
            (_, Value::Register(register)) => register.size() as u8,
            _ => instruction.memory_size().size() as u8,
        };
        let is_high = |value| {
            matches!(value, Value::Register(Register::AH | Register::BH | Register::CH | Register::DH))
        };
        let conditions = if conditions.is_empty() { Conditions::ORDER } else { conditions };
        let comparison =
            Comparison { form, bytes, immediate, is_high_byte: values.map(is_high), conditions, sources };
        Some((Kind::Comparison(comparison), values, is_flags || form == Form::Result))
    }
}

fn is_immediate(instruction: &Instruction, index: u32) -> bool {
    index < instruction.op_count() && instruction.try_immediate(index).is_ok()
}

fn dwarf_number(register: Register) -> Option<u8> {
    match register.is_gpr() {
        true => Some(DWARF_NUMBERS[usize::from(gpr(register))]),
        false => (register.number() < 16).then(|| DWARF_XMM0 + register.number() as u8),
    }
}

fn is_move_mnemonic(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    matches!(
        mnemonic,
        Mov | Movzx
            | Movsx
            | Movsxd
            | Movsd
            | Movss
            | Movq
            | Movd
            | Movapd
            | Movaps
            | Vmovsd
            | Vmovss
            | Vmovq
            | Vmovd
    )
}

/// `None` for an instruction that decides nothing, and no form for one whose operands cannot be logged.
/// Also the width of a float or a lane.
fn form_of(instruction: &Instruction, conditions: Conditions) -> Option<(Option<Form>, u8)> {
    use Mnemonic::*;
    let is_mmx = instruction.op0_register().is_mm();
    Some(match instruction.mnemonic() {
        _ if instruction.is_string_instruction() => {
            (instruction.rflags_modified() != 0).then_some((Some(Form::Bits), 8))?
        }
        Cmp => (Some(Form::Subtract), 0),
        Test => (Some(Form::And), 0),
        Ucomisd | Comisd | Vucomisd | Vcomisd | Cmpsd | Vcmpsd | Cmppd | Vcmppd => (Some(Form::Float), 8),
        Ucomiss | Comiss | Vucomiss | Vcomiss | Cmpss | Vcmpss | Cmpps | Vcmpps => (Some(Form::Float), 4),
        Pcmpeqd | Pcmpgtd | Pcmpeqq | Pcmpgtq | Vpcmpeqd | Vpcmpgtd | Vpcmpeqq | Vpcmpgtq | Vpcmpd
        | Vpcmpud | Vpcmpq | Vpcmpuq => {
            // Comparing a register with itself is how all ones are made.
            let count = instruction.op_count();
            let is_idiom = instruction.op_register(count - 2) == instruction.op_register(count - 1);
            (!is_idiom).then_some(((!is_mmx).then_some(Form::Bits), 8))?
        }
        Fcomi | Fcomip | Fucomi | Fucomip | Fcom | Fcomp | Fcompp | Fucom | Fucomp | Fucompp | Ficom
        | Ficomp | Ftst => (Option::None, 0),
        _ if conditions.is_empty() => return Option::None,
        Sub | Dec => (Some(Form::Subtract), 0),
        Add | Inc => (Some(Form::Add), 0),
        And => (Some(Form::And), 0),
        Or | Xor | Neg | Shr | Sar | Shl | Imul | Andn | Adc | Sbb | Popcnt | Blsr
            if instruction.op0_register().is_gpr()
                && (instruction.op_count() > 1 || instruction.mnemonic() == Neg) =>
        {
            (Some(Form::Result), 0)
        }
        _ => (Some(Form::Bits), 8),
    })
}
