//! What following control flow has in common on every processor.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::Register;

/// Each tail callee adds probes that fire for its other callers too, so a long chain is cut short.
pub(crate) const MAX_TAIL_CALLEES: usize = 16;

/// The stack pointer is the same at `entry` and at each of `exits`.
#[derive(Debug)]
pub(crate) struct Probes {
    pub entry: u64,
    /// In words.
    pub entry_depth: u8,
    pub exits: BTreeSet<u64>,
    pub code: Vec<Range<u64>>,
    /// The registers that the instructions before `entry` change.
    pub overwritten: Vec<Register>,
}

/// The addresses that `edges` lead to from `begin`, up to any of `ends`.
pub(crate) fn reached(edges: &BTreeSet<(u64, u64)>, begin: u64, ends: &[u64]) -> BTreeSet<u64> {
    let mut seen = BTreeSet::from([begin]);
    let mut pending = vec![begin];
    while let Some(address) = pending.pop() {
        if !ends.contains(&address) {
            let successors = edges.range((address, 0)..=(address, u64::MAX)).map(|&(_, next)| next);
            pending.extend(successors.filter(|&next| seen.insert(next)));
        }
    }
    seen
}
