//! Reads an interpreter's structures, whose every pointer and length is hostile.

use crate::process::Memory;

/// Above any address that a program can have, and far enough from the top that adding offsets is safe.
const ADDRESS_LIMIT: u64 = 1 << 56;

/// A copy of the start of a structure. A field beyond it reads as zero.
pub(super) struct Record(Vec<u8>);

impl Record {
    pub fn read(memory: &Memory, address: u64, length: usize) -> Option<Self> {
        bytes(memory, address, length).map(Self)
    }

    /// For use during a pause. What is not resident reads as zero, which ends a chain.
    pub fn resident(memory: &Memory, address: u64, length: usize) -> Option<Self> {
        is_address(address).then(|| Self(memory.read_resident(address, length)))
    }

    pub fn word(&self, offset: usize) -> u64 {
        u64::from_ne_bytes(self.field(offset))
    }

    pub fn half(&self, offset: usize) -> u32 {
        u32::from_ne_bytes(self.field(offset))
    }

    pub fn byte(&self, offset: usize) -> u8 {
        u8::from_ne_bytes(self.field(offset))
    }

    fn field<const N: usize>(&self, offset: usize) -> [u8; N] {
        self.0.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }
}

/// All of them, or nothing. The caller bounds `length`.
pub(super) fn bytes(memory: &Memory, address: u64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    (is_address(address) && memory.read(address, &mut bytes).ok()? == length).then_some(bytes)
}

/// The word at `offset` in the structure at `address`.
pub(super) fn word(memory: &Memory, address: u64, offset: u64) -> Option<u64> {
    is_address(address).then(|| memory.word(address.checked_add(offset)?))?
}

fn is_address(address: u64) -> bool {
    (1..ADDRESS_LIMIT).contains(&address)
}
