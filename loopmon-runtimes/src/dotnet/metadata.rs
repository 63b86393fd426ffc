//! The names of an assembly's types and methods (ECMA-335, II.24). Only the rows that are asked for are read.

use std::iter::successors;
use std::ops::Range;

use super::schema::{Column, METHODS, NESTED_TYPES, TABLES, TYPES};
use crate::Memory;

pub(super) const LONGEST_NAME: usize = 256;
const MOST_STREAMS: u16 = 16;
const DEEPEST_NESTING: usize = 16;

/// Each is a table and one of its columns.
const TYPE_NAME: (usize, usize) = (TYPES, 1);
const TYPE_NAMESPACE: (usize, usize) = (TYPES, 2);
const TYPE_FIRST_METHOD: (usize, usize) = (TYPES, 5);
const METHOD_BODY: (usize, usize) = (METHODS, 0);
const METHOD_NAME: (usize, usize) = (METHODS, 2);
const INNER_TYPE: (usize, usize) = (NESTED_TYPES, 0);
const OUTER_TYPE: (usize, usize) = (NESTED_TYPES, 1);

pub(super) struct Metadata<'a> {
    memory: &'a Memory,
    strings: u64,
    wide_heaps: u8,
    rows: [u32; 64],
    /// Where each table starts.
    starts: Vec<u64>,
}

impl<'a> Metadata<'a> {
    pub fn at(root: u64, memory: &'a Memory) -> Option<Self> {
        memory.get::<[u8; 4]>(root, 0).filter(|signature| signature == b"BSJB")?;
        let (header, strings) = (stream(root, "#~", memory)?, stream(root, "#Strings", memory)?);
        let (present, mut rows, mut at) = (memory.word(header, 8)?, [0; 64], header + 24);
        for table in (0..64).filter(|table| present >> table & 1 != 0) {
            rows[table] = memory.get(at, 0)?;
            at += 4;
        }
        let mut metadata =
            Self { memory, strings, wide_heaps: memory.get(header, 6)?, rows, starts: Vec::new() };
        for (columns, count) in TABLES.into_iter().zip(rows) {
            metadata.starts.push(at);
            at += metadata.width(columns) * u64::from(count);
        }
        Some(metadata)
    }

    pub fn methods_of(&self, owner: u32) -> Option<Range<u32>> {
        let first = self.cell(TYPE_FIRST_METHOD, owner)?;
        Some(first..self.cell(TYPE_FIRST_METHOD, owner.checked_add(1)?).unwrap_or(u32::MAX))
    }

    pub fn method_name(&self, method: u32) -> Option<String> {
        self.string(METHOD_NAME, method)
    }

    /// The relative address of its IL.
    pub fn method_body(&self, method: u32) -> Option<u32> {
        self.cell(METHOD_BODY, method)
    }

    /// Its namespace if it has one, the types around it, and itself.
    pub fn type_path(&self, row: u32) -> Option<Vec<String>> {
        let outward: Vec<u32> =
            successors(Some(row), |&row| self.outer_type(row)).take(DEEPEST_NESTING).collect();
        let namespace = Some(self.string(TYPE_NAMESPACE, *outward.last()?)?).filter(|name| !name.is_empty());
        let names = outward.iter().rev().map(|&row| self.string(TYPE_NAME, row));
        namespace.into_iter().map(Some).chain(names).collect()
    }

    /// The table is sorted by the inner type.
    fn outer_type(&self, inner: u32) -> Option<u32> {
        let mut rows = 1..self.rows[NESTED_TYPES].checked_add(1)?;
        while !rows.is_empty() {
            let middle = rows.start.midpoint(rows.end);
            match self.cell(INNER_TYPE, middle)? {
                found if found < inner => rows.start = middle + 1,
                found if found > inner => rows.end = middle,
                _ => return self.cell(OUTER_TYPE, middle),
            }
        }
        None
    }

    fn string(&self, column: (usize, usize), row: u32) -> Option<String> {
        self.memory.c_string(self.strings + u64::from(self.cell(column, row)?), LONGEST_NAME)
    }

    /// Rows count from 1.
    fn cell(&self, (table, column): (usize, usize), row: u32) -> Option<u32> {
        let (columns, index) = (TABLES[table], row.checked_sub(1).filter(|&index| index < self.rows[table])?);
        let offset = u64::from(index) * self.width(columns) + self.width(&columns[..column]);
        match self.width(&columns[column..=column]) {
            2 => self.memory.get::<u16>(self.starts[table], offset).map(u32::from),
            _ => self.memory.get(self.starts[table], offset),
        }
    }

    fn width(&self, columns: &[Column]) -> u64 {
        columns.iter().map(|column| column.width(self.wide_heaps, &self.rows)).sum()
    }
}

fn stream(root: u64, name: &str, memory: &Memory) -> Option<u64> {
    let after_version = root + 16 + u64::from(memory.get::<u32>(root, 12)?);
    let mut header = after_version + 4;
    for _ in 0..memory.get::<u16>(after_version, 2)?.min(MOST_STREAMS) {
        let found = memory.c_string(header + 8, 32)?;
        if found == name {
            return Some(root + u64::from(memory.get::<u32>(header, 0)?));
        }
        header += 8 + (found.len() as u64 + 1).next_multiple_of(4);
    }
    None
}
