//! A runtime's static data, in which what a stripped build does not export is recognised by its form.

use std::ops::Range;
use std::sync::Arc;

use loopmon_process::PAGE;
use loopmon_symbols::Module;

use crate::{Linker, Memory};

/// The kernel may merge a module's zeroed data with whatever is mapped after it.
const MOST_BYTES: u64 = 512 << 10;

/// The variables that start as zero, with the last page of those that do not.
pub fn zeroed(linker: &Linker, module: &Arc<Module>) -> Option<Range<u64>> {
    let end = linker.modules.data_of(module).last()?.end;
    let after = linker.modules.maps.at(end).filter(|mapping| mapping.inode == 0 && mapping.is_writable);
    Some(end - PAGE..after.map_or(end, |mapping| mapping.addresses.end))
}

/// A page that cannot be read gives zeros.
pub fn words(range: &Range<u64>, memory: &Memory) -> Vec<u64> {
    let pages = (range.start..range.end.min(range.start + MOST_BYTES)).step_by(PAGE as usize);
    pages.flat_map(|page| memory.get::<[u64; 512]>(page, 0).unwrap_or([0; 512])).collect()
}

/// The distinct words that could point to something that `malloc` gave out.
pub fn allocations(words: &[u64], linker: &Linker) -> Vec<u64> {
    let is_heap = |word| linker.modules.maps.at(word).is_some_and(|at| at.is_writable && at.inode == 0);
    let mut pointers: Vec<u64> =
        words.iter().copied().filter(|&word| word > PAGE && word % 16 == 0 && is_heap(word)).collect();
    pointers.sort_unstable();
    pointers.dedup();
    pointers
}
