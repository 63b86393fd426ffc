//! Answers the target's system calls without making them.
//!
//! A call is served only if it has no effect outside the process and its result is known. Any other
//! stops the replica, and counts as the thread getting something done.

mod clock;
mod files;
mod mapping;
mod readiness;
mod subjects;

use std::collections::BTreeMap;

pub use clock::vdso_functions;
use libc::*;

use self::clock::Clock;
use self::files::Files;
use crate::link::Link;
use crate::memory::Memory;
use crate::{Backing, CallResult, Outside, ReadyEvent, Request, ServedCall, Start, Stop};

const MOST_NOTED_CALLS: usize = 8;
/// A thread that tries more paths than this is searching, and not waiting.
const MOST_SOUGHT_PATHS: usize = 32;

pub type Arguments = [u64; 6];
/// What the kernel would put in rax.
pub type Answer = Result<i64, Stop>;

pub struct Kernel {
    pub outside: Outside,
    pub clock: Clock,
    pub files: Files,
    /// Where the heap ends. 0 until that is known.
    heap_end: u64,
    /// What [`Self::allocate`] has left.
    arena: std::ops::Range<u64>,
    /// The size of the last mapping that was made.
    pub last_mapping: u64,
    /// How many mappings have been resized.
    pub remappings: u64,
    link: &'static Link,
    ids: (i32, i32),
    signal_mask: u64,
    usual_errors: BTreeMap<i64, Option<i32>>,
    is_missing: BTreeMap<String, bool>,
    ready_events: BTreeMap<i32, Option<Vec<ReadyEvent>>>,
    /// The system call that each function of the target's vDSO stands for.
    vdso: BTreeMap<u64, i64>,
}

/// What, besides its memory, must be the same for the target's state to have recurred.
#[derive(PartialEq, Eq)]
pub struct KernelState {
    positions: Vec<(i32, u64)>,
    heap_end: u64,
    signal_mask: u64,
    clock_reads: u64,
}

impl Kernel {
    /// `vdso` holds offsets in the replica's own vDSO, which is the same image as the target's.
    pub fn new(link: &'static Link, start: &Start, vdso: &[(u64, i64)]) -> Self {
        let region = |backing| start.regions.iter().rfind(|region| region.backing == backing);
        let vdso_start = region(Backing::Vdso).map(|region| region.addresses.start);
        Self {
            outside: Outside::default(),
            clock: Clock::new(start.uptime),
            files: Files::default(),
            heap_end: region(Backing::Heap).map_or(0, |region| region.addresses.end),
            arena: 0..0,
            last_mapping: 0,
            remappings: 0,
            link,
            ids: (start.pid, start.tid),
            signal_mask: 0,
            usual_errors: BTreeMap::new(),
            is_missing: BTreeMap::new(),
            ready_events: BTreeMap::new(),
            vdso: vdso.iter().filter_map(|&(offset, call)| Some((vdso_start? + offset, call))).collect(),
        }
    }

    pub fn vdso_entries(&self) -> impl Iterator<Item = u64> {
        self.vdso.keys().copied()
    }

    pub fn state(&self) -> KernelState {
        let Self { heap_end, signal_mask, .. } = *self;
        KernelState {
            positions: self.files.positions(),
            heap_end,
            signal_mask,
            clock_reads: self.clock.reads,
        }
    }

    pub fn call_vdso(&mut self, function: u64, arguments: Arguments, memory: &mut Memory) -> Answer {
        self.call(self.vdso[&function], arguments, memory)
    }

    #[expect(non_upper_case_globals, reason = "libc's names for the system calls")]
    pub fn call(&mut self, call: i64, arguments: Arguments, memory: &mut Memory) -> Answer {
        self.outside.asks = true;
        let answer = match call {
            SYS_brk | SYS_mmap | SYS_munmap | SYS_mremap | SYS_mprotect | SYS_madvise => {
                self.change_mappings(call, arguments, memory)
            }
            SYS_clock_gettime | SYS_gettimeofday | SYS_time | SYS_times | SYS_getrusage => {
                Some(self.read_clock(call, arguments, memory))
            }
            SYS_nanosleep | SYS_clock_nanosleep | SYS_sched_yield => {
                self.outside.naps = true;
                Some(Ok(0))
            }
            SYS_read | SYS_pread64 | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_lseek | SYS_socket
            | SYS_close | SYS_fcntl | SYS_ioctl | SYS_setsockopt | SYS_getsockname => {
                self.use_file(call, arguments, memory)
            }
            SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_epoll_wait | SYS_epoll_pwait => {
                self.await_readiness(call, arguments, memory).transpose()
            }
            SYS_futex => Some(futex(arguments, memory)),
            SYS_rt_sigprocmask => Some(self.mask_signals(arguments, memory)),
            SYS_getpid => Some(Ok(self.ids.0.into())),
            SYS_gettid => Some(Ok(self.ids.1.into())),
            SYS_exit | SYS_exit_group => Some(Err(Stop::Exits)),
            _ => None,
        };
        answer.unwrap_or_else(|| self.fail_as_usual(call, arguments, memory))
    }

    fn fail_as_usual(&mut self, call: i64, arguments: Arguments, memory: &mut Memory) -> Answer {
        let (descriptor, stop) = (files::descriptor_of(call, arguments), Stop::Calls(call as u32));
        let path = subjects::sought_path(call, arguments, memory);
        let is_missing = path.clone().is_some_and(|path| {
            let ask = |path: &String| self.link.ask(&Request::IsMissing(path.clone()));
            *self.is_missing.entry(path).or_insert_with_key(ask)
        });
        if self.is_missing.len() > MOST_SOUGHT_PATHS {
            return Err(stop);
        }
        let ask = || self.link.ask(&Request::UsualError { call: call as u32, descriptor });
        let error = if is_missing {
            ENOENT
        } else {
            self.usual_errors.entry(call).or_insert_with(ask).ok_or(stop)?
        };
        let subject = path.or_else(|| subjects::peer(call, arguments, memory));
        self.keep(ServedCall { call: call as u32, descriptor, subject, result: CallResult::Error(error) });
        Ok(-i64::from(error))
    }

    /// Records a result for the report, and returns it as the kernel would.
    fn note(&mut self, call: i64, descriptor: Option<i32>, result: CallResult, value: i64) -> i64 {
        self.keep(ServedCall { call: call as u32, descriptor, subject: None, result });
        if let CallResult::Error(error) = result { -i64::from(error) } else { value }
    }

    fn keep(&mut self, served: ServedCall) {
        if self.outside.calls.len() < MOST_NOTED_CALLS && !self.outside.calls.contains(&served) {
            self.outside.calls.push(served);
        }
    }

    /// No signal ever reaches the replica, so the mask only has to be remembered.
    fn mask_signals(&mut self, [how, new, old, ..]: Arguments, memory: &mut Memory) -> Answer {
        let before = self.signal_mask;
        if new != 0 {
            let given: u64 = memory.read(new)?;
            self.signal_mask = match how as i32 {
                SIG_BLOCK => before | given,
                SIG_UNBLOCK => before & !given,
                _ => given,
            };
        }
        if old != 0 {
            memory.write(old, &before.to_ne_bytes())?;
        }
        Ok(0)
    }
}

/// A wake finds nobody to wake. A wait would need a thread that is not there.
fn futex([address, operation, expected, ..]: Arguments, memory: &mut Memory) -> Answer {
    match operation as i32 & FUTEX_CMD_MASK {
        FUTEX_WAKE | FUTEX_WAKE_BITSET => Ok(0),
        FUTEX_WAIT | FUTEX_WAIT_BITSET if memory.read::<u32>(address)? != expected as u32 => {
            Ok(-i64::from(EAGAIN))
        }
        _ => Err(Stop::Waits(SYS_futex as u32)),
    }
}
