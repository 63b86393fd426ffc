//! The exits through which optimised code is left for the interpreter.
//!
//! They give the places that the table of positions does not. Maglev had no such table before V8 14.6, and
//! when code is thrown away, the return addresses of its calls are turned to their exits.

use super::bytecode::little_endian;
use super::compiled::{Compiled, Pc};
use super::heap::smi;
use super::positions::{Position, varint};
use super::x86_64::{Transfer, next_transfer};

const MOST_TRANSFERS: usize = 8;
const SAFEPOINT_HEADER: u64 = 16;
/// Relocations of the commonest modes are one byte. The others have these low bits, and the mode above them.
const LONG_RELOCATION: u8 = 3;
const SHORT_STEP_BITS: u32 = 6;

/// Where in the code the exits begin.
fn first_exit(code: Compiled) -> Option<u64> {
    let start = smi(code.datum(code.heap.published().deopt_inlinings + 1)?)?;
    u64::try_from(start).ok().filter(|&start| start > 0)
}

/// The offset of the exit that stands for `pc`, if its place must be taken from one.
pub(super) fn exit_for(code: Compiled, pc: Pc, lacks_positions: bool) -> Option<u64> {
    let offset = pc.address.checked_sub(code.start)?;
    if offset >= first_exit(code)? {
        return Some(offset);
    }
    if !(lacks_positions && code.is_maglev()) {
        return None;
    }
    pc.is_return.then(|| exit_of_call(code, offset)).flatten().or_else(|| next_exit(code, pc.address))
}

/// The exit of the next check or call that is sure to be reached. It is the nearest place that is known.
fn next_exit(code: Compiled, mut address: u64) -> Option<u64> {
    let exits = first_exit(code)?..code.size;
    for _ in 0..MOST_TRANSFERS {
        let target = |to: u64| to.checked_sub(code.start).filter(|&to| to < code.size);
        address = match next_transfer(code.heap.memory, address)? {
            Transfer::Branch(to) => return target(to).filter(|to| exits.contains(to)),
            Transfer::Call { returns_to } => match exit_of_call(code, target(returns_to)?) {
                Some(exit) => return Some(exit),
                None => returns_to,
            },
            Transfer::Jump(to) if exits.contains(&target(to)?) => return target(to),
            Transfer::Jump(to) => to,
        };
    }
    None
}

/// Maglev's table of safepoints follows its instructions, and pairs return addresses with exits.
fn exit_of_call(code: Compiled, returns_to: u64) -> Option<u64> {
    let (heap, table) = (code.heap, code.start + code.size);
    let [count, widths] = heap.memory.get::<[u32; 2]>(table, if heap.layout.since(13, 0) { 4 } else { 0 })?;
    let [registers, pc, index] = [1, 4, 7].map(|shift| (widths >> shift & 7) as usize);
    let has_exits = widths & 1 == 1;
    let (start, width) = (table + SAFEPOINT_HEADER, 2 * pc + index + 1 + registers);
    let entries = heap.bytes(start..start + u64::from(count) * width as u64).filter(|_| has_exits)?;
    let entry = entries.chunks_exact(width).find(|entry| little_endian(&entry[..pc]) == returns_to)?;
    little_endian(&entry[pc + index..][..pc]).checked_sub(1)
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
