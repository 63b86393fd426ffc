//! What a uprobe is for, packed into its cookie so that a hit needs no lookup.

use crate::MAX_ARGUMENTS;

const ID_BITS: u32 = 24;
const KIND_BITS: u32 = 2;
const REGISTER_BITS: u32 = 5;
const IS_EXIT: u64 = 1 << 63;

/// How a probe finds the frame that pairs an entry with its exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    StackPointer = 0,
    Goroutine = 1,
    /// By the address in the site's guard register.
    Guard = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site(pub u64);

impl Site {
    /// In words.
    pub const DEEPEST_ENTRY: u8 = mask(REGISTER_BITS) as u8;

    /// `id` is a function's or a marker's. Registers go by their DWARF numbers.
    pub fn new(id: u32, pairing: Pairing, guard: u8, operands: impl IntoIterator<Item = u8>) -> Self {
        let registers = core::iter::once(guard).chain(operands).take(1 + MAX_ARGUMENTS);
        let mut bits = u64::from(id) & mask(ID_BITS) | (pairing as u64) << ID_BITS;
        for (index, register) in registers.enumerate() {
            bits |= (u64::from(register) & mask(REGISTER_BITS)) << register_shift(index);
        }
        Self(bits)
    }

    /// The site that closes the calls which this one opens.
    pub const fn exit(self) -> Self {
        Self(self.0 | IS_EXIT)
    }

    pub const fn is_exit(self) -> bool {
        self.0 & IS_EXIT != 0
    }

    pub const fn id(self) -> u32 {
        (self.0 & mask(ID_BITS)) as u32
    }

    pub const fn pairing(self) -> Pairing {
        match self.0 >> ID_BITS & mask(KIND_BITS) {
            0 => Pairing::StackPointer,
            1 => Pairing::Goroutine,
            _ => Pairing::Guard,
        }
    }

    pub const fn guard(self) -> usize {
        (self.0 >> register_shift(0) & mask(REGISTER_BITS)) as usize
    }

    /// A function has no guard, and those bits say how many bytes its stack has grown since it was called.
    pub const fn depth(self) -> u64 {
        8 * self.guard() as u64
    }

    pub const fn operand(self, index: usize) -> usize {
        (self.0 >> register_shift(1 + index) & mask(REGISTER_BITS)) as usize
    }
}

const fn mask(bits: u32) -> u64 {
    (1 << bits) - 1
}

const fn register_shift(index: usize) -> u32 {
    ID_BITS + KIND_BITS + REGISTER_BITS * index as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_widest_fields_do_not_overlap() {
        let site = Site::new(0xff_ffff, Pairing::Guard, 30, [31, 0, 31, 1, 16, 31]);
        assert!(!site.is_exit() && site.exit().is_exit());
        assert_eq!((site.id(), site.pairing(), site.guard()), (0xff_ffff, Pairing::Guard, 30));
        assert_eq!([0, 1, 2, 3, 4, 5].map(|index| site.operand(index)), [31, 0, 31, 1, 16, 31]);
    }
}
