//! Registers and calling convention on aarch64.

use std::io;
use std::time::Duration;

use loopmon_replica::Cpu;
use nix::errno::Errno;
use nix::unistd::Pid;

use crate::inspect::presence::Convention;

pub const CONVENTION: Convention = Convention::LinkRegister;

/// By the time that a tracer sees a thread, the kernel has forgotten which call it was in, and the result
/// has overwritten the first argument. So a call that a pause cut off cannot be restarted, and only a thread
/// that has gone this long without sleeping is paused.
pub const AWAKE_BEFORE_PAUSE: Duration = Duration::from_millis(10);

const GOROUTINE: usize = 28;
const SP: usize = 31;
const PC: usize = 32;

/// The kernel's `user_pt_regs`: x0 to x30, sp, pc and the flags.
#[derive(Clone, Copy)]
pub struct Registers([u64; 34]);

impl Registers {
    pub fn read(tracee: Pid) -> io::Result<Self> {
        let mut words = [0; 34];
        let mut buffer = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
        // SAFETY: the kernel writes at most `iov_len` bytes, and sets that to how many it wrote.
        Errno::result(unsafe {
            libc::ptrace(libc::PTRACE_GETREGSET, tracee.as_raw(), libc::NT_PRSTATUS as usize, &raw mut buffer)
        })?;
        if buffer.iov_len < size_of_val(&words) {
            return Err(io::Error::other("it is a 32-bit program, and loopmon can follow only 64-bit code"));
        }
        Ok(Self(words))
    }

    pub fn pc(&self) -> u64 {
        self.0[PC]
    }

    pub fn sp(&self) -> u64 {
        self.0[SP]
    }

    pub fn by_dwarf_number(&self) -> Vec<u64> {
        self.0[..PC].into()
    }

    /// Never known: see [`AWAKE_BEFORE_PAUSE`].
    pub fn finished_call(&self) -> Option<(i64, i64)> {
        None
    }

    /// Never known either.
    pub fn was_cut_off(&self) -> bool {
        false
    }

    /// Never known either.
    pub fn awaits_restart_syscall(&self) -> bool {
        false
    }

    /// Where Go keeps its `g`.
    pub fn goroutine(&self) -> u64 {
        self.0[GOROUTINE]
    }

    pub fn first_argument(&self) -> u64 {
        self.0[0]
    }

    pub fn to_continue(self, _: Pid) -> io::Result<Cpu> {
        Err(io::Error::other("a replica can continue only x86-64 code"))
    }

    /// loopmon writes nothing to a target here.
    pub fn restart_call(&mut self, _: Pid) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn to_continue_sleeper(_: crate::process::Thread) -> anyhow::Result<Cpu> {
        anyhow::bail!("loopmon can follow unmarked code on x86-64 only")
    }
}
