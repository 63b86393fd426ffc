//! The exits through which optimised code is left for the interpreter. When code is thrown away, the return
//! addresses of its calls are turned to their exits, which its table of positions does not cover.

use super::compiled::Compiled;
use super::heap::smi;
use super::positions::{Position, varint};

/// Relocations of the commonest modes are one byte. The others have these low bits, and the mode above them.
const LONG_RELOCATION: u8 = 3;
const SHORT_STEP_BITS: u32 = 6;

/// Where in the code the exits begin.
pub(super) fn first_exit(code: Compiled) -> Option<u64> {
    let start = smi(code.datum(code.heap.published().deopt_inlinings + 1)?)?;
    u64::try_from(start).ok().filter(|&start| start > 0)
}

pub(super) fn position_of(code: Compiled, exit: u64) -> Option<Position> {
    let heap = code.heap;
    let relocations =
        if heap.layout.since(11, 8) { heap.field(code.stream, 16)? } else { heap.field(code.code, 8)? };
    let notes = notes(&heap.table(relocations)?, heap.layout.version.deopt_script_offset);
    // A compiler puts each exit's note either before its instruction, or after it.
    let is_before = notes.first()?.0 == first_exit(code)?;
    notes.iter().find(|&&(at, _)| if is_before { at == exit } else { at > exit }).map(|note| note.1)
}

/// The positions among a code object's relocations, which are written from the end backwards. `first_mode` is
/// that of a script's offset, and those of the inlined call, the reason and two ids follow it.
fn notes(relocations: &[u8], first_mode: u8) -> Vec<(u64, Position)> {
    let (mut bytes, mut notes) = (relocations.iter().rev().copied(), Vec::new());
    let (mut offset, mut script_offset) = (0_u64, -1);
    let mut read_one = || {
        let first = bytes.next()?;
        let mode = (first >> 2).checked_sub(first_mode);
        let step = match mode {
            _ if first & 3 != LONG_RELOCATION => u64::from(first >> 2),
            Some(5..) => varint(&mut bytes)? << SHORT_STEP_BITS,
            _ => bytes.next()?.into(),
        };
        offset = offset.checked_add(step)?;
        let mut number =
            || Some(i32::from_le_bytes([bytes.next()?, bytes.next()?, bytes.next()?, bytes.next()?]));
        match mode.filter(|_| first & 3 == LONG_RELOCATION) {
            Some(0) => script_offset = number()?,
            Some(1) => notes.push((offset, Position::new(script_offset, number()?))),
            Some(2) => _ = bytes.next()?,
            Some(3 | 4) => _ = number()?,
            _ => {}
        }
        Some(())
    };
    while read_one().is_some() {}
    notes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_is_found_after_short_steps_and_long_ones() {
        let mode = |number: u8| number << 2 | LONG_RELOCATION;
        let mut relocations = [
            &[10 << 2][..],
            &[mode(20), 2],
            &[mode(15), 5, 44, 1, 0, 0],
            &[mode(16), 0, 3, 0, 0, 0],
            &[mode(17), 0, 9],
            &[mode(18), 0, 0, 0, 0, 0],
            &[mode(15), 4, 7, 0, 0, 0],
            &[mode(16), 0, 255, 255, 255, 255],
        ]
        .concat();
        relocations.reverse();
        assert_eq!(notes(&relocations, 15), [(143, Position::new(300, 3)), (147, Position::new(7, -1))]);
    }
}
