//! Parses USDT notes and marker records, from bytes that may be anything.

use std::iter;

use object::Architecture;

use crate::{NumberType, Register};

pub const MOST_OPERANDS: usize = 6;
const NT_STAPSDT: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Begin,
    End,
    Variable,
}

#[derive(Debug, PartialEq)]
pub struct Note {
    pub address: u64,
    pub kind: Kind,
    pub registers: Vec<Register>,
}

#[derive(Debug, PartialEq)]
pub struct Record {
    pub address: u64,
    pub kind: Kind,
    pub line: u32,
    pub text_address: u64,
    pub text_size: usize,
    pub types: [Option<NumberType>; MOST_OPERANDS],
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// loopmon's notes in `.note.stapsdt`. `base` is the address of `.stapsdt.base`.
pub fn notes(mut section: &[u8], base: Option<u64>, machine: Architecture) -> impl Iterator<Item = Note> {
    iter::from_fn(move || {
        let mut word = || take(&mut section).map(u32::from_le_bytes);
        let (owner_size, body_size, note_type) = (word()? as usize, word()? as usize, word()?);
        let owner = &section.split_off(..owner_size.next_multiple_of(4))?[..owner_size];
        let body = &section.split_off(..body_size.next_multiple_of(4))?[..body_size];
        Some((owner == b"stapsdt\0" && note_type == NT_STAPSDT).then_some(body))
    })
    .filter_map(move |body| note(body?, base, machine))
}

fn note(mut body: &[u8], base: Option<u64>, machine: Architecture) -> Option<Note> {
    let mut address = || take(&mut body).map(u64::from_le_bytes);
    let (nop, linked_base, _semaphore) = (address()?, address()?, address()?);
    let (name, arguments) = str::from_utf8(body.strip_prefix(b"loopmon\0")?).ok()?.split_once('\0')?;
    let kind = match name {
        "call_begin" => Kind::Begin,
        "call_end" => Kind::End,
        "variable" => Kind::Variable,
        _ => return None,
    };
    let registers = arguments.strip_suffix('\0')?.split(' ').take(1 + MOST_OPERANDS);
    Some(Note {
        // prelink moves the code and the base, and leaves the note as it was.
        address: nop.wrapping_add(base.map_or(0, |base| base.wrapping_sub(linked_base))),
        kind,
        registers: registers.map(|argument| register(argument, machine)).collect::<Option<_>>()?,
    })
}

fn register(argument: &str, machine: Architecture) -> Option<Register> {
    const X86_64: [&str; 16] = [
        "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
        "r14", "r15",
    ];
    let name = argument.strip_prefix("8@")?;
    let number = match machine {
        // Intel syntax has no `%`.
        Architecture::X86_64 => {
            X86_64.iter().position(|&known| known == name.strip_prefix('%').unwrap_or(name))? as u8
        }
        _ if name == "sp" => 31,
        _ => name.strip_prefix('x')?.parse().ok().filter(|&number| number < 31)?,
    };
    Some(Register(number))
}

/// The records in `.loopmon.markers`, which is at `address`.
pub fn records(mut section: &[u8], mut address: u64) -> impl Iterator<Item = Record> {
    iter::from_fn(move || {
        // Padding reads as a size of 0.
        let size = u16::from_le_bytes(*section.first_chunk()?).max(8);
        let found = record(section.split_off(..usize::from(size))?, address);
        address = address.wrapping_add(size.into());
        Some(found)
    })
    .flatten()
}

fn record(mut bytes: &[u8], address: u64) -> Option<Record> {
    let _size = take::<2>(&mut bytes)?;
    let kind = match u16::from_le_bytes(take(&mut bytes)?) {
        1 => Kind::Begin,
        2 => Kind::End,
        3 => Kind::Variable,
        _ => return None,
    };
    let line = u32::from_le_bytes(take(&mut bytes)?);
    let mut relative =
        |field| Some(address.wrapping_add(field).wrapping_add(u64::from_le_bytes(take(&mut bytes)?)));
    Some(Record {
        kind,
        line,
        address: relative(8)?,
        text_address: relative(16)?,
        text_size: u16::from_le_bytes(take(&mut bytes)?).into(),
        types: take(&mut bytes)?.map(number_type),
    })
}

fn number_type(code: u8) -> Option<NumberType> {
    match (code >> 4, code & 0xf) {
        (1, bytes @ (1 | 2 | 4 | 8)) => Some(NumberType::Signed { bytes }),
        (2, bytes @ (1 | 2 | 4 | 8)) => Some(NumberType::Unsigned { bytes }),
        (3, bytes @ (4 | 8)) => Some(NumberType::Float { bytes }),
        (4, 8) => Some(NumberType::Pointer),
        _ => None,
    }
}
