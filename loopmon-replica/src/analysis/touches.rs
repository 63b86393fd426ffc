//! What has been done to each word of memory.

use rustc_hash::FxHashMap;

use crate::PAGE;
use crate::memory::page_of;

pub const WORD: u64 = 8;
const WORDS_A_PAGE: usize = (PAGE / WORD) as usize;
const CACHED_PAGES: usize = 256;
/// More than this in one instruction is not worth marking.
const LONGEST_TOUCH: u64 = 16 << 20;

/// By the program or its runtime.
pub const READ: u8 = 1;
pub const WRITTEN: u8 = 2;
/// By the program itself: at all, as two halves, and from a vector register.
pub const ASSIGNED: u8 = 4;
pub const NARROW: u8 = 8;
pub const VECTOR: u8 = 16;

pub struct Touches {
    pages: Vec<(u64, [u8; WORDS_A_PAGE])>,
    indices: FxHashMap<u64, usize>,
    cache: [(u64, usize); CACHED_PAGES],
}

impl Default for Touches {
    fn default() -> Self {
        Self { pages: Vec::new(), indices: FxHashMap::default(), cache: [(u64::MAX, 0); CACHED_PAGES] }
    }
}

impl Touches {
    /// Returns whether the first word had never been touched.
    #[inline]
    pub fn mark(&mut self, address: u64, bytes: u64, how: u8) -> bool {
        let first = self.word(address);
        let is_new = *first == 0;
        *first |= how;
        let end = address.saturating_add(bytes.min(LONGEST_TOUCH));
        for word in ((address | (WORD - 1)).saturating_add(1)..end).step_by(WORD as usize) {
            *self.word(word) |= how;
        }
        is_new
    }

    #[inline]
    fn word(&mut self, address: u64) -> &mut u8 {
        let page = page_of(address);
        let cached = &mut self.cache[(page / PAGE) as usize % CACHED_PAGES];
        if cached.0 != page {
            let index = *self.indices.entry(page).or_insert_with(|| {
                self.pages.push((page, [0; WORDS_A_PAGE]));
                self.pages.len() - 1
            });
            *cached = (page, index);
        }
        &mut self.pages[cached.1].1[(address % PAGE / WORD) as usize]
    }

    pub fn at(&self, address: u64) -> u8 {
        self.indices
            .get(&page_of(address))
            .map_or(0, |&index| self.pages[index].1[(address % PAGE / WORD) as usize])
    }

    pub fn words(&self) -> impl Iterator<Item = (u64, u8)> {
        let words = self
            .pages
            .iter()
            .flat_map(|(page, words)| (*page..).step_by(WORD as usize).zip(words.iter().copied()));
        words.filter(|&(_, how)| how != 0)
    }
}
