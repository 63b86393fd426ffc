//! A reader's view of a target's memory: each page is read once, and only so much can be read at all.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use loopmon_process::PAGE;

/// Above any address that a program can have, and far enough from the top that adding offsets is safe.
const ADDRESS_LIMIT: u64 = 1 << 56;
/// The most that one call of [`Memory::bytes`] returns.
const LONGEST_READ: usize = 8 << 20;

/// While a thread is paused: about a millisecond.
const PAUSED: Budget = Budget { reads: 20_000, pages: 256 };
/// At any other time: 32 MB, and about a tenth of a second.
const AT_LEISURE: Budget = Budget { reads: 1_000_000, pages: 8192 };

pub type Page = Box<[u8; PAGE as usize]>;

/// Where pages come from.
pub trait Pages: Send + Sync {
    /// Unless `may_wait`, only a resident page is read.
    fn page(&self, address: u64, may_wait: bool) -> Option<Page>;
}

impl Pages for loopmon_process::Memory {
    fn page(&self, address: u64, may_wait: bool) -> Option<Page> {
        let mut page = Box::new([0; PAGE as usize]);
        let is_read = if may_wait {
            self.read(address, &mut page[..]).is_ok_and(|length| length == page.len())
        } else {
            self.is_resident(address) && self.read_pages(&[address], &mut page[..]) == 1
        };
        is_read.then_some(page)
    }
}

#[derive(Clone, Copy)]
struct Budget {
    reads: usize,
    pages: usize,
}

/// Once its budget is spent every read fails, so a walk round a ring ends by itself.
pub struct Memory {
    source: Arc<dyn Pages>,
    pages: RefCell<HashMap<u64, Option<Page>>>,
    /// A copy of a thread's stack, after its address.
    stack: (u64, Vec<u8>),
    left: Cell<Budget>,
    may_wait: bool,
}

impl Memory {
    pub fn new(source: Arc<dyn Pages>) -> Self {
        Self {
            source,
            pages: RefCell::default(),
            stack: (0, Vec::new()),
            left: AT_LEISURE.into(),
            may_wait: true,
        }
    }

    /// For use during a pause. It never waits for a disk.
    pub(crate) fn paused(source: Arc<dyn Pages>, sp: u64, stack: Vec<u8>) -> Self {
        Self { stack: (sp, stack), left: PAUSED.into(), may_wait: false, ..Self::new(source) }
    }

    /// What was read during the pause stays as it was then.
    pub(crate) fn resume(&mut self) {
        self.pages.get_mut().retain(|_, page| page.is_some());
        (self.left, self.may_wait) = (AT_LEISURE.into(), true);
    }

    /// The copy of the thread's native stack, from its stack pointer up.
    pub(crate) fn native_stack(&self) -> &[u8] {
        &self.stack.1
    }

    /// Fills all of `buffer`, or fails.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let mut left = self.left.get();
        left.reads = left.reads.checked_sub(1 + buffer.len() / 512)?;
        self.left.set(left);
        if !(1..ADDRESS_LIMIT).contains(&address) {
            return None;
        }
        let in_stack =
            || self.stack.1.get(address.checked_sub(self.stack.0)? as usize..)?.get(..buffer.len());
        if let Some(bytes) = in_stack() {
            buffer.copy_from_slice(bytes);
            return Some(());
        }
        let (mut pages, mut filled) = (self.pages.borrow_mut(), 0);
        while filled < buffer.len() {
            let at = address + filled as u64;
            let (start, within) = (at - at % PAGE, (at % PAGE) as usize);
            if !pages.contains_key(&start) {
                left.pages = left.pages.checked_sub(1)?;
                self.left.set(left);
            }
            let page =
                pages.entry(start).or_insert_with(|| self.source.page(start, self.may_wait)).as_ref()?;
            let length = (page.len() - within).min(buffer.len() - filled);
            buffer[filled..][..length].copy_from_slice(&page[within..][..length]);
            filled += length;
        }
        Some(())
    }

    /// The value at `offset` in the structure at `address`.
    pub fn get<T: bytemuck::Pod>(&self, address: u64, offset: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.read(
            (address != 0).then_some(address.wrapping_add(offset))?,
            bytemuck::bytes_of_mut(&mut value),
        )?;
        Some(value)
    }

    pub fn word(&self, address: u64, offset: u64) -> Option<u64> {
        self.get(address, offset)
    }

    /// As [`Self::word`], but a null pointer is `None` too.
    pub fn pointer(&self, address: u64, offset: u64) -> Option<u64> {
        self.word(address, offset).filter(|&pointer| pointer != 0)
    }

    pub fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes =
            (length <= LONGEST_READ && length / 512 < self.left.get().reads).then(|| vec![0; length])?;
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// Up to `most` words, as far as they can be read.
    pub fn words_from(&self, address: u64, most: u64) -> Vec<u64> {
        (0..most).map_while(|index| self.word(address, 8 * index)).collect()
    }

    pub fn record(&self, address: u64, length: usize) -> Option<Record> {
        self.bytes(address, length).map(Record)
    }

    /// The text up to a NUL, cut off after `longest` bytes.
    pub fn c_string(&self, address: u64, longest: usize) -> Option<String> {
        let mut text = Vec::new();
        while text.len() < longest {
            let at = address.checked_add(text.len() as u64)?;
            let piece = self.bytes(at, ((64 - at % 64) as usize).min(longest - text.len()))?;
            text.extend(piece.iter().take_while(|&&byte| byte != 0));
            if piece.contains(&0) {
                break;
            }
        }
        Some(String::from_utf8_lossy(&text).into_owned())
    }
}

/// A copy of the start of a structure. A field beyond it reads as zero.
pub struct Record(Vec<u8>);

impl Record {
    pub fn get<T: bytemuck::Pod>(&self, offset: usize) -> T {
        let bytes = self.0.get(offset..).and_then(|rest| rest.get(..size_of::<T>()));
        bytes.map_or_else(T::zeroed, bytemuck::pod_read_unaligned)
    }

    pub fn word(&self, offset: usize) -> u64 {
        self.get(offset)
    }

    pub fn half(&self, offset: usize) -> u32 {
        self.get(offset)
    }

    pub fn byte(&self, offset: usize) -> u8 {
        self.get(offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word holds its own address.
    struct Mirror;

    impl Pages for Mirror {
        fn page(&self, address: u64, _: bool) -> Option<Page> {
            let words: [u64; 512] = std::array::from_fn(|index| address + 8 * index as u64);
            Some(Box::new(bytemuck::cast(words)))
        }
    }

    #[test]
    fn a_walk_round_a_ring_or_over_everything_ends() {
        for (step, most) in [(0, AT_LEISURE.reads), (PAGE, AT_LEISURE.pages)] {
            let memory = Memory::new(Arc::new(Mirror));
            assert_eq!(std::iter::successors(Some(PAGE), |&at| memory.word(at, step)).count(), most + 1);
        }
    }

    #[test]
    fn a_read_spans_pages_and_prefers_the_copy_of_the_stack() {
        let memory = Memory::paused(Arc::new(Mirror), 3 * PAGE, vec![0xff; 8]);
        assert_eq!(memory.get(2 * PAGE - 8, 0), Some([2 * PAGE - 8, 2 * PAGE]));
        assert_eq!([0, 8].map(|at| memory.word(3 * PAGE, at)), [Some(u64::MAX), Some(3 * PAGE + 8)]);
        assert_eq!([0, u64::MAX].map(|at| memory.word(at, 0)), [None; 2]);
    }
}
