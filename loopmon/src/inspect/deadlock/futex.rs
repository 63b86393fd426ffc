//! What a wait on a futex is for, by the layouts of the C library's locks.

use std::collections::HashMap;

use crate::model::{Frame, Link, Tid, WaitKind};
use crate::process::{Memory, SystemCall};

/// What a mutex holds while another thread waits for it, in glibc and in Rust.
pub const CONTENDED: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub struct Futex {
    pub address: u64,
    pub expected: u32,
    pub has_timeout: bool,
    /// No other process can wake it, wherever it lies.
    pub is_private: bool,
    operation: i32,
}

impl Futex {
    /// `None` unless the call waits on one.
    pub fn of(call: SystemCall) -> Option<Self> {
        const LOCK_PI2: i32 = 13;
        let [address, flags, expected, timeout, ..] = call.arguments;
        let operation = match flags as i32 & libc::FUTEX_CMD_MASK {
            LOCK_PI2 => libc::FUTEX_LOCK_PI,
            operation => operation,
        };
        let waits = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET, libc::FUTEX_LOCK_PI].contains(&operation);
        (call.number == libc::SYS_futex && waits).then_some(Self {
            address,
            expected: expected as u32,
            has_timeout: timeout != 0,
            is_private: flags as i32 & libc::FUTEX_PRIVATE_FLAG != 0,
            operation,
        })
    }

    /// What it is, and its owner, where the C library records one. `tids` has the process's threads by their ids in
    /// its own pid namespace, and the futex must lie in memory that no other process has.
    pub fn owned(self, memory: &Memory, tids: &HashMap<i32, Tid>) -> Option<(WaitKind, String, Tid)> {
        let words =
            |address: u64| -> [u32; 8] { bytemuck::pod_read_unaligned(&memory.read_resident(address, 32)) };
        let (kind, object, owner) = self.owner_in(words)?;
        Some((kind, object, *tids.get(&owner.cast_signed())?))
    }

    fn owner_in(self, words: impl Fn(u64) -> [u32; 8]) -> Option<(WaitKind, String, u32)> {
        const TID: u32 = libc::FUTEX_TID_MASK;
        /// The type, the protocol and the flags of a `pthread_mutex_t`.
        const MUTEX_KINDS: u32 = 0x3f3;
        /// A `pthread_rwlock_t` is in its write phase and locked, or its futex is set and in use.
        const WRITE_LOCKED: u32 = 3;
        let mutex = |owner| (WaitKind::Lock, format!("the mutex at {:#x}", self.address), owner);
        let [word, _, owner, users, kind, ..] = words(self.address);
        match self.operation {
            libc::FUTEX_LOCK_PI => Some(mutex(word & TID)),
            _ if word != self.expected => None,
            libc::FUTEX_WAIT if users > 0 && kind & !MUTEX_KINDS == 0 && word == CONTENDED => {
                Some(mutex(owner))
            }
            // A robust mutex holds its owner's id.
            libc::FUTEX_WAIT if word & libc::FUTEX_WAITERS != 0 && word & TID == owner => Some(mutex(owner)),
            // The kernel clears a thread's id at its exit, and that wake-up is not private.
            _ if !self.is_private => Some((WaitKind::Completion, Link::THREAD_END.into(), word)),
            libc::FUTEX_WAIT_BITSET if word == WRITE_LOCKED => {
                // Readers wait on its third word, and writers on its fourth.
                let start = (self.address & !7).checked_sub(8)?;
                let [state, _, _, _, 0, 0, writer, _] = words(start) else { return None };
                (state & WRITE_LOCKED == WRITE_LOCKED)
                    .then(|| (WaitKind::Lock, format!("the read-write lock at {start:#x}"), writer))
            }
            _ => None,
        }
    }

    /// glibc's own locks, such as those of `malloc` and of streams, wait in this way, and its conditions never do.
    pub fn is_plain_lock(self) -> bool {
        self.operation == libc::FUTEX_WAIT && self.expected == CONTENDED
    }
}

/// What the innermost native frames say of a wait that has no owner.
pub fn kind_by_name(stack: &[Frame], is_main: bool) -> Option<(WaitKind, &'static str)> {
    let innermost =
        stack.iter().take_while(|frame| crate::model::own_frame(std::slice::from_ref(frame)).is_none());
    let names: Vec<&str> = innermost.filter_map(|frame| frame.function.as_deref()).collect();
    let has = |marks: &[&str]| names.iter().any(|name| marks.iter().any(|mark| name.contains(mark)));
    Some(match () {
        () if has(&["Condvar", "pthread_cond_"]) => (WaitKind::Condition, "the condition"),
        () if has(&["lock_contended"]) => (WaitKind::Lock, "the mutex"),
        () if has(&["read_contended", "write_contended", "pthread_rwlock_"]) => {
            (WaitKind::Lock, "the read-write lock")
        }
        () if has(&["::once::", "pthread_once", "__cxa_guard_acquire"]) => {
            (WaitKind::Lock, "the one-time initialisation")
        }
        () if has(&["::mpmc::", "::mpsc::"]) => (WaitKind::Condition, "the channel"),
        () if has(&["thread::scope"]) => (WaitKind::Completion, "the end of its scope's threads"),
        () if has(&["::park"]) && is_main => (WaitKind::Signal, ""),
        () => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT: u64 = 0x1008;

    fn owner(flags: i32, memory: &[u32]) -> Option<(WaitKind, u32)> {
        let memory = [memory, &[0; 16]].concat();
        let arguments = [AT, flags as u64, memory[2].into(), 0, 0, 0];
        let futex = Futex::of(SystemCall { number: libc::SYS_futex, arguments, sp: 0, pc: 0 })?;
        let words = |address: u64| *memory[(address - 0x1000) as usize / 4..].first_chunk().unwrap();
        futex.owner_in(words).map(|(kind, _, owner)| (kind, owner))
    }

    #[test]
    fn only_the_c_librarys_locks_have_owners() {
        let (wait, bitset) = (libc::FUTEX_WAIT | 128, libc::FUTEX_WAIT_BITSET | 128);
        for (flags, memory, expected, story) in [
            (wait, &[0, 0, 2, 0, 77, 1, 0][..], Some((WaitKind::Lock, 77)), "a mutex"),
            (wait, &[0, 0, 2, 1, 77, 0, 0], None, "a stream's lock"),
            (bitset, &[0, 0, 2, 0, 77, 1, 0], None, "Rust's Mutex around a number"),
            (bitset, &[11, 0, 3, 1, 0, 0, 77], Some((WaitKind::Lock, 77)), "a read-write lock"),
            (bitset, &[0, 0, 3, 1, 0, 0, 77], None, "a condition's third signal"),
            (libc::FUTEX_WAIT_BITSET, &[0, 0, 77], Some((WaitKind::Completion, 77)), "a join"),
            (libc::FUTEX_LOCK_PI, &[0, 0, 1 << 31 | 77], Some((WaitKind::Lock, 77)), "priority inheritance"),
            (libc::FUTEX_WAKE, &[0, 0, 2, 0, 77, 1, 0], None, "no wait"),
        ] {
            assert_eq!(owner(flags, memory), expected, "{story}");
        }
    }
}
