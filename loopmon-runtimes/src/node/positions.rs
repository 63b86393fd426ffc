//! V8's tables from an offset in bytecode or machine code to a place in the source.

use std::iter::from_fn;

use super::layout::Layout;

/// A place in the source, packed as V8's `SourcePosition`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Position(pub u64);

impl Position {
    /// Either is negative where there is none.
    pub fn new(offset: i32, inlining: i32) -> Self {
        let field = |value: i32, bits: u32| u64::from(value.wrapping_add(1) as u32) & ((1 << bits) - 1);
        Self(field(offset, 30) << 1 | field(inlining, 16) << 31)
    }

    /// In characters, from the start of the script.
    pub fn offset(self) -> Option<u64> {
        let is_in_script = self.0 & 1 == 0;
        (self.0 >> 1 & ((1 << 30) - 1)).checked_sub(1).filter(|_| is_in_script)
    }

    /// Which inlined call it lies in.
    pub fn inlining(self) -> Option<u64> {
        (self.0 >> 31 & 0xffff).checked_sub(1)
    }
}

/// Takes a number of seven bits a byte, lowest first.
pub(super) fn varint(bytes: &mut impl Iterator<Item = u8>) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.next()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

/// Each entry's offset in the code, in order. A function's entry lies at -1.
pub(super) struct Positions(pub Vec<(i64, Position)>);

impl Positions {
    pub fn new(table: &[u8], layout: &Layout) -> Self {
        Self::decode(table, layout.since(14, 0))
    }

    /// A step has two flags in its lowest bits, or else one flag as its sign.
    fn decode(table: &[u8], has_two_flags: bool) -> Self {
        let (mut bytes, mut offset, mut position) = (table.iter().copied(), -1, 0_u64);
        let entries = from_fn(|| {
            let step = u32::try_from(varint(&mut bytes)?).ok()?;
            offset += i64::from(if has_two_flags { step >> 2 } else { step >> 1 });
            position = position.wrapping_add_signed(signed(varint(&mut bytes)?));
            Some((offset, Position(position)))
        });
        Self(entries.collect())
    }

    pub fn at(&self, offset: i64) -> Option<Position> {
        Some(self.0[..self.0.partition_point(|&(start, _)| start <= offset)].last()?.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_encodings_give_the_last_entry_at_or_before_an_offset() {
        // The function begins at character 99. A statement at 109 has offset 2, and an expression at 104 has 7.
        let signs = [0x01, 0x90, 0x03, 0x06, 40, 0x0b, 19];
        let flags = [0x02, 0x90, 0x03, 0x0f, 40, 0x16, 19];
        for table in [Positions::decode(&signs, false), Positions::decode(&flags, true)] {
            let offsets = [-2, -1, 1, 2, 6, 7, 90].map(|at| table.at(at).and_then(Position::offset));
            assert_eq!(offsets, [None, Some(99), Some(99), Some(109), Some(109), Some(104), Some(104)]);
        }
    }

    #[test]
    fn a_position_may_lack_either_part() {
        let parts = |position: Position| (position.offset(), position.inlining());
        assert_eq!(parts(Position::new(7, -1)), (Some(7), None));
        assert_eq!(parts(Position::new(-1, 0)), (None, Some(0)));
    }
}
