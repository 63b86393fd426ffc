//! Finds the index of a C function that is in a call of its block.
//!
//! It keeps what it goes through and its index in registers, which its callees save on the native stack, and it
//! passes the item by address. So the index is the one number near the subject whose item is there too.

use std::collections::BTreeSet;

use super::heap::Heap;

const MOST_PLACES: usize = 32;
const NEAR_WORDS: usize = 48;
/// Smaller numbers are all over a stack, so they count only if their items are addresses.
const TELLING: u64 = 256;

#[derive(Clone, Copy)]
pub struct Saved<'a> {
    pub subject: u64,
    /// The block's first, which is mostly the item.
    pub parameter: Option<u64>,
    pub heap: Heap<'a>,
}

impl Saved<'_> {
    /// The index may be one ahead of its item already.
    pub fn index(self, item: impl Fn(u64) -> Option<u64>) -> Option<i64> {
        self.find(|word| vec![word.wrapping_sub(1), word], item)
    }

    /// `times` counts in tagged numbers, and is one ahead.
    pub fn tagged_index(self, item: impl Fn(u64) -> Option<u64>) -> Option<i64> {
        self.find(|word| (word >> 1).checked_sub(1).filter(|_| word & 1 == 1).into_iter().collect(), item)
    }

    /// `meanings` gives the indices that a word could stand for.
    fn find(self, meanings: impl Fn(u64) -> Vec<u64>, item: impl Fn(u64) -> Option<u64>) -> Option<i64> {
        let stack = self.heap.memory.native_stack();
        let words: Vec<u64> = stack.chunks_exact(8).map(bytemuck::pod_read_unaligned).collect();
        let mut indices = BTreeSet::new();
        for at in (0..words.len()).filter(|&at| words[at] == self.subject).take(MOST_PLACES) {
            let near = &words[at.saturating_sub(NEAR_WORDS)..words.len().min(at + NEAR_WORDS)];
            let has_item = |&index: &u64| item(index).is_some_and(|item| near.contains(&item));
            indices.extend(near.iter().filter_map(|&word| meanings(word).into_iter().find(has_item)));
        }
        indices.retain(|&index| {
            index >= TELLING || item(index).is_some_and(|item| self.heap.header(item).is_some())
        });
        // Earlier work leaves its own numbers behind, and so may the pass before this one.
        if indices.iter().any(|&index| item(index) == self.parameter) {
            indices.retain(|&index| item(index) == self.parameter);
        }
        let (&first, &index) = (indices.first()?, indices.last()?);
        // In a run of equal items, any number would have passed.
        (index - first <= 1 && item(index) != item(index.wrapping_sub(1))).then_some(index as i64)
    }
}
