//! How far `each`, `times` and their like have come. The index is the core method's own, and not the program's.

use super::Ruby;
use super::heap::{Heap, fixnum};
use super::iseq::{Iseq, loop_kind};
use super::layout::frame;
use super::saved::Saved;
use super::values::TRUE;
use crate::{Call, Kind, Value};

/// The items that are done, and how many there are.
type Progress = (i64, Option<i64>);

impl Ruby {
    /// Those that the call has begun, and those that call it. Each one's address is that of what it goes through.
    pub(super) fn iterations_around(&self, call: &Call, calls: &[Call], heap: Heap) -> Vec<Value> {
        let Some(depth) = calls.iter().position(|other| other == call) else { return Vec::new() };
        let with_method = |depth: usize| Some((depth, self.core_method(calls[depth].code, heap)?));
        let is_block = Iseq::at(call.code, heap).is_some_and(|iseq| iseq.outer().is_some());
        let inner = (0..depth).rev().map_while(with_method);
        let outer = (depth + 1..calls.len()).map_while(with_method).take_while(|_| is_block);
        (with_method(depth).into_iter().chain(inner).chain(outer))
            .filter(|(_, method)| loop_kind(method).is_some())
            .filter_map(|(depth, method)| self.iteration(&method, &calls[depth], calls[..depth].last(), heap))
            .collect()
    }

    /// Between two calls of its block, a C function's index is only in a register.
    fn iteration(&self, method: &str, call: &Call, callee: Option<&Call>, heap: Heap) -> Option<Value> {
        let receiver = heap.memory.word(call.frame, frame::SELF)?;
        let parameter = callee.and_then(|block| self.first_parameter(block, heap));
        let saved = callee.map(|_| Saved { subject: receiver, parameter, heap });
        // `Enumerable`'s methods leave the counting to `each`.
        let is_each = |callee: &Call| {
            heap.memory.word(callee.frame, frame::SELF) == Some(receiver)
                && self.core_method(callee.code, heap).is_some()
        };
        if callee.is_some_and(is_each) {
            return None;
        }
        let (class, (position, length)) = if let Some(items) = heap.array(receiver) {
            let length = i64::try_from(items.length).ok()?;
            let item = |index: u64| {
                (index < items.length).then(|| heap.memory.word(items.data, index.checked_mul(8)?))?
            };
            let index = self.own_index(call, heap).or_else(|| saved?.index(item))?;
            (
                "Array",
                (if method == "reverse_each" { length.checked_sub(index)? } else { index }, Some(length)),
            )
        } else if let Some(table) = heap.hash_table(receiver) {
            ("Hash", in_table(table, saved?)?)
        } else {
            let class = if fixnum(receiver).is_some() { "Integer" } else { "Range" };
            (
                class,
                self.in_numbers(
                    method,
                    call,
                    self.own_index(call, heap).or_else(|| self.yielded(call, callee?, heap)),
                    saved,
                    heap,
                )?,
            )
        };
        let (position, length) = (u64::try_from(position).ok()?, length.map(u64::try_from).transpose().ok()?);
        let address = if fixnum(receiver).is_some() { 0 } else { receiver };
        let is_within = length.is_none_or(|length| position <= length);
        is_within.then(|| Value::new(class, address, Kind::Cursor { position, length }))
    }

    /// `number` is the one that the block has, where a local tells it.
    fn in_numbers(
        &self,
        method: &str,
        call: &Call,
        number: Option<i64>,
        saved: Option<Saved>,
        heap: Heap,
    ) -> Option<Progress> {
        let (memory, receiver) = (heap.memory, heap.memory.word(call.frame, frame::SELF)?);
        // A C function's arguments lie just below its environment's three words.
        let argument = || fixnum(memory.word(memory.word(call.frame, frame::EP)?.checked_sub(24)?, 0)?);
        let below = |end: i64| move |number: u64| (number < end.max(0) as u64).then_some(number << 1 | 1);
        Some(match (method, fixnum(receiver)) {
            ("times", Some(count)) => (number.or_else(|| saved?.tagged_index(below(count)))?, Some(count)),
            ("upto", Some(first)) => {
                (number? - first, argument().map(|last| (last - first).saturating_add(1)))
            }
            ("downto", Some(first)) => {
                (first - number?, argument().map(|last| (first - last).saturating_add(1)))
            }
            ("each" | "step", None) => {
                let [begin, last, excludes_last] = self.range(receiver, heap)?;
                let (first, end) =
                    (fixnum(begin)?, fixnum(last).map(|last| last + i64::from(excludes_last != TRUE)));
                let saved = || saved?.index(below(end.unwrap_or(1 << 40)));
                (number.or_else(saved)? - first, end.map(|end| end.saturating_sub(first)))
            }
            _ => return None,
        })
    }

    /// Where the method is written in Ruby, its index is a local.
    fn own_index(&self, call: &Call, heap: Heap) -> Option<i64> {
        let locals = self.raw_locals(call.frame, Iseq::at(call.code, heap)?, heap);
        fixnum(locals.iter().find(|(name, _)| name == "i" || name == "_i")?.1)
    }

    fn first_parameter(&self, block: &Call, heap: Heap) -> Option<u64> {
        let iseq = Iseq::at(block.code, heap).filter(Iseq::has_parameters)?;
        heap.memory.word(iseq.locals(heap.memory.pointer(block.frame, frame::EP)?).1, 0)
    }

    /// The number that a C function gave to its block, which is the first of the block's locals.
    fn yielded(&self, call: &Call, block: &Call, heap: Heap) -> Option<i64> {
        let is_direct = block.frame + self.layout.frame_bytes == call.frame;
        fixnum(self.first_parameter(block, heap).filter(|_| is_direct)?)
    }
}

/// Deleted entries are counted too.
fn in_table(table: u64, saved: Saved) -> Option<Progress> {
    let heap = saved.heap;
    let [start, end, entries] =
        heap.memory.get::<[u64; 3]>(table, 32).filter(|&[start, end, _]| start <= end && end < 1 << 40)?;
    let key =
        |index: u64| (start..end).contains(&index).then(|| heap.memory.word(entries, 24 * index + 8))?;
    Some((saved.index(key)? - start as i64, Some((end - start) as i64)))
}
