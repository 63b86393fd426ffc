//! A function's bytecode: its instructions, their places in the source, and its loops.

use std::ops::RangeInclusive;

use super::heap::Heap;
use super::positions::Positions;
use super::versions::Version;

/// In a `SharedFunctionInfo` and in an `InterpreterData`.
pub(super) const DATA: u64 = 8;
/// The first opcodes are prefixes: `Wide`, `ExtraWide`, and a debugger's stand-ins for them.
const PREFIX_SCALES: [usize; 4] = [2, 4, 2, 4];
const MOST_LOOPS: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Bytecode<'a> {
    heap: Heap<'a>,
    pub address: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Instruction {
    pub offset: i64,
    /// Where it goes, if it closes a loop.
    loops_to: Option<i64>,
}

impl<'a> Bytecode<'a> {
    pub fn of(heap: Heap<'a>, shared: u64) -> Option<Self> {
        let mut data = heap.field(shared, DATA)?;
        if data.kind == heap.published().code_type {
            data = heap.field(data.address, heap.layout.code_data)?;
        }
        if data.kind == heap.published().interpreter_data_type {
            data = heap.field(data.address, DATA)?;
        }
        (data.kind == heap.published().bytecode_type).then_some(Self { heap, address: data.address })
    }

    /// The interpreter counts from the array's tagged address. A call that has not begun stands at -1.
    pub fn offset(self, counted: i64) -> Option<i64> {
        let offset = counted.checked_sub(self.heap.published().bytecode_header as i64 - 1)?;
        (-1..self.heap.length(self.address)? as i64).contains(&offset).then_some(offset)
    }

    /// V8 may put off making them until it needs a stack trace, though Node asks for them at once.
    pub fn positions(self) -> Option<Positions> {
        let table = self.heap.table(self.heap.field(self.address, self.heap.layout.bytecode_positions)?)?;
        Some(Positions::new(&table, self.heap.layout))
    }

    /// The place in the script of the instruction at `offset`.
    pub fn position(self, offset: i64) -> Option<u64> {
        self.positions()?.at(offset)?.offset()
    }

    pub fn instructions(self) -> Option<Vec<Instruction>> {
        let start = self.address + self.heap.published().bytecode_header;
        decode(&self.heap.bytes(start..start + self.heap.length(self.address)?)?, self.heap.layout.version)
    }

    /// The stretch of the script that each loop covers. The jump back has the position of the loop's keyword.
    pub fn loops(self) -> Vec<RangeInclusive<u64>> {
        let (Some(instructions), Some(Positions(entries))) = (self.instructions(), self.positions()) else {
            return Vec::new();
        };
        let stretch = |jump: &Instruction| {
            let [first, end] = [jump.loops_to?, jump.offset + 1]
                .map(|at| entries.partition_point(|&(offset, _)| offset < at));
            let within = entries.get(first..end)?.iter().filter_map(|(_, position)| position.offset());
            Some(within.clone().min()?..=within.max()?)
        };
        instructions.iter().filter_map(stretch).take(MOST_LOOPS).collect()
    }
}

/// `None` unless the last instruction ends with the bytes.
fn decode(bytes: &[u8], version: &Version) -> Option<Vec<Instruction>> {
    let (mut instructions, mut offset) = (Vec::new(), 0);
    while let Some(&first) = bytes.get(offset) {
        let scale = PREFIX_SCALES.get(usize::from(first)).copied();
        let start = offset + usize::from(scale.is_some());
        let (opcode, scale) = (*bytes.get(start)?, scale.unwrap_or(1));
        let digit = |digits: &[u8]| Some(usize::from(digits.get(usize::from(opcode))? - b'0'));
        let end = start + digit(version.lengths)? + digit(version.scalable)? * (scale - 1);
        let operands = bytes.get(start + 1..end)?;
        let loops_to = operands
            .get(..scale)
            .filter(|_| opcode == version.jump_loop)
            .map(|distance| start as i64 - little_endian(distance) as i64);
        instructions.push(Instruction { offset: offset as i64, loops_to });
        offset = end;
    }
    Some(instructions)
}

pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::super::versions::VERSIONS;
    use super::*;

    #[test]
    fn a_wide_jump_counts_from_its_opcode() {
        let version = VERSIONS.iter().find(|version| version.node == 20).unwrap();
        let (zero, jump) = (0x0c, version.jump_loop);
        let bytes = [zero, zero, jump, 1, 0, 0, 0x00, jump, 7, 0, 0, 0, 0, 0, zero];
        let found: Vec<_> =
            decode(&bytes, version).unwrap().iter().map(|at| (at.offset, at.loops_to)).collect();
        assert_eq!(found, [(0, None), (1, None), (2, Some(1)), (6, Some(0)), (14, None)]);
        assert_eq!(decode(&bytes[..13], version), None);
    }
}
