//! The calls that manage private, anonymous memory.

use libc::*;

use super::{Answer, Arguments, Kernel};
use crate::memory::{Memory, page_of};
use crate::{Backing, PAGE, Stop};

const USER_SPACE_END: u64 = 1 << 47;

impl Kernel {
    /// `None` for what cannot be served.
    #[expect(non_upper_case_globals, reason = "libc's names for the system calls")]
    pub(super) fn change_mappings(
        &mut self,
        call: i64,
        arguments: Arguments,
        memory: &mut Memory,
    ) -> Option<Answer> {
        let [address, length, third, fourth, ..] = arguments;
        if address >= USER_SPACE_END || call != SYS_brk && length >= USER_SPACE_END {
            return Some(Err(Stop::OutOfMemory));
        }
        let range = || page_of(address)..(address + length).next_multiple_of(PAGE);
        match call {
            SYS_brk => return Some(Ok(self.move_heap_end(address, memory) as i64)),
            SYS_mmap => {
                let is_plain = fourth as i32 & (MAP_ANONYMOUS | MAP_SHARED) == MAP_ANONYMOUS;
                let is_placed = fourth as i32 & MAP_FIXED != 0 || address != 0 && memory.is_free(&range());
                let length = length.next_multiple_of(PAGE);
                let start = if is_placed { page_of(address) } else { memory.find_room(length)? };
                is_plain.then(|| memory.map(start..start + length, third as i32, Backing::Anonymous))?;
                self.last_mapping = length;
                return Some(Ok(start as i64));
            }
            SYS_mremap => return self.resize(range(), third, fourth as i32, memory),
            SYS_munmap => memory.unmap(range()),
            SYS_mprotect => memory.protect(range(), third as i32),
            _ if third as i32 == MADV_DONTNEED => {
                let area = memory.area(address).filter(|area| area.end >= range().end)?;
                matches!(area.backing, Backing::Anonymous | Backing::Heap | Backing::Stack)
                    .then(|| memory.map(range(), area.protection, area.backing))?;
            }
            _ => {}
        }
        Some(Ok(0))
    }

    /// Stands in for a collector's allocator.
    pub fn allocate(&mut self, bytes: u64, memory: &mut Memory) -> Result<u64, Stop> {
        const ARENA_BYTES: u64 = 1 << 32;
        /// String functions test an address's low bits, which would give the loop a long period that is not its own.
        const ALIGNMENT: u64 = 256;
        // No proof can rest on a run that left code out.
        self.outside.asks = true;
        if self.arena.end == 0 {
            let start = memory.find_room(ARENA_BYTES).ok_or(Stop::OutOfMemory)?;
            self.arena = start..start + ARENA_BYTES;
            memory.map(self.arena.clone(), PROT_READ | PROT_WRITE, Backing::Anonymous);
        }
        let start = self.arena.start;
        self.arena.start += bytes.clamp(1, ARENA_BYTES).next_multiple_of(ALIGNMENT);
        // Brought in now, so that it counts as an address from the start.
        memory.bytes(start, 1)?;
        if self.arena.is_empty() { Err(Stop::OutOfMemory) } else { Ok(start) }
    }

    fn move_heap_end(&mut self, wanted: u64, memory: &mut Memory) -> u64 {
        let (old, new) = (self.heap_end.next_multiple_of(PAGE), wanted.next_multiple_of(PAGE));
        if wanted == 0 || old == 0 || new > old && !memory.is_free(&(old..new)) {
            return self.heap_end;
        }
        match new > old {
            true => memory.map(old..new, PROT_READ | PROT_WRITE, Backing::Heap),
            false => memory.unmap(new..old),
        }
        self.heap_end = wanted;
        wanted
    }

    fn resize(
        &mut self,
        old: std::ops::Range<u64>,
        length: u64,
        flags: i32,
        memory: &mut Memory,
    ) -> Option<Answer> {
        let area = memory.area(old.start).filter(|area| area.backing == Backing::Anonymous)?;
        let (old_length, length) = (old.end - old.start, length.checked_next_multiple_of(PAGE)?);
        self.remappings += 1;
        if length <= old_length {
            memory.unmap(old.start + length..old.end);
            return Some(Ok(old.start as i64));
        }
        let start = memory.find_room(length).filter(|_| flags == MREMAP_MAYMOVE)?;
        memory.map(start + old_length..start + length, area.protection, Backing::Anonymous);
        Some(memory.relocate(old, start).map(|()| start as i64))
    }
}
