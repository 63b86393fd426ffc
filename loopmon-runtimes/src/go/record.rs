//! The runtime's record of a goroutine, which it calls `g`.

use std::ops::Range;

use loopmon_process::Memory;

/// Enough to hold every field that is read, in any version.
pub const RECORD_BYTES: usize = 208;

/// Go's assembly and cgo rely on these offsets, and they have not moved since 1.17.
pub const STACK_LOW: u64 = 0;
pub const STACK_TOP: u64 = 8;
pub const STACK_GUARD: u64 = 16;
pub const MACHINE: u64 = 48;
pub const SAVED_SP: u64 = 56;
pub const SAVED_PC: u64 = 64;

/// The later fields move between versions, but keep their distance from `stktopsp`. That is known by its value,
/// which is the stack pointer with which every goroutine starts.
const FIRST_SP_OFFSETS: Range<u64> = 112..160;
const FIRST_SP_DEPTH: u64 = if cfg!(target_arch = "aarch64") { 48 } else { 32 };
const STATUS_AFTER: u64 = 16;
const ID_AFTER: u64 = 24;
const WAIT_REASON_AFTER: u64 = 48;

/// The collector adds it to the status while it scans the stack.
const BEING_SCANNED: u32 = 0x1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The runtime uses a record again for a later goroutine, but never an id.
    pub id: u64,
    pub status: Status,
    pub stack: Range<u64>,
    /// The `m` of the thread that runs it, or 0.
    pub machine: u64,
    /// Where it will go on, unless it is running.
    pub pc: u64,
    pub sp: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Runnable,
    Running,
    /// In a system call, or in C.
    InCall,
    /// With the runtime's number for the reason.
    Waiting(u8),
}

impl Record {
    /// `None` unless `g` is the record of a live goroutine.
    pub fn read(g: u64, memory: &Memory) -> Option<Self> {
        let mut bytes = [0; RECORD_BYTES];
        let length = memory.read(g, &mut bytes).ok()?;
        Self::parse(&bytes[..length])
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let word = |at: u64| Some(u64::from_ne_bytes(*bytes.get(at as usize..)?.first_chunk()?));
        let stack = word(STACK_LOW)?..word(STACK_TOP)?;
        let first_sp = stack.end.checked_sub(FIRST_SP_DEPTH).filter(|sp| stack.contains(sp))?;
        let anchor = FIRST_SP_OFFSETS.step_by(8).find(|&at| word(at) == Some(first_sp))?;
        let status = match word(anchor + STATUS_AFTER)? as u32 & !BEING_SCANNED {
            // The second has been stopped for the collector.
            1 | 9 => Status::Runnable,
            // The second is having its stack moved.
            2 | 8 => Status::Running,
            3 => Status::InCall,
            // The collector has found that the second will wait for good.
            4 | 10 => Status::Waiting(word(anchor + WAIT_REASON_AFTER)? as u8),
            _ => return None,
        };
        let (id, machine) = (word(anchor + ID_AFTER)?, word(MACHINE)?);
        Some(Self { id, status, stack, machine, pc: word(SAVED_PC)?, sp: word(SAVED_SP)? })
    }

    pub fn wants_cpu(&self) -> bool {
        matches!(self.status, Status::Runnable | Status::Running)
    }
}
