//! What each register and each byte of memory was computed from.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::touches::WORD;
use crate::machine::flow::REGISTERS;

/// How a value changes from one period of the loop to the next, the most foreseeable first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    #[default]
    None,
    Counts,
    Erratic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label {
    pub change: Change,
    pub is_timed: bool,
    /// One of the places that it comes from and that the loop never writes.
    pub input: Option<Origin>,
}

/// Ordered so that the one which another thread is likelier to write is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    pub is_off_stack: bool,
    pub address: u64,
}

impl Label {
    pub fn join(self, other: Self) -> Self {
        Self {
            change: self.change.max(other.change),
            is_timed: self.is_timed || other.is_timed,
            input: self.input.max(other.input),
        }
    }
}

/// A flag can share its word with a counter, so the bytes are told apart, by a bit for each.
#[derive(Default)]
struct Word {
    stored: u8,
    labelled: u8,
    label: Label,
}

pub struct Shadow {
    pub registers: [Label; REGISTERS],
    words: FxHashMap<u64, Word>,
}

impl Default for Shadow {
    fn default() -> Self {
        Self { registers: [Label::default(); REGISTERS], words: FxHashMap::default() }
    }
}

impl Shadow {
    pub fn of_registers(&self, set: u64) -> Label {
        members(set).map(|index| self.registers[index]).fold(Label::default(), Label::join)
    }

    pub fn set_registers(&mut self, set: u64, label: Label) {
        members(set).for_each(|index| self.registers[index] = label);
    }

    /// Also returns the first of the bytes that nothing has stored to.
    pub fn load(&self, bytes: Range<u64>) -> (Label, Option<u64>) {
        let (mut label, mut unwritten) = (Label::default(), None);
        for (address, mask) in words(bytes) {
            let word = self.words.get(&address);
            if let Some(word) = word.filter(|word| word.labelled & mask != 0) {
                label = label.join(word.label);
            }
            let left = mask & !word.map_or(0, |word| word.stored);
            unwritten = unwritten.or((left != 0).then(|| address + u64::from(left.trailing_zeros())));
        }
        (label, unwritten)
    }

    pub fn store(&mut self, bytes: Range<u64>, label: Label) {
        for (address, mask) in words(bytes) {
            let word = self.words.entry(address).or_default();
            word.stored |= mask;
            word.labelled &= !mask;
            if label != Label::default() {
                word.label = if word.labelled == 0 { label } else { word.label.join(label) };
                word.labelled |= mask;
            }
        }
    }
}

fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        index
    })
}

/// Each word that the range touches, and which of its bytes.
fn words(bytes: Range<u64>) -> impl Iterator<Item = (u64, u8)> {
    (bytes.start & !(WORD - 1)..bytes.end).step_by(WORD as usize).map(move |word| {
        let (first, end) = (bytes.start.saturating_sub(word), (bytes.end - word).min(WORD));
        (word, ((1_u16 << end) - (1 << first)) as u8)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ERRATIC: Label = Label { change: Change::Erratic, is_timed: false, input: None };

    #[test]
    fn a_flag_is_told_from_the_counter_that_shares_its_word() {
        let mut shadow = Shadow::default();
        shadow.store(0x1000..0x1004, ERRATIC);
        assert_eq!(shadow.load(0x1000..0x1004), (ERRATIC, None));
        assert_eq!(shadow.load(0x1004..0x1005), (Label::default(), Some(0x1004)));
        assert_eq!(shadow.load(0x1002..0x100a), (ERRATIC, Some(0x1004)));
    }

    #[test]
    fn a_store_replaces_the_label_of_its_own_bytes() {
        let mut shadow = Shadow::default();
        shadow.store(0x1000..0x1010, ERRATIC);
        shadow.store(0x1004..0x100c, Label::default());
        assert_eq!(shadow.load(0x1004..0x100c), (Label::default(), None));
        assert_eq!(shadow.load(0x100c..0x100d), (ERRATIC, None));
    }
}
