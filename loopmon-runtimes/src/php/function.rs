//! A `zend_function`: its names, its instructions and its loops.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::layout::{Layout, class, frame, string, zval};
use crate::code::{BackJump, Code, JumpKind};
use crate::scripting::LONGEST_NAME;
use crate::{Memory, Record};

const KIND: usize = 0;
const NAME: usize = 8;
const SCOPE: usize = 16;
/// What an internal function has too.
const COMMON_BYTES: usize = 48;

const INTERNAL: u8 = 1;
const USER: u8 = 2;
const EVAL: u8 = 4;

pub const OP_BYTES: u64 = size_of::<Op>() as u64;
const MOST_OPS: u64 = 1 << 17;

const JMP: u8 = 42;
const JMPZ: u8 = 43;
const JMPNZ: u8 = 44;
/// It went with 8.2, and its number is not in use.
const JMPZNZ: u8 = 45;
const JMPZ_EX: u8 = 46;
const JMPNZ_EX: u8 = 47;
const FE_FETCH_R: u8 = 78;
const FE_FETCH_RW: u8 = 126;

/// `zend_op`. A jump's operand, like a constant's, counts bytes from the instruction.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Op {
    pub handler: u64,
    pub operands: [i32; 2],
    result: i32,
    pub extended: i32,
    line: u32,
    pub opcode: u8,
    pub operand_types: [u8; 2],
    result_type: u8,
}

impl Op {
    fn jumps(&self) -> impl Iterator<Item = i32> {
        let distances = match self.opcode {
            JMP => [Some(self.operands[0]), None],
            JMPZ | JMPNZ | JMPZ_EX | JMPNZ_EX => [Some(self.operands[1]), None],
            JMPZNZ => [Some(self.operands[1]), Some(self.extended)],
            FE_FETCH_R | FE_FETCH_RW => [Some(self.extended), None],
            _ => [None; 2],
        };
        distances.into_iter().flatten()
    }

    /// Whether it stores to the local in this slot, other than by receiving an argument.
    pub fn assigns(&self, slot: u64) -> bool {
        const ASSIGN: u8 = 22;
        const ASSIGN_OP: u8 = 26;
        const PRE_INC: u8 = 34;
        const POST_DEC: u8 = 37;
        const RECV: u8 = 63;
        const RECV_INIT: u8 = 64;
        const LOCAL: u8 = 8;
        let is_it =
            |operand: i32, kind: u8| kind == LOCAL && operand as u64 == frame::SLOTS + slot * zval::BYTES;
        let changed = match self.opcode {
            RECV | RECV_INIT => return false,
            ASSIGN | ASSIGN_OP | PRE_INC..=POST_DEC => Some(0),
            FE_FETCH_R => Some(1),
            _ => None,
        };
        is_it(self.result, self.result_type)
            || changed.is_some_and(|index| is_it(self.operands[index], self.operand_types[index]))
    }
}

pub struct Function<'a> {
    pub record: Record,
    layout: &'a Layout,
}

impl<'a> Function<'a> {
    pub fn at(address: u64, layout: &'a Layout, memory: &Memory) -> Option<Self> {
        let length = match memory.get(address, KIND as u64)? {
            INTERNAL => COMMON_BYTES,
            USER | EVAL => layout.first_line() + 4,
            _ => return None,
        };
        Some(Self { record: memory.record(address, length)?, layout })
    }

    pub fn is_internal(&self) -> bool {
        self.record.byte(KIND) == INTERNAL
    }

    /// The bottom of a fiber's stack is an internal function without a name.
    pub fn is_shown(&self) -> bool {
        !self.is_internal() || self.record.word(NAME) != 0
    }

    pub fn addresses(&self) -> Range<u64> {
        let start = self.record.word(self.layout.ops);
        start..start.saturating_add(u64::from(self.record.half(self.layout.op_count)) * OP_BYTES)
    }

    /// Empty if there are more than `most`, since a part would give wrong loops.
    pub fn ops(&self, most: u64, memory: &Memory) -> Vec<Op> {
        let Range { start, end } = self.addresses();
        let bytes = (end - start <= most * OP_BYTES).then(|| memory.bytes(start, (end - start) as usize));
        bytes
            .flatten()
            .unwrap_or_default()
            .chunks_exact(OP_BYTES as usize)
            .map(bytemuck::pod_read_unaligned)
            .collect()
    }

    /// As PHP's own backtraces have it, but a closure's is the same in every version.
    pub fn name(&self, memory: &Memory) -> Option<String> {
        let own = match self.record.word(NAME) {
            0 => return Some("{main}".into()),
            name => read_name(name, memory)?,
        };
        let own = if own.contains("{closure") { "{closure}".into() } else { own };
        Some(match self.record.word(SCOPE) {
            0 => own,
            scope => format!("{}::{own}", class_name(scope, memory)?),
        })
    }

    pub fn code(&self, memory: &Memory) -> Option<Code> {
        let function = self.name(memory)?;
        if self.is_internal() {
            return Some(Code { function, ..Code::default() });
        }
        let (addresses, ops) = (self.addresses(), self.ops(MOST_OPS, memory));
        let mut lines: Vec<_> = offsets().zip(&ops).map(|(offset, op)| (offset, Some(op.line))).collect();
        lines.dedup_by_key(|(_, line)| *line);
        Some(Code {
            function,
            file: read_name(self.record.word(self.layout.file()), memory)?,
            first_line: Some(self.record.half(self.layout.first_line())),
            origin: addresses.start,
            scale: 1,
            addresses,
            lines,
            back_jumps: back_jumps(&ops),
            ..Code::default()
        })
    }
}

pub fn offsets() -> impl Iterator<Item = u64> {
    (0..).step_by(OP_BYTES as usize)
}

pub fn back_jumps(ops: &[Op]) -> Vec<BackJump> {
    let at = |offset: u64| ops.get((offset / OP_BYTES) as usize);
    let back_jump = |from: u64, distance: i32| {
        let to = from.checked_add_signed(distance.into()).filter(|&to| to <= from)?;
        let kind =
            if [FE_FETCH_R, FE_FETCH_RW].contains(&at(to)?.opcode) { JumpKind::For } else { JumpKind::While };
        // A loop is entered by a jump to its test. Where there is no test, only that jump has its first line.
        let entry = to.checked_sub(OP_BYTES).filter(|&entry| {
            at(entry)
                .is_some_and(|op| op.opcode == JMP && (1..=from - entry).contains(&(op.operands[0] as u64)))
        });
        Some(BackJump { from: from + OP_BYTES - 1, to: entry.unwrap_or(to), kind })
    };
    let jumps = offsets().zip(ops).flat_map(|(from, op)| op.jumps().map(move |distance| (from, distance)));
    jumps.filter_map(|(from, distance)| back_jump(from, distance)).collect()
}

/// A `zend_string`.
pub fn read_name(address: u64, memory: &Memory) -> Option<String> {
    memory.get::<u32>(address, 4).filter(|type_info| type_info & 0xf == u32::from(zval::STRING))?;
    let length = memory.word(address, string::LENGTH)?.min(LONGEST_NAME);
    Some(String::from_utf8_lossy(&memory.bytes(address + string::DATA, length as usize)?).into_owned())
}

/// An anonymous class's name goes on after a NUL, with its place.
pub fn class_name(address: u64, memory: &Memory) -> Option<String> {
    read_name(memory.pointer(address, class::NAME)?, memory)?.split('\0').next().map(Into::into)
}
