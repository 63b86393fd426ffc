//! V8's tagged words, arrays and strings.

use std::ops::Range;

use super::layout::{Layout, Published};
use crate::Memory;

/// In a map.
const INSTANCE_TYPE: u64 = 12;
/// In every kind of array.
const ARRAY_LENGTH: u64 = 8;
const ARRAY_DATA: u64 = 16;
const MOST_TABLE_BYTES: u64 = 1 << 20;

const STRING_LENGTH: u64 = 12;
/// The characters, or the string that holds them or their first part.
const STRING_BODY: u64 = 16;
/// A concatenation's second part, a slice's offset, or the address of external characters.
const STRING_EXTRA: u64 = 24;
/// The bits of a string's type.
const REPRESENTATION: u64 = 7;
const SEQUENTIAL: u64 = 0;
const CONS: u64 = 1;
const EXTERNAL: u64 = 2;
const SLICED: u64 = 3;
const THIN: u64 = 5;
const ONE_BYTE: u64 = 8;
const UNCACHED: u64 = 16;
const MOST_PIECES: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Heap<'a> {
    pub layout: &'a Layout,
    pub memory: &'a Memory,
    pub file_code: &'a [Range<u64>],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Object {
    pub address: u64,
    /// Its instance type.
    pub kind: u64,
}

/// The characters of a string that lies in one piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Characters {
    pub address: u64,
    /// In bytes: Latin-1 or UTF-16.
    pub width: u64,
    pub length: u64,
}

/// The address in a strong reference.
pub(super) fn untag(word: u64) -> Option<u64> {
    (word & 3 == 1 && word >> 16 != 0 && word >> 48 == 0).then(|| word - 1)
}

/// The value of a small integer.
pub(super) fn smi(word: u64) -> Option<i32> {
    (word as u32 == 0).then_some((word >> 32) as i32)
}

impl<'a> Heap<'a> {
    pub fn published(self) -> &'a Published {
        &self.layout.published
    }

    pub fn object(self, word: u64) -> Option<Object> {
        let mut address = untag(word)?;
        let mut map = self.memory.word(address, 0)?;
        // A collector that has moved an object leaves the new address in place of its map.
        if map % 8 == 0 {
            (address, map) = (map, self.memory.word(map, 0)?);
        }
        Some(Object { address, kind: self.memory.get::<u16>(untag(map)?, INSTANCE_TYPE)?.into() })
    }

    pub fn field(self, address: u64, offset: u64) -> Option<Object> {
        self.object(self.memory.word(address, offset)?)
    }

    /// The address in a field, if the object there has this type.
    pub fn field_of_type(self, address: u64, offset: u64, kind: u64) -> Option<u64> {
        self.field(address, offset).filter(|object| object.kind == kind).map(|object| object.address)
    }

    pub fn number(self, address: u64, offset: u64) -> Option<u64> {
        smi(self.memory.word(address, offset)?)?.try_into().ok()
    }

    pub fn length(self, array: u64) -> Option<u64> {
        self.number(array, ARRAY_LENGTH)
    }

    pub fn element(self, array: u64, index: u64) -> Option<u64> {
        (index < self.length(array)?).then(|| self.memory.word(array, ARRAY_DATA + 8 * index))?
    }

    /// Where the contents of a byte array lie.
    pub fn extent(self, array: Object) -> Option<Range<u64>> {
        let is_bytes =
            [self.published().bytes_type, self.published().trusted_bytes_type].contains(&array.kind);
        let start = array.address + ARRAY_DATA;
        Some(start..start + self.length(array.address).filter(|_| is_bytes)?)
    }

    pub fn table(self, array: Object) -> Option<Vec<u8>> {
        self.bytes(self.extent(array)?)
    }

    pub fn bytes(self, extent: Range<u64>) -> Option<Vec<u8>> {
        let length = Some(extent.end - extent.start).filter(|&length| length <= MOST_TABLE_BYTES)?;
        self.memory.bytes(extent.start, length as usize)
    }

    pub fn string_length(self, string: Object) -> Option<u64> {
        let is_string = string.kind < self.published().first_nonstring_type;
        is_string.then(|| self.memory.get::<u32>(string.address, STRING_LENGTH))?.map(u64::from)
    }

    /// `None` for a concatenation that has not been flattened.
    pub fn characters(self, mut string: Object) -> Option<Characters> {
        let (length, mut skipped) = (self.string_length(string)?, 0);
        // A slice of a flattened string that was then interned takes the most steps.
        for _ in 0..4 {
            let width = if string.kind & ONE_BYTE == 0 { 2 } else { 1 };
            let fits = skipped + length <= self.string_length(string)?;
            let from = |start: u64| {
                Some(Characters { address: start.checked_add(skipped * width)?, width, length })
                    .filter(|_| fits)
            };
            match string.kind & REPRESENTATION {
                SEQUENTIAL => return from(string.address + STRING_BODY),
                EXTERNAL if string.kind & UNCACHED == 0 => {
                    return from(
                        self.memory.pointer(string.address, STRING_EXTRA).filter(|at| at >> 56 == 0)?,
                    );
                }
                SLICED => skipped += self.number(string.address, STRING_EXTRA)?,
                CONS | THIN => {}
                _ => return None,
            }
            string = self.field(string.address, STRING_BODY)?;
        }
        None
    }

    pub fn units(self, characters: Characters, range: Range<u64>) -> Option<Vec<u16>> {
        let Characters { address, width, length } = characters;
        let count = range.end.min(length).checked_sub(range.start)?;
        let bytes = self.memory.bytes(address + range.start * width, (count * width) as usize)?;
        Some(match width {
            1 => bytes.into_iter().map(u16::from).collect(),
            _ => bytes.chunks_exact(2).map(|pair| u16::from_ne_bytes([pair[0], pair[1]])).collect(),
        })
    }

    /// It is cut off after `longest` characters.
    pub fn text(self, string: Object, longest: u64) -> Option<String> {
        let (mut units, mut pieces) = (Vec::new(), vec![string]);
        for _ in 0..MOST_PIECES {
            let Some(piece) = pieces.pop() else { return Some(String::from_utf16_lossy(&units)) };
            self.string_length(piece)?;
            if piece.kind & REPRESENTATION == CONS {
                pieces.extend([
                    self.field(piece.address, STRING_EXTRA)?,
                    self.field(piece.address, STRING_BODY)?,
                ]);
            } else {
                units.extend(self.units(self.characters(piece)?, 0..longest - units.len() as u64)?);
            }
        }
        None
    }
}
