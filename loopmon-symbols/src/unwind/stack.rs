//! The copy of a stack.

use crate::StackSample;

pub(super) struct Stack<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl<'a> Stack<'a> {
    pub fn new(sample: &'a StackSample) -> Self {
        Self { start: sample.sp, bytes: &sample.stack }
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let rest = self.bytes.get(address.checked_sub(self.start)? as usize..)?;
        rest.first_chunk().copied().map(u64::from_le_bytes)
    }
}
