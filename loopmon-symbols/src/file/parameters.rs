//! A function's parameters as DWARF describes them, and the registers that hold them at its entry.

use gimli::{AttributeValue, DwAt, Expression, Operation, constants as dw};

use super::dwarf::{Entry, MAX_HOPS};
use super::elf::Slice;
use crate::machine::Machine;
use crate::{NumberType, Operand, Register};

/// How a calling convention passes a type.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Integer(NumberType),
    Float,
    Aggregate { bytes: u64 },
    Unknown,
}

/// The largest aggregate that System V passes in registers.
const MAX_IN_REGISTERS: u64 = 16;

/// The integer parameters of `function`, which starts at `address`, that are in one of `registers`.
///
/// A clone may have lost or changed parameters, so nothing about it follows from the convention.
pub(crate) fn in_registers(
    function: &Entry<'_>,
    address: u64,
    machine: Option<Machine>,
    registers: &[Register],
    is_clone: bool,
) -> Vec<Operand> {
    let mut parameters = function.children();
    // Go lists results as "variable" parameters.
    parameters.retain(|entry| {
        entry.tag() == dw::DW_TAG_formal_parameter
            && entry.inherited(dw::DW_AT_variable_parameter).and_then(|flag| is_set(&flag)) != Some(true)
    });
    let places = if !is_clone && parameters.iter().all(is_always_in_frame) {
        by_convention(function, &parameters, machine, registers)
    } else {
        parameters.iter().map(|parameter| register_at(parameter, address)).collect()
    };
    (parameters.iter().zip(places))
        .filter_map(|(parameter, register)| {
            let Class::Integer(number_type) = classify(parameter) else { return None };
            let register = register.filter(|register| registers.contains(register))?;
            Some(Operand { name: parameter.name()?, register, number_type })
        })
        .collect()
}

fn is_set(flag: &AttributeValue<Slice>) -> Option<bool> {
    match flag {
        AttributeValue::Flag(set) => Some(*set),
        other => other.udata_value().map(|value| value != 0),
    }
}

/// Unoptimised code describes only the slot that its prologue copies a parameter to.
fn is_always_in_frame(parameter: &Entry<'_>) -> bool {
    let Some(AttributeValue::Exprloc(expression)) = parameter.own(dw::DW_AT_location) else { return false };
    matches!(operations(parameter, expression).first(), Some(Operation::FrameOffset { .. }))
}

/// Assigns registers as the C convention does, up to the first parameter whose place is in doubt.
fn by_convention(
    function: &Entry<'_>,
    parameters: &[Entry<'_>],
    machine: Option<Machine>,
    registers: &[Register],
) -> Vec<Option<Register>> {
    // A C++ class of any size goes by a hidden pointer if it has a destructor or a copy constructor.
    let is_c = match function.language() {
        Some(dw::DW_LANG_C89 | dw::DW_LANG_C | dw::DW_LANG_C99 | dw::DW_LANG_C11 | dw::DW_LANG_C17) => true,
        Some(dw::DW_LANG_C_plus_plus | dw::DW_LANG_C_plus_plus_03 | dw::DW_LANG_C_plus_plus_11) => false,
        Some(dw::DW_LANG_C_plus_plus_14 | dw::DW_LANG_C_plus_plus_17 | dw::DW_LANG_C_plus_plus_20) => false,
        _ => return Vec::new(),
    };
    if function.inherited(dw::DW_AT_calling_convention).is_some() {
        return Vec::new();
    }
    let mut free = registers.iter().copied();
    // aarch64 keeps a register apart for the result's address, and has other rules for aggregates.
    let is_system_v = machine == Some(Machine::X86_64);
    if is_system_v && function.inherited(dw::DW_AT_type).is_some() {
        match classify(function) {
            // The first register says where the result goes.
            Class::Aggregate { bytes } if bytes > MAX_IN_REGISTERS => _ = free.next(),
            Class::Aggregate { .. } if is_c => {}
            Class::Integer(_) | Class::Float => {}
            Class::Aggregate { .. } | Class::Unknown => return Vec::new(),
        }
    }
    (parameters.iter())
        .map_while(|parameter| match classify(parameter) {
            Class::Integer(_) => Some(free.next()),
            Class::Float => Some(None),
            Class::Aggregate { bytes } if is_system_v && is_c && bytes > MAX_IN_REGISTERS => Some(None),
            Class::Aggregate { .. } | Class::Unknown => None,
        })
        .collect()
}

fn register_at(parameter: &Entry<'_>, address: u64) -> Option<Register> {
    match location_at(parameter, dw::DW_AT_location, address)[..] {
        [Operation::Register { register }] => register.0.try_into().ok().map(Register),
        _ => None,
    }
}

/// The expression that applies at an instruction. Empty where none does.
pub(crate) fn location_at(entry: &Entry<'_>, attribute: DwAt, address: u64) -> Vec<Operation<Slice>> {
    let expression = entry.own(attribute).and_then(|value| match value {
        AttributeValue::Exprloc(expression) => Some(expression),
        list => {
            let mut locations = entry.unit().attr_locations(list).ok()??;
            std::iter::from_fn(|| locations.next().ok()?)
                .find(|location| (location.range.begin..location.range.end).contains(&address))
                .map(|location| location.data)
        }
    });
    expression.map(|expression| operations(entry, expression)).unwrap_or_default()
}

pub(crate) fn is_unsigned(entry: &Entry<'_>) -> bool {
    matches!(classify(entry), Class::Integer(NumberType::Unsigned { .. }))
}

fn operations(entry: &Entry<'_>, expression: Expression<Slice>) -> Vec<Operation<Slice>> {
    let mut operations = expression.operations(entry.unit().encoding());
    std::iter::from_fn(|| operations.next().ok()?).collect()
}

/// The class of the type that `entry` has.
fn classify(entry: &Entry<'_>) -> Class {
    for type_entry in std::iter::successors(entry.type_entry(), Entry::type_entry).take(MAX_HOPS) {
        let size = type_entry.own(dw::DW_AT_byte_size).and_then(|size| size.udata_value());
        match type_entry.tag() {
            dw::DW_TAG_typedef
            | dw::DW_TAG_const_type
            | dw::DW_TAG_volatile_type
            | dw::DW_TAG_restrict_type
            | dw::DW_TAG_atomic_type
            | dw::DW_TAG_enumeration_type => {}
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
                return Class::Integer(NumberType::Pointer);
            }
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => {
                return size.map_or(Class::Unknown, |bytes| Class::Aggregate { bytes });
            }
            dw::DW_TAG_base_type => return classify_base(&type_entry, size),
            _ => break,
        }
    }
    Class::Unknown
}

fn classify_base(base: &Entry<'_>, size: Option<u64>) -> Class {
    let Some(AttributeValue::Encoding(encoding)) = base.own(dw::DW_AT_encoding) else {
        return Class::Unknown;
    };
    match (encoding, size) {
        (dw::DW_ATE_float, _) => Class::Float,
        (dw::DW_ATE_signed | dw::DW_ATE_signed_char, Some(bytes @ (1 | 2 | 4 | 8))) => {
            Class::Integer(NumberType::Signed { bytes: bytes as u8 })
        }
        (
            dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char | dw::DW_ATE_boolean | dw::DW_ATE_UTF,
            Some(bytes @ (1 | 2 | 4 | 8)),
        ) => Class::Integer(NumberType::Unsigned { bytes: bytes as u8 }),
        _ => Class::Unknown,
    }
}
