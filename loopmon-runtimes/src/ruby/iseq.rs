//! An instruction sequence: a method's, a block's or a file's names, lines and loops.

use std::ops::Range;

use super::Ruby;
use super::heap::{Heap, fixnum};
use super::instructions::{Instruction, Opcode};
use super::layout::imemo;
use crate::Record;
use crate::code::{BackJump, Code, JumpKind};

const BODY: u64 = 16;
/// In its body.
const KIND: usize = 0;
const LENGTH: usize = 4;
const WORDS: usize = 8;
const PARAMETER_COUNT: usize = 20;
const PATH: usize = 64;
const LABEL: usize = 80;
const FIRST_LINE: usize = 88;

const MOST_WORDS: u64 = 1 << 17;
const MOST_HANDLERS: u32 = 1024;

/// The methods that run their blocks once for each of some items. So do those whose names begin with `each`.
#[rustfmt::skip]
const ITERATING: [&str; 34] = [
    "times", "upto", "downto", "step", "map", "map!", "collect", "flat_map", "filter_map", "select", "filter", "reject",
    "inject", "reduce", "sum", "count", "find", "detect", "any?", "all?", "none?", "group_by", "partition", "sort_by",
    "min_by", "max_by", "reverse_each", "with_index", "with_object", "take_while", "drop_while", "foreach", "scan", "gsub",
];

/// What kind of loop a call of this method with a block is.
pub fn loop_kind(method: &str) -> Option<JumpKind> {
    match method {
        "loop" | "cycle" => Some(JumpKind::While),
        _ => (method.starts_with("each") || ITERATING.contains(&method)).then_some(JumpKind::For),
    }
}

pub struct Iseq<'a> {
    body: Record,
    heap: Heap<'a>,
}

impl<'a> Iseq<'a> {
    pub fn at(address: u64, heap: Heap<'a>) -> Option<Self> {
        let body = heap.is_imemo(address, imemo::ISEQ).then(|| heap.memory.pointer(address, BODY))??;
        Some(Self { body: heap.memory.record(body, heap.layout.local_count + 4)?, heap })
    }

    pub fn addresses(&self) -> Range<u64> {
        let start = self.body.word(WORDS);
        start..start.saturating_add(8 * u64::from(self.body.half(LENGTH)))
    }

    pub fn label(&self) -> Option<String> {
        self.heap.name(self.body.word(LABEL))
    }

    /// Its real path where that is known, since the path as given may be relative.
    fn path(&self) -> Option<String> {
        let (heap, path) = (self.heap, self.body.word(PATH));
        heap.name(path).or_else(|| [1, 0].into_iter().find_map(|index| heap.name(heap.item(path, index)?)))
    }

    /// Each version has more of the core's methods written in Ruby. They are shown as those in C are.
    pub fn is_builtin(&self) -> bool {
        self.path().is_some_and(|path| path.starts_with("<internal:"))
    }

    pub fn has_parameters(&self) -> bool {
        self.body.half(PARAMETER_COUNT) > 0
    }

    /// The identifiers of its locals, and the address of the first in the environment at `ep`.
    pub fn locals(&self, ep: u64) -> (impl Iterator<Item = u64>, u64) {
        let (memory, layout) = (self.heap.memory, self.heap.layout);
        let (table, count) =
            (self.body.word(layout.line_info + 32), u64::from(self.body.half(layout.local_count)));
        ((0..count).map_while(move |index| memory.word(table, 8 * index)), ep.wrapping_sub(8 * (count + 2)))
    }

    /// The one whose locals it shares, if it is a block, a `rescue` or an `ensure`.
    pub fn outer(&self) -> Option<Self> {
        let parent = self.body.word(self.heap.layout.catch_table + 8);
        [2, 4, 5].contains(&self.body.half(KIND)).then(|| Self::at(parent, self.heap))?
    }

    fn words(&self) -> Vec<u64> {
        let length = u64::from(self.body.half(LENGTH));
        let bytes = (length <= MOST_WORDS)
            .then(|| self.heap.memory.bytes(self.body.word(WORDS), 8 * length as usize));
        bytes.flatten().unwrap_or_default().chunks_exact(8).map(bytemuck::pod_read_unaligned).collect()
    }

    /// A succinct index gives each word the number of its entry: 54 ranks, and then blocks of 512 bits.
    fn lines(&self) -> Option<Vec<(u64, Option<u32>)>> {
        const IMMEDIATE: u64 = 54;
        const ENTRY_BYTES: u64 = 12;
        let (memory, at) = (self.heap.memory, self.heap.layout.line_info);
        let (entries, count, index) = (self.body.word(at), self.body.half(at + 16), self.body.word(at + 24));
        let length = Some(u64::from(self.body.half(LENGTH))).filter(|&length| length <= MOST_WORDS)?;
        let mut starts = Vec::new();
        for word in 0..if count > 1 { length } else { 0 } {
            let begins_entry = match word.checked_sub(IMMEDIATE) {
                None => (memory.word(index, word / 9 * 8)? >> (word % 9 * 7) & 0x7f) > starts.len() as u64,
                Some(bit) => {
                    memory.word(index, 48 + bit / 512 * 80 + 16 + bit % 512 / 64 * 8)? >> (bit % 64) & 1 == 1
                }
            };
            starts.extend(begins_entry.then_some(8 * word));
        }
        starts.extend((count == 1).then_some(0));
        let line = |entry: u64| memory.get::<i32>(entries, ENTRY_BYTES * entry).filter(|&line| line > 0);
        (starts.len() == count as usize).then(|| {
            starts
                .into_iter()
                .zip(0..)
                .map(|(start, entry)| (start, line(entry).map(|line| line as u32)))
                .collect()
        })
    }
}

impl Ruby {
    pub(super) fn code_of(&self, iseq: &Iseq) -> Option<Code> {
        let function = iseq.label()?;
        if iseq.is_builtin() {
            return Some(Code { function, ..Code::default() });
        }
        let first_line = match self.layout.version {
            (3, 1) => fixnum(iseq.body.word(FIRST_LINE))? as u32,
            _ => iseq.body.half(FIRST_LINE),
        };
        Some(Code {
            function,
            file: iseq.path()?,
            first_line: Some(first_line).filter(|&line| line > 0),
            addresses: iseq.addresses(),
            origin: iseq.addresses().start,
            scale: 1,
            lines: iseq.lines().unwrap_or_default(),
            back_jumps: self.back_jumps(iseq),
            ..Code::default()
        })
    }

    fn back_jumps(&self, iseq: &Iseq) -> Vec<BackJump> {
        // To the program's author `loop do` is a loop in the caller, though the caller stands still.
        let block_loop = |instruction: Instruction| match (instruction.opcode, instruction.operands) {
            (Opcode::Send, &[call, 1..=u64::MAX]) => {
                let kind = loop_kind(&self.called_method(call, iseq.heap)?)?;
                Some(BackJump { from: 8 * instruction.end - 1, to: 8 * instruction.start, kind })
            }
            _ => None,
        };
        let mut jumps = self.while_loops(iseq);
        jumps.extend(self.instructions.decode(&iseq.words()).into_iter().filter_map(block_loop));
        jumps.extend(self.retries(iseq));
        jumps.sort_by_key(|jump| jump.from);
        jumps
    }

    /// A position is the byte before the frame's `pc`, so just after a jump it is the byte before the target. Each
    /// loop is taken to begin there. The instruction that ends there is the loop's own, and has its first line.
    pub(super) fn while_loops(&self, iseq: &Iseq) -> Vec<BackJump> {
        let back_jump = |Instruction { end, opcode, operands, .. }| {
            let distance = *operands.first().filter(|_| opcode == Opcode::Jump)?;
            let to = end.checked_add_signed(distance as i64).filter(|&to| to < end)?;
            Some(BackJump { from: 8 * end - 1, to: (8 * to).saturating_sub(1), kind: JumpKind::While })
        };
        self.instructions.decode(&iseq.words()).into_iter().filter_map(back_jump).collect()
    }

    fn called_method(&self, call: u64, heap: Heap) -> Option<String> {
        let info = heap.memory.word(call, 0)?;
        let is_packed = info & 1 == 1;
        self.identifier(if is_packed { info >> 32 } else { heap.memory.word(info, 16)? }, heap)
    }

    /// A `begin` is a loop if its `rescue` has a `retry`. The frame stands at its end while the `rescue` runs.
    fn retries(&self, iseq: &Iseq) -> Vec<BackJump> {
        const ENTRY_BYTES: u64 = 32;
        const RESCUE: u32 = 3;
        const RETRY: u64 = 4;
        let (memory, table) = (iseq.heap.memory, iseq.body.word(self.layout.catch_table));
        let retry = |index: u32| {
            let entry = memory.record(table + 4 + u64::from(index) * ENTRY_BYTES, ENTRY_BYTES as usize)?;
            let words = (entry.half(0) == RESCUE).then(|| Iseq::at(entry.word(8), iseq.heap))??.words();
            let is_retry = |found: &Instruction| found.opcode == Opcode::Throw && found.operands == [RETRY];
            let [start, resume] = [16, 24].map(|field| 8 * u64::from(entry.half(field)));
            (start < resume && self.instructions.decode(&words).iter().any(is_retry)).then(|| BackJump {
                from: resume - 1,
                to: start,
                kind: JumpKind::While,
            })
        };
        (0..memory.get::<u32>(table, 0).unwrap_or(0).min(MOST_HANDLERS)).filter_map(retry).collect()
    }
}
