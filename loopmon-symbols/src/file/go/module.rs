//! The record that Go's linker leaves for the runtime, `moduledata`. It says where the code starts, and where
//! the functions' further data lies.

use std::collections::HashMap;

use object::Object;

use crate::file::Elf;

/// The indexes of its words. It starts with the addresses of the table's header and of the names.
const NAMES: usize = 1;
const TEXT: usize = 22;
pub(super) const FUNCTION_DATA_1_18: usize = 38;
pub(super) const FUNCTION_DATA_1_20: usize = 40;
const WORDS: usize = FUNCTION_DATA_1_20 + 1;

pub(super) struct ModuleData(pub [u64; WORDS]);

impl ModuleData {
    /// No symbol of a stripped program names it, so it is known by the addresses that it starts with.
    pub fn find(elf: &Elf, header: u64, names: u64) -> Option<Self> {
        [".go.module", ".noptrdata"].into_iter().find_map(|section| {
            let (start, bytes) = elf.section(section)?;
            // A position-independent program may leave its pointers to the loader.
            let relocated: HashMap<u64, u64> = (elf.object.dynamic_relocations().into_iter().flatten())
                .filter(|(at, _)| at.wrapping_sub(start) < bytes.len() as u64)
                .map(|(at, relocation)| (at - start, relocation.addend() as u64))
                .collect();
            let words = bytes.as_chunks().0;
            let word = |index: usize| match words.get(index).copied().map_or(0, u64::from_le_bytes) {
                0 if !relocated.is_empty() => relocated.get(&(8 * index as u64)).copied().unwrap_or(0),
                word => word,
            };
            let first =
                (0..words.len()).find(|&index| word(index) == header && word(index + NAMES) == names)?;
            Some(Self(std::array::from_fn(|index| word(first + index))))
        })
    }

    pub fn text_start(&self) -> u64 {
        self.0[TEXT]
    }
}
