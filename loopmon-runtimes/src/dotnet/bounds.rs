//! The table that the compiler leaves for debuggers, from offsets in machine code to offsets in IL.

use crate::Memory;

const LONGEST_TABLE: u32 = 1 << 20;
/// Enough for the seven numbers of the longest header.
const HEADER_BYTES: usize = 40;
/// Stored IL offsets begin with the marks for an epilogue, a prologue and code without a source.
const MARKS: u32 = 3;

const HAS_PATCHPOINTS: u8 = 1;
const HAS_INLINE_TREE: u8 = 2;

#[derive(Clone, Copy)]
pub(super) enum DebugInfo {
    Jit(u64),
    ReadyToRun(u64),
}

impl DebugInfo {
    pub fn il_offset(self, offset: u64, version: u32, memory: &Memory) -> Option<u64> {
        let header = match self {
            Self::Jit(address) if version <= 10 => after_extras(address, memory)?,
            Self::Jit(address) | Self::ReadyToRun(address) => address,
        };
        // The header may end just before a page that cannot be read.
        let bytes: Vec<u8> = (0..HEADER_BYTES as u64).map_while(|at| memory.get(header, at)).collect();
        let (start, length) = extent(&bytes, version).filter(|&(_, length)| length <= LONGEST_TABLE)?;
        let table = memory.bytes(header + start, length as usize)?;
        look_up(&entries(&table, version)?, offset)
    }
}

/// A byte of flags says what stands before the header.
fn after_extras(address: u64, memory: &Memory) -> Option<u64> {
    let flags =
        memory.get::<u8>(address, 0).filter(|flags| flags & !(HAS_PATCHPOINTS | HAS_INLINE_TREE) == 0)?;
    let mut at = address + 1;
    if flags & HAS_PATCHPOINTS != 0 {
        let locals: u32 = memory.get(at, 8)?;
        at += 32 + 4 * u64::from(locals);
    }
    if flags & HAS_INLINE_TREE != 0 {
        at += 4 + u64::from(memory.get::<u32>(at, 0)?);
    }
    Some(at)
}

/// The table's offset from its header, and its length. If a profiler rewrote the IL, a second table has the
/// offsets in the original, which are those that lines belong to.
fn extent(header: &[u8], version: u32) -> Option<(u64, u32)> {
    let mut nibbles = Nibbles { bytes: header, used: 0 };
    let (length, original, between) = match (version, nibbles.number()?) {
        (10, u32::MAX) => nibbles.numbers().map(|[length, original, _variables]| (length, original, 0))?,
        (11.., 0) => {
            nibbles.numbers().map(|[length, variables, original, _, _, _]| (length, original, variables))?
        }
        (_, length) => nibbles.number().map(|_variables| (length, 0, 0))?,
    };
    let start = nibbles.bytes_used() as u64;
    Some(if original == 0 {
        (start, length)
    } else {
        (start + u64::from(length) + u64::from(between), original)
    })
}

/// Each entry's distance from the last in machine code, and its stored IL offset. `None` unless they fill the
/// table exactly, so that a format which has changed gives no lines.
fn entries(table: &[u8], version: u32) -> Option<Vec<(u32, u32)>> {
    let mut nibbles = Nibbles { bytes: table, used: 0 };
    let count = nibbles.number()? as usize;
    if version < 10 {
        let entry = |_| nibbles.numbers().map(|[distance, il, _kind]| (distance, il));
        return (0..count).map(entry).collect::<Option<_>>().filter(|_| nibbles.bytes_used() == table.len());
    }
    let [distance_bits, il_bits] = nibbles.numbers()?.map(|bits| bits as usize + 1);
    let kind_bits = if version == 10 { 2 } else { 3 };
    let (packed, width) = (&table[nibbles.bytes_used()..], kind_bits + distance_bits + il_bits);
    if distance_bits.max(il_bits) > 32 || (count * width).div_ceil(8) != packed.len() {
        return None;
    }
    let bits = |first: usize, length: usize| {
        let bytes = packed[first / 8..].iter().take(5).rev();
        let word = bytes.fold(0, |word, &byte| word << 8 | u64::from(byte));
        (word >> (first % 8) & ((1 << length) - 1)) as u32
    };
    let entry = |first| (bits(first, distance_bits), bits(first + distance_bits, il_bits));
    Some((0..count).map(|index| entry(index * width + kind_bits)).collect())
}

fn look_up(entries: &[(u32, u32)], offset: u64) -> Option<u64> {
    let (mut start, mut found) = (0, None);
    for &(distance, stored) in entries {
        start += u64::from(distance);
        if start > offset {
            break;
        }
        // A mark does not hide an offset that starts at the same instruction.
        found = stored.checked_sub(MARKS).or(found.filter(|_| distance == 0));
    }
    found.map(u64::from)
}

/// Numbers in groups of three bits, highest first. A group's fourth bit says that another follows.
struct Nibbles<'a> {
    bytes: &'a [u8],
    used: usize,
}

impl Nibbles<'_> {
    fn number(&mut self) -> Option<u32> {
        let mut number = 0u32;
        loop {
            let nibble = self.bytes.get(self.used / 2)? >> (self.used % 2 * 4);
            self.used += 1;
            number = number.checked_mul(8)? | u32::from(nibble & 7);
            if nibble & 8 == 0 {
                return Some(number);
            }
        }
    }

    fn numbers<const N: usize>(&mut self) -> Option<[u32; N]> {
        let mut numbers = [0; N];
        for number in &mut numbers {
            *number = self.number()?;
        }
        Some(numbers)
    }

    fn bytes_used(&self) -> usize {
        self.used.div_ceil(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_of_another_format_is_refused() {
        // Two entries, with three bits for a distance and three for an offset.
        let table = [0x22, 0x02, 1 << 5, 7 << 5 | 5 << 2];
        assert_eq!(entries(&table, 10), Some(vec![(0, 1), (5, 7)]));
        assert_eq!(entries(&table, 11), None);
        let longer = [&table[..], &[0]].concat();
        assert_eq!([9, 10].map(|version| entries(&longer, version)), [None, None]);
    }

    #[test]
    fn the_original_table_is_preferred_to_that_of_rewritten_il() {
        assert_eq!(extent(&[0x35], 11), Some((1, 5)));
        assert_eq!(extent(&[0x50, 0x23, 0, 0], 11), Some((4 + 5 + 3, 2)));
    }

    #[test]
    fn only_code_with_a_source_has_an_offset() {
        let entries = [(0, 1), (4, MARKS), (6, MARKS + 9), (0, 2), (3, 0)];
        assert_eq!(
            [3, 4, 9, 12, 13].map(|at| look_up(&entries, at)),
            [None, Some(0), Some(0), Some(9), None]
        );
    }
}
