//! Go's pclntab (1.18 and later), which even a stripped program keeps for its own tracebacks.
//!
//! The layout is that of `pcHeader` and `_func` in Go's runtime package.

mod module;
mod variables;

use std::ffi::CStr;
use std::ops::Range;

use gimli::Reader;

use self::module::{FUNCTION_DATA_1_18, FUNCTION_DATA_1_20, ModuleData};
use super::elf::{Elf, slice};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;

/// Where the header holds the address of the first function. From 1.26 on it is left empty.
const TEXT_START_AT: usize = 24;

/// Byte offsets of the fields of a function's record.
mod field {
    pub const NAME: usize = 4;
    pub const DEFER_RETURN: usize = 12;
    pub const STACK_DEPTHS: usize = 16;
    pub const FILES: usize = 20;
    pub const LINES: usize = 24;
    pub const TABLE_COUNT: usize = 28;
    pub const UNIT: usize = 32;
}

/// What differs between the two formats.
struct Format {
    /// A function's record ends with its flags, a spare byte and the count of its data. The offsets of its
    /// further tables follow it, and then those of its data.
    record_bytes: usize,
    /// The word of the module's record that holds the address from which the data is counted.
    function_data: usize,
    /// The record of an inlined call holds the callee's name at this offset, and then the place of the call.
    inlined_name: usize,
    inlined_bytes: usize,
}

const FORMAT_1_18: Format =
    Format { record_bytes: 40, function_data: FUNCTION_DATA_1_18, inlined_name: 12, inlined_bytes: 20 };
const FORMAT_1_20: Format =
    Format { record_bytes: 44, function_data: FUNCTION_DATA_1_20, inlined_name: 4, inlined_bytes: 16 };

/// Which of a function's further tables gives the inlined call at an address, and which of its data lists them.
const INLINED_CALL_TABLE: usize = 2;
const INLINED_CALL_DATA: usize = 3;
const MOST_INLINED: usize = 64;

const FLAG_TOP_FRAME: u8 = 1;
const FLAG_WRITES_SP: u8 = 2;
const FLAG_ASSEMBLY: u8 = 4;

pub(crate) struct GoTable {
    text_start: u64,
    /// The unit of instruction lengths.
    quantum: u64,
    format: Format,
    function_data: &'static [u8],
    /// Each function's start and the offset of its record, and then the end of the last function.
    index: &'static [[u8; 8]],
    records: &'static [u8],
    names: &'static [u8],
    unit_files: &'static [u8],
    file_names: &'static [u8],
    value_tables: &'static [u8],
}

pub(crate) struct GoFunction<'a> {
    pub range: Range<u64>,
    table: &'a GoTable,
    record: &'static [u8],
}

impl GoTable {
    pub fn find(elf: &Elf) -> Option<Self> {
        if !elf.is_go() {
            return None;
        }
        // An external linker merges the table into this last section, at some aligned place.
        [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"].iter().find_map(|name| {
            let (address, bytes) = elf.section(name)?;
            (0..bytes.len())
                .step_by(8)
                .find_map(|at| Self::parse(elf, address.checked_add(at as u64)?, &bytes[at..]))
        })
    }

    fn parse(elf: &Elf, address: u64, bytes: &'static [u8]) -> Option<Self> {
        let format = match u32_at(bytes, 0)? {
            MAGIC_1_18 => FORMAT_1_18,
            MAGIC_1_20 => FORMAT_1_20,
            _ => return None,
        };
        let &[0, 0, quantum @ (1 | 2 | 4), 8] = bytes.get(4..8)? else { return None };
        let word = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let part = |at: usize| bytes.get(word(at)? as usize..);
        let records = part(64)?;
        let module = ModuleData::find(elf, address, address.checked_add(word(32)?)?);
        let function_data = module.as_ref().and_then(|module| elf.data_from(module.0[format.function_data]));
        let table = Self {
            text_start: module.map(|module| module.text_start()).or(word(TEXT_START_AT))?,
            quantum: quantum.into(),
            format,
            function_data: function_data.unwrap_or_default(),
            index: records.as_chunks().0.get(..=word(8)? as usize)?,
            records,
            names: part(32)?,
            unit_files: part(40)?,
            file_names: part(48)?,
            value_tables: part(56)?,
        };
        elf.code_from(table.text_start).filter(|_| table.text_start != 0).map(|_| table)
    }

    pub fn text(&self) -> Range<u64> {
        self.text_start..self.index.last().map_or(self.text_start, |end| self.start_of(end))
    }

    pub fn functions(&self) -> impl Iterator<Item = GoFunction<'_>> {
        (0..self.index.len()).filter_map(|number| self.function(number))
    }

    pub fn function_at(&self, address: u64) -> Option<GoFunction<'_>> {
        let number = self.index.partition_point(|entry| self.start_of(entry) <= address).checked_sub(1)?;
        self.function(number).filter(|function| function.range.contains(&address))
    }

    fn function(&self, number: usize) -> Option<GoFunction<'_>> {
        let [entry, next] = self.index.get(number..)?.first_chunk()?;
        let record = self.records.get(u32_at(entry, 4)? as usize..)?;
        Some(GoFunction { range: self.start_of(entry)..self.start_of(next), table: self, record })
    }

    fn start_of(&self, entry: &[u8; 8]) -> u64 {
        self.text_start.wrapping_add(u64::from_le_bytes(*entry) & u64::from(u32::MAX))
    }
}

impl GoFunction<'_> {
    pub fn name(&self) -> Option<&'static str> {
        string_at(self.table.names, u32_at(self.record, field::NAME)?)
    }

    /// How far the stack pointer is below its value at the entry.
    pub fn stack_depth(&self, address: u64) -> Option<u64> {
        self.value(field::STACK_DEPTHS, address).map(u64::from)
    }

    pub fn line(&self, address: u64) -> Option<u32> {
        self.value(field::LINES, address)
    }

    pub fn file(&self, address: u64) -> Option<&'static str> {
        let number = u32_at(self.record, field::UNIT)?.checked_add(self.value(field::FILES, address)?)?;
        string_at(self.table.file_names, u32_at(self.table.unit_files, number as usize * 4)?)
    }

    /// The calls that were inlined at the address, innermost first: each callee's name, and an address whose line
    /// is that of the call. `None` if the tables do not hold together.
    pub fn inlined_calls(&self, mut address: u64) -> Option<Vec<(&'static str, u64)>> {
        let Format { record_bytes, inlined_name, inlined_bytes, .. } = self.table.format;
        let (tables, data) =
            (u32_at(self.record, field::TABLE_COUNT)? as usize, *self.record.get(record_bytes - 1)?);
        let mut calls = Vec::new();
        if tables <= INLINED_CALL_TABLE || usize::from(data) <= INLINED_CALL_DATA {
            return Some(calls);
        }
        let list = u32_at(self.record, record_bytes + 4 * (tables + INLINED_CALL_DATA))? as usize;
        while let Some(index) = self.value(record_bytes + 4 * INLINED_CALL_TABLE, address) {
            let field = |at| u32_at(self.table.function_data, list + index as usize * inlined_bytes + at);
            let name = field(inlined_name)?;
            address = self.range.start.checked_add(field(inlined_name + 4)?.into())?;
            let starts_name = name == 0 || self.table.names.get(name as usize - 1) == Some(&0);
            if !starts_name || !self.range.contains(&address) || calls.len() == MOST_INLINED {
                return None;
            }
            calls.push((string_at(self.table.names, name)?, address));
        }
        Some(calls)
    }

    /// Where the function goes on after a recovered panic.
    pub fn recovery(&self) -> Option<u64> {
        let offset = u32_at(self.record, field::DEFER_RETURN).filter(|&offset| offset != 0)?;
        self.range.start.checked_add(offset.into())
    }

    pub fn is_generated(&self) -> bool {
        self.file(self.range.start) == Some("<autogenerated>")
    }

    pub fn is_assembly(&self) -> bool {
        self.has_flag(FLAG_ASSEMBLY)
    }

    /// Nothing called it, or it may have moved to another stack.
    pub fn ends_the_stack(&self) -> bool {
        self.has_flag(FLAG_TOP_FRAME | FLAG_WRITES_SP)
    }

    fn has_flag(&self, mask: u8) -> bool {
        self.record.get(self.table.format.record_bytes - 3).is_some_and(|flags| flags & mask != 0)
    }

    /// A table is a run of pairs: a zigzag change of the value, and for how much code the value holds.
    fn value(&self, field: usize, address: u64) -> Option<u32> {
        let offset = u32_at(self.record, field).filter(|&offset| offset != 0)?;
        let mut pairs = slice(self.table.value_tables.get(offset as usize..)?);
        let (mut value, mut end) = (-1i64, self.range.start);
        loop {
            let change = pairs.read_uleb128().ok()?;
            if change == 0 && end != self.range.start {
                return None;
            }
            value = value.checked_add((change >> 1) as i64 ^ -((change & 1) as i64))?;
            end = end.checked_add(pairs.read_uleb128().ok()?.checked_mul(self.table.quantum)?)?;
            if address < end {
                return value.try_into().ok();
            }
        }
    }
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn string_at(bytes: &'static [u8], at: u32) -> Option<&'static str> {
    CStr::from_bytes_until_nul(bytes.get(at as usize..)?).ok()?.to_str().ok()
}
