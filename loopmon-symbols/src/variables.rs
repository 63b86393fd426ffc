//! From where a value is kept to its name in the source.

use gimli::{AttributeValue, Operation, X86_64, constants as dw};
use object::{Object, ObjectSymbol, SymbolKind};

use crate::file::Binary;
use crate::file::dwarf::{Entry, MAX_HOPS};
use crate::file::parameters::{is_unsigned, location_at};
use crate::{FileOffset, Storage, VariableName, names};

/// A frame's saved rbp lies under its return address.
const RBP_BELOW_CFA: u64 = 16;

pub(crate) fn name(binary: &Binary, storage: Storage) -> Option<VariableName> {
    match storage {
        Storage::Register { at, register } => {
            let (pc, scopes) = scopes_at(binary, at)?;
            let wanted = [Operation::Register { register: gimli::Register(register.0.into()) }];
            let is_there = |variable: &Entry<'_>| location_at(variable, dw::DW_AT_location, pc) == wanted;
            variables(&scopes).filter(is_there).find_map(|variable| part_of(&variable, 0))
        }
        Storage::Stack { at, address, sp, cfa } => {
            let (pc, scopes) = scopes_at(binary, at)?;
            let value_of = |register| match register {
                X86_64::RSP => Some(sp),
                X86_64::RBP if binary.fde(pc)?.cfa(pc)?.0 == X86_64::RBP => cfa.checked_sub(RBP_BELOW_CFA),
                _ => None,
            };
            let base = match location_at(scopes.first()?, dw::DW_AT_frame_base, pc)[..] {
                [Operation::CallFrameCFA] => Some(cfa),
                [Operation::Register { register }] => value_of(register),
                _ => None,
            };
            variables(&scopes).find_map(|variable| {
                let (base, offset) = match location_at(&variable, dw::DW_AT_location, pc)[..] {
                    [Operation::FrameOffset { offset }] => (base?, offset),
                    [Operation::RegisterOffset { register, offset, .. }] => (value_of(register)?, offset),
                    _ => return None,
                };
                part_of(&variable, address.checked_sub(base.checked_add_signed(offset)?)?)
            })
        }
        Storage::Static { at, distance } => {
            let address = binary.elf.base_address().checked_add(distance)?;
            at.and_then(|at| described_static(binary, at, address)).or_else(|| data_symbol(binary, address))
        }
    }
}

/// The instruction's address, and the function, blocks and inlined calls around it, outermost first.
fn scopes_at(binary: &Binary, at: FileOffset) -> Option<(u64, Vec<Entry<'_>>)> {
    const DEEPEST: usize = 64;
    let pc = binary.elf.address_of(at)?;
    let function = binary.debug_info()?.function(binary.piece(pc)?.start)?;
    let scopes = std::iter::successors(Some(function), |scope| {
        scope.children().into_iter().find(|child| child.covers(pc))
    });
    Some((pc, scopes.take(DEEPEST).collect()))
}

/// Outermost first: an inlined function's parameter is only another name for its caller's variable.
fn variables<'a>(scopes: &[Entry<'a>]) -> impl Iterator<Item = Entry<'a>> {
    let is_variable =
        |entry: &Entry<'_>| matches!(entry.tag(), dw::DW_TAG_variable | dw::DW_TAG_formal_parameter);
    scopes.iter().flat_map(Entry::children).filter(is_variable)
}

/// Only the instruction's own function and unit are searched, since a large program has many.
fn described_static(binary: &Binary, at: FileOffset, address: u64) -> Option<VariableName> {
    let (pc, mut scopes) = scopes_at(binary, at)?;
    scopes.push(scopes.first()?.unit_root()?);
    variables(&scopes).find_map(|variable| {
        let start = match location_at(&variable, dw::DW_AT_location, pc)[..] {
            [Operation::Address { address }] => address,
            [Operation::AddressIndex { index }] => variable.unit().address(index).ok()?,
            _ => return None,
        };
        part_of(&variable, address.checked_sub(start)?)
    })
}

fn data_symbol(binary: &Binary, address: u64) -> Option<VariableName> {
    let full = binary.symbol_file().into_iter().flat_map(|file| file.object.symbols());
    let symbol = full.chain(binary.elf.object.dynamic_symbols()).find(|symbol| {
        symbol.kind() == SymbolKind::Data
            && address.checked_sub(symbol.address()).is_some_and(|within| within < symbol.size())
    })?;
    let name = names::readable(names::without_version(symbol.name().ok()?));
    let name = match address - symbol.address() {
        0 => name.into_owned(),
        within => format!("{name}+{within}"),
    };
    Some(VariableName { name, is_unsigned: false })
}

/// The variable, or its member or element, that lies `within` bytes from its start.
fn part_of(variable: &Entry<'_>, mut within: u64) -> Option<VariableName> {
    size_of(variable).filter(|&size| within < size)?;
    let (mut name, mut part) = (variable.name()?, variable.clone());
    for _ in 0..MAX_HOPS {
        let kind = plain_type(&part)?;
        if kind.tag() == dw::DW_TAG_array_type {
            let size = size_of(&kind)?;
            // An array of several dimensions is named as a whole.
            if kind.children().len() == 1 {
                name += &format!("[{}]", within.checked_div(size)?);
            }
            (part, within) = (kind, within.checked_rem(size)?);
        } else if let Some((member, start)) = member_at(&kind, within) {
            // An atomic or a cell only wraps its value.
            let is_wrapper = size_of(&member) == size_of(&part);
            if let Some(member) = member.name().filter(|_| !is_wrapper) {
                name += &format!(".{member}");
            }
            (part, within) = (member, within - start);
        } else {
            break;
        }
    }
    Some(VariableName { name, is_unsigned: is_unsigned(&part) })
}

fn member_at<'a>(kind: &Entry<'a>, within: u64) -> Option<(Entry<'a>, u64)> {
    kind.children().into_iter().find_map(|member| {
        let start = member.own(dw::DW_AT_data_member_location)?.udata_value()?;
        (within.checked_sub(start)? < size_of(&member)?).then_some((member, start))
    })
}

/// The type that `entry` has, past its aliases and qualifiers.
fn plain_type<'a>(entry: &Entry<'a>) -> Option<Entry<'a>> {
    const ALIASES: [gimli::DwTag; 5] = [
        dw::DW_TAG_typedef,
        dw::DW_TAG_const_type,
        dw::DW_TAG_volatile_type,
        dw::DW_TAG_restrict_type,
        dw::DW_TAG_atomic_type,
    ];
    let mut types = std::iter::successors(entry.type_entry(), Entry::type_entry).take(MAX_HOPS);
    types.find(|kind| !ALIASES.contains(&kind.tag()))
}

/// Of the type that `entry` has.
fn size_of(entry: &Entry<'_>) -> Option<u64> {
    let mut elements: u64 = 1;
    for kind in std::iter::successors(plain_type(entry), plain_type).take(MAX_HOPS) {
        let size = kind.own(dw::DW_AT_byte_size).as_ref().and_then(AttributeValue::udata_value);
        match (size, kind.tag()) {
            (Some(size), _) => return elements.checked_mul(size),
            (None, dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type) => return elements.checked_mul(8),
            (None, dw::DW_TAG_array_type) => {
                for dimension in kind.children() {
                    let number = |attribute| dimension.own(attribute)?.udata_value();
                    let length =
                        number(dw::DW_AT_count).or_else(|| number(dw::DW_AT_upper_bound)?.checked_add(1));
                    elements = elements.checked_mul(length?)?;
                }
            }
            _ => break,
        }
    }
    None
}
