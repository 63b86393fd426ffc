//! Decodes the objects that names and values are both made of.

use super::layout::{Layout, types};
use crate::Memory;
use crate::scripting::{LONGEST_NAME, MOST_FIELDS};

pub const CLASS: u64 = 8;
/// It marks an embedded array or object, but a string that is not embedded.
pub const USER1: u64 = 1 << 13;
const TYPE_MASK: u64 = 0x1f;

/// Where an array's items or a string's bytes lie.
#[derive(Clone, Copy)]
pub struct Span {
    pub data: u64,
    pub length: u64,
}

#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub layout: &'a Layout,
    pub memory: &'a Memory,
}

pub fn fixnum(value: u64) -> Option<i64> {
    (value & 1 == 1).then_some(value as i64 >> 1)
}

impl Heap<'_> {
    /// Its type and flags. `None` for an immediate value.
    pub fn header(self, value: u64) -> Option<(u8, u64)> {
        let flags =
            (value.is_multiple_of(8) && value != self.layout.nil).then(|| self.memory.word(value, 0))??;
        Some(((flags & TYPE_MASK) as u8, flags))
    }

    /// `None` unless it has that type.
    pub fn flags(self, value: u64, expected: u8) -> Option<u64> {
        self.header(value).filter(|&(own, _)| own == expected).map(|(_, flags)| flags)
    }

    pub fn is_imemo(self, value: u64, kind: u64) -> bool {
        self.flags(value, types::IMEMO).is_some_and(|flags| flags >> 12 & 0xf == kind)
    }

    pub fn string(self, value: u64) -> Option<Span> {
        let flags = self.flags(value, types::STRING)?;
        if flags & USER1 == 0 && self.layout.version == (3, 1) {
            return Some(Span { data: value + 16, length: flags >> 14 & 0x1f });
        }
        let data = if flags & USER1 == 0 { value + 24 } else { self.memory.word(value, 24)? };
        Some(Span { data, length: self.memory.word(value, 16)? })
    }

    pub fn name(self, value: u64) -> Option<String> {
        let Span { data, length } = self.string(value)?;
        Some(
            String::from_utf8_lossy(&self.memory.bytes(data, length.min(LONGEST_NAME) as usize)?)
                .into_owned(),
        )
    }

    pub fn array(self, value: u64) -> Option<Span> {
        let flags = self.flags(value, types::ARRAY)?;
        Some(if flags & USER1 != 0 {
            Span {
                data: value + 16,
                length: flags >> 15 & if self.layout.version == (3, 1) { 3 } else { 0x7f },
            }
        } else {
            Span { data: self.memory.word(value, 32)?, length: self.memory.word(value, 16)? }
        })
    }

    pub fn item(self, array: u64, index: u64) -> Option<u64> {
        let Span { data, .. } = self.array(array).filter(|items| index < items.length)?;
        self.memory.word(data, index.checked_mul(8)?)
    }

    /// A hash of up to eight entries has no `st_table`.
    pub fn hash_table(self, value: u64) -> Option<u64> {
        const HAS_TABLE: u64 = 1 << 15;
        self.flags(value, types::HASH).filter(|flags| flags & HAS_TABLE != 0)?;
        if self.layout.version >= (3, 3) { Some(value + 24) } else { self.memory.pointer(value, 16) }
    }

    pub fn hash_length(self, value: u64) -> Option<u64> {
        let in_place = self.flags(value, types::HASH)? >> 16 & 0xf;
        self.hash_table(value).map_or(Some(in_place), |table| self.memory.word(table, 16))
    }

    /// Its first keys and values. A small hash has them in an `ar_table`, which from 3.3 follows it and a hint.
    pub fn hash_entries(self, value: u64) -> Option<Vec<[u64; 2]>> {
        if let Some(table) = self.hash_table(value) {
            return self.table(table);
        }
        let used = self.flags(value, types::HASH)? >> 20 & 0xf;
        let pairs = if self.layout.version >= (3, 3) { value + 32 } else { self.memory.word(value, 16)? };
        (0..used).map(|index| self.memory.get(pairs, 16 * index)).collect()
    }

    /// The first keys and values of an `st_table`.
    pub fn table(self, table: u64) -> Option<Vec<[u64; 2]>> {
        const DELETED: u64 = u64::MAX;
        let [start, end, entries] = self.memory.get::<[u64; 3]>(table, 32)?;
        let entries = (start..end)
            .take(MOST_FIELDS as usize)
            .map_while(|index| self.memory.get::<[u64; 3]>(entries, index.checked_mul(24)?));
        Some(entries.filter(|&[hash, ..]| hash != DELETED).map(|[_, key, value]| [key, value]).collect())
    }

    /// A `Range`'s two ends, and whether it leaves out the second.
    pub fn range(self, value: u64) -> Option<[u64; 3]> {
        let mask = if self.layout.version < (3, 3) { 3 } else { 0x7f };
        let is_embedded = self.flags(value, types::STRUCT)? >> 13 & mask != 0;
        self.memory.get(if is_embedded { value + 16 } else { self.memory.word(value, 24)? }, 0)
    }

    /// The name that an extension gave its type, and the address of the object's state.
    pub fn typed_data(self, value: u64) -> Option<(String, u64)> {
        self.flags(value, types::DATA)?;
        let [first, second, state] = self.memory.get::<[u64; 3]>(value, 16)?;
        let (data_type, is_embedded) = match second {
            _ if self.layout.version >= (4, 0) => (second & !1, second & 1 == 1),
            1 | 3 => (first, second == 3),
            _ => return None,
        };
        Some((
            self.memory.c_string(self.memory.pointer(data_type, 0)?, 32)?,
            if is_embedded { value + 32 } else { state },
        ))
    }
}
