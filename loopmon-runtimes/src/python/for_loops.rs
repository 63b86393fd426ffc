//! Finds the `for` loops that an instruction stands in.

use std::ops::Range;

use super::{actions, jumps};
use crate::code::JumpKind;

/// The compiler allows no deeper nesting of loops or of handlers.
const DEEPEST: usize = 40;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct ForLoop {
    /// The value stack below this belongs to a `with` or a handler around the loop.
    pub lowest_slot: usize,
    /// It stands in a `while`.
    pub is_repeated: bool,
}

/// An entry of the exception table.
struct Guarded {
    offsets: Range<u64>,
    handler: u64,
    stack_depth: usize,
}

/// Outermost first.
pub(super) fn around(minor: u8, bytecode: &[u8], exception_table: &[u8], offset: u64) -> Vec<ForLoop> {
    let guarded = guarded(exception_table);
    // A handler that was moved to the function's end still stands in the loops around what it guards.
    let moved = jumps::first_moved_handler(minor, bytecode).unwrap_or(u64::MAX);
    let origin = |&offset: &u64| {
        let entries = guarded.iter().filter(|entry| (moved..=offset).contains(&entry.handler));
        entries.max_by_key(|entry| entry.handler).map(|entry| entry.offsets.start).filter(|&at| at < offset)
    };
    let offsets: Vec<u64> = std::iter::successors(Some(offset), origin).take(DEEPEST).collect();
    let jumps = jumps::backward(minor, bytecode);
    let describe = |body: Range<u64>| ForLoop {
        lowest_slot: (guarded.iter().find(|entry| entry.offsets.contains(&body.start)))
            .map_or(0, |entry| entry.stack_depth),
        is_repeated: (jumps.iter())
            .any(|jump| jump.kind == JumpKind::While && jump.to < body.start && body.end <= jump.from),
    };
    (actions::for_bodies(minor, bytecode))
        .filter(|body| offsets.iter().any(|offset| body.contains(offset)))
        .take(DEEPEST)
        .map(describe)
        .collect()
}

/// How much of the value stack the handlers around an instruction keep, with what each `with` left there.
pub(super) fn guarded_depth(exception_table: &[u8], offset: u64) -> usize {
    let entry = guarded(exception_table).into_iter().find(|entry| entry.offsets.contains(&offset));
    entry.map_or(0, |entry| entry.stack_depth)
}

/// Whether an exception that is raised at the end of a pass, in a loop around `offset`, could miss the `except`,
/// `finally` or `with` around that loop. CPython then charges it to an instruction that the compiler may have left
/// unguarded: before 3.13 the one before the loop's head, and since then the jump itself.
pub(super) fn may_miss_handler(minor: u8, bytecode: &[u8], exception_table: &[u8], offset: u64) -> bool {
    let guarded = guarded(exception_table);
    let handler =
        |at: u64| guarded.iter().find(|entry| entry.offsets.contains(&at)).map(|entry| entry.handler);
    let jumps = jumps::backward(minor, bytecode);
    let is_jump = |it: &jumps::Instruction| jumps.iter().any(|jump| jump.from + 1 == it.next);
    let (back, others): (Vec<_>, Vec<_>) = jumps::instructions(minor, bytecode).partition(is_jump);
    let around =
        jumps.iter().zip(back).filter(|(jump, _)| jump.kind != JumpKind::Resume && jump.to <= offset);
    around.filter(|(jump, _)| jumps.iter().any(|other| other.to == jump.to && offset <= other.from)).any(
        |(jump, it)| {
            let charged = handler(if minor < 13 { jump.to.wrapping_sub(jumps::UNIT) } else { it.at });
            // It is safe if some instruction of the loop's own would be handled in the same way.
            let mut body = others.iter().filter(|other| (jump.to..=jump.from).contains(&other.at)).peekable();
            body.peek().is_some() && body.all(|other| handler(other.at) != charged)
        },
    )
}

/// Each entry has four numbers, of six bits to a byte, highest first.
fn guarded(table: &[u8]) -> Vec<Guarded> {
    const CONTINUES: u8 = 0x40;
    let number = |bytes: &[u8]| bytes.iter().fold(0_u32, |high, byte| high << 6 | u32::from(byte & 0x3f));
    let numbers: Vec<u64> =
        table.split_inclusive(|byte| byte & CONTINUES == 0).map(|bytes| number(bytes).into()).collect();
    let entry = |&[start, length, handler, depth]: &[u64; 4]| Guarded {
        offsets: jumps::UNIT * start..jumps::UNIT * (start + length),
        handler: jumps::UNIT * handler,
        stack_depth: depth as usize >> 1,
    };
    numbers.as_chunks().0.iter().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_tables_give_only_so_many_loops(minor in 8..16_u8, bytecode: Vec<u8>, table: Vec<u8>, at in 0..99_u64) {
            prop_assert!(around(minor, &bytecode, &table, at).len() <= DEEPEST);
        }
    }
}
