//! Reads the globals that a call's loops use, and the numbers that they compare with. A loop's bound is often one.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::attributes::{self, Part};
use super::frames::Frame;
use super::objects::Heap;
use super::{actions, jumps, variables};
use crate::code::JumpKind;
use crate::exits::{Action, Variable as Operand};
use crate::{Kind, Variable};

const MOST_ITEMS: u64 = 2048;
const MOST_LITERALS: usize = 16;

pub(super) fn of(heap: &Heap, frame: &Frame) -> Option<Vec<Variable>> {
    let (minor, (bytecode, offset)) = (heap.layout.minor, frame.bytecode()?);
    let around = jumps::backward(minor, &bytecode).into_iter();
    let around =
        around.filter(|jump| jump.kind != JumpKind::Resume && (jump.to..=jump.from).contains(&offset));
    let (start, end) = around.map(|jump| (jump.to, jump.from)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    let mut found = globals(heap, frame, &bytecode, start..=end).unwrap_or_default();
    found.extend(literals(heap, frame, &bytecode, start..=end).unwrap_or_default());
    Some(found)
}

/// An attribute has its name in the same table, so a global that is named like one is given too.
fn globals(heap: &Heap, frame: &Frame, bytecode: &[u8], loops: RangeInclusive<u64>) -> Option<Vec<Variable>> {
    let names = heap.items(frame.in_code(heap.layout.code.other_names)?, MOST_ITEMS)?;
    let name = |(offset, action)| match action {
        Action::Load(Operand::Named(index)) | Action::Store(Operand::Named(index))
            if loops.contains(&offset) =>
        {
            names.get(index as usize).copied()
        }
        _ => None,
    };
    // Names are interned, so equal ones have one address.
    let used: HashSet<u64> =
        actions::decode(heap.layout.minor, bytecode).into_iter().filter_map(name).collect();
    let mut entries = attributes::entries(heap, frame.globals()?, Part::Last(MOST_ITEMS))?;
    entries.retain(|(key, _)| used.contains(key));
    let mut globals = variables::read(heap, attributes::data(heap, entries));
    variables::add_fields(heap, &mut globals);
    Some(globals)
}

fn literals(
    heap: &Heap,
    frame: &Frame,
    bytecode: &[u8],
    loops: RangeInclusive<u64>,
) -> Option<Vec<Variable>> {
    // The constants stand just before the names.
    let constants = heap.items(frame.in_code(heap.layout.code.other_names - 8)?, MOST_ITEMS)?;
    let mut seen = HashSet::new();
    let literal = |(offset, index): (u64, u32)| {
        let value = heap.value(*constants.get(index as usize).filter(|_| loops.contains(&offset))?)?;
        let Kind::Number(number) = value.kind else { return None };
        Some(Variable { name: number.to_string(), value }).filter(|found| seen.insert(found.name.clone()))
    };
    Some(
        actions::compared_constants(heap.layout.minor, bytecode)
            .filter_map(literal)
            .take(MOST_LITERALS)
            .collect(),
    )
}
