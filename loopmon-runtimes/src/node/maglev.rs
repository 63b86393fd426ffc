//! The calls at an address in Maglev's code.
//!
//! It has no positions before V8 14.6, and those that it has since are wrong inside a loop whose first pass was
//! compiled apart. So this reads what V8 itself does: an exit's translation, which lists the interpreter's frames.

use std::iter::from_fn;

use super::bytecode::{Bytecode, little_endian};
use super::compiled::{Compiled, Pc, Place};
use super::deopt::first_exit;
use super::heap::smi;
use super::positions::varint;
use super::x86_64::{Transfer, next_transfer};
use crate::MOST_CALLS;

const MOST_TRANSFERS: usize = 8;
const SAFEPOINT_HEADER: u64 = 16;
/// An index into the deoptimisation data, and how far its exits' entries lie beyond its inlined calls.
const TRANSLATIONS: u64 = 0;
const FIRST_ENTRY: u64 = 4;
/// The first opcodes begin an interpreter's frame.
const FRAME_OPCODES: u8 = 2;
const MOST_OPERATIONS: usize = 1 << 16;

/// Innermost first. `None` between the places that have an exit.
pub(super) fn places(code: Compiled, pc: Pc) -> Option<Vec<Place>> {
    let (heap, offset) = (code.heap, pc.address.checked_sub(code.start)?);
    let exit = Some(offset).filter(|&offset| first_exit(code).is_some_and(|first| offset >= first));
    let exit = exit.or_else(|| exit_of_call(code, offset).filter(|_| pc.is_return));
    let exit = exit.or_else(|| next_exit(code, pc.address))?;

    // An entry has a bytecode offset, where its translation begins, and where its exit does.
    let number = |index: u64| u64::try_from(smi(code.datum(index)?)?).ok();
    let entries = (heap.published().deopt_inlinings + FIRST_ENTRY..).step_by(3);
    let mut entries = entries.map_while(|entry| Some((number(entry + 1)?, number(entry + 2)?)));
    let (start, _) = entries.find(|&(_, at)| at == exit)?;
    let translations = heap.table(heap.object(code.datum(TRANSLATIONS)?)?)?;
    let frames = frames(&translations, start as usize, heap.layout.version.translation_operands)?;
    let place = |&(offset, literal): &(i64, i64)| {
        let function = code.literal(literal.try_into().ok()?)?;
        Some((function, Bytecode::of(heap, function).and_then(|bytecode| bytecode.position(offset))))
    };
    frames.iter().rev().map(place).collect()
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

/// An opcode, and its first three operands.
type Operation = (u8, [u64; 3]);

/// The operations from `start` on. `counts` has a digit for each opcode: the number of its operands.
fn operations(bytes: &[u8], start: usize, counts: &[u8]) -> impl Iterator<Item = Operation> {
    let mut bytes = bytes.iter().skip(start).copied();
    from_fn(move || {
        let (opcode, mut operands) = (bytes.next()?, [0; 3]);
        let Some(count) = counts.get(usize::from(opcode)) else {
            // A number beyond the opcodes is short for the last of them, and its operand.
            return Some((
                counts.len().checked_sub(1)? as u8,
                [u64::from(opcode) - counts.len() as u64, 0, 0],
            ));
        };
        for index in 0..usize::from(count - b'0') {
            let operand = varint(&mut bytes)?;
            operands.get_mut(index).into_iter().for_each(|kept| *kept = operand);
        }
        Some((opcode, operands))
    })
}

/// The bytecode offset of each of a translation's frames, and its function's index among the literals, outermost
/// first. The last opcode stands for so many operations of an earlier translation, at the same place in it.
fn frames(bytes: &[u8], start: usize, counts: &[u8]) -> Option<Vec<(i64, i64)>> {
    let mut own = operations(bytes, start, counts);
    let (_, [distance, _, frame_count]) = own.next()?;
    let frame_count = usize::try_from(signed(frame_count)).ok().filter(|&count| count <= MOST_CALLS)?;
    let mut earlier = operations(bytes, start.checked_sub(distance as usize)?, counts).skip(1);
    let mut repeats = 0;
    let all = from_fn(|| {
        let earlier = earlier.next();
        if repeats == 0 {
            match own.next()? {
                (opcode, [count, ..]) if usize::from(opcode) + 1 == counts.len() => repeats = count,
                operation => return Some(operation),
            }
        }
        repeats = repeats.checked_sub(1)?;
        earlier
    });
    // The count takes in the frames of JavaScript's builtins, whose two opcodes come next.
    let frames = all.take(MOST_OPERATIONS).filter(|&(opcode, _)| opcode < 2 * FRAME_OPCODES);
    let frames: Vec<_> = frames.take(frame_count).collect();
    let interpreted = frames.iter().filter(|&&(opcode, _)| opcode < FRAME_OPCODES);
    let places = interpreted.map(|&(_, [offset, literal, _])| (signed(offset), signed(literal)));
    (frames.len() == frame_count).then(|| places.collect())
}

/// The lowest bit is the sign.
fn signed(bits: u64) -> i64 {
    if bits & 1 == 0 { (bits >> 1) as i64 } else { -((bits >> 1) as i64) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_translation_may_repeat_parts_of_an_earlier_one() {
        // Four kinds of frame, then a beginning, a value and a repetition.
        let (counts, begin, value, repeat) = (b"5333311", 4, 5, 6);
        let first = [begin, 0, 4, 4, 1, 20, 0, 9, value, 0x81, 1, 1, 8, 2, 9];
        let short = [begin, 15, 4, 4, 7 + 2, 1, 3, 4, 9];
        let long = [begin, 24, 4, 4, 1, 22, 0, 9, repeat, 2];
        let bytes = [&first[..], &short, &long].concat();
        assert_eq!(frames(&bytes, 0, counts), Some(vec![(10, 0), (4, 1)]));
        assert_eq!(frames(&bytes, 15, counts), Some(vec![(10, 0), (-1, 2)]));
        assert_eq!(frames(&bytes, 24, counts), Some(vec![(11, 0), (4, 1)]));
        assert_eq!(frames(&bytes[..20], 15, counts), None);
    }
}
