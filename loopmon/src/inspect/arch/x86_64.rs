//! Registers and calling convention on x86-64.

use std::io;
use std::mem::offset_of;
use std::time::Duration;

use libc::user_regs_struct;
use loopmon_replica::Cpu;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use crate::inspect::presence::Convention;
use crate::process::Thread;

pub const CONVENTION: Convention = Convention::Pushed;

/// None, because a call that a pause cuts off is restarted.
pub const AWAKE_BEFORE_PAUSE: Duration = Duration::ZERO;

/// The kernel's code for "restart this call unless a signal handler runs first".
const ERESTARTNOHAND: i64 = 514;
/// The kernel's code for "go on through `restart_syscall`", which keeps the rest of a timeout.
const ERESTART_RESTARTBLOCK: i64 = 516;

const CODE_SEGMENT_64: u64 = 0x33;
const NT_X86_XSTATE: usize = 0x202;
/// Up to the end of AVX-512's.
const EXTENDED_STATE_BYTES: usize = 2688;

#[derive(Clone, Copy)]
pub struct Registers(pub user_regs_struct);

impl Registers {
    pub fn read(tracee: Pid) -> io::Result<Self> {
        Ok(Self(ptrace::getregs(tracee)?))
    }

    pub fn pc(&self) -> u64 {
        self.0.rip
    }

    pub fn sp(&self) -> u64 {
        self.0.rsp
    }

    pub fn by_dwarf_number(&self) -> Vec<u64> {
        let r = &self.0;
        vec![
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
            r.r14, r.r15,
        ]
    }

    /// The system call that the thread is returning from, and its result.
    pub fn finished_call(&self) -> Option<(i64, i64)> {
        let number = self.0.orig_rax.cast_signed();
        (number >= 0).then_some((number, self.0.rax.cast_signed()))
    }

    /// The thread can go to sleep between the last check and the interrupt. Most calls then restart by
    /// themselves, but `epoll_wait` and a few others fail. `close` has done its work even so.
    pub fn was_cut_off(&self) -> bool {
        const CLOSE_32: i64 = 6;
        let close = if self.0.cs == CODE_SEGMENT_64 { libc::SYS_close } else { CLOSE_32 };
        self.finished_call().is_some_and(|(call, result)| result == -i64::from(libc::EINTR) && call != close)
    }

    pub fn awaits_restart_syscall(&self) -> bool {
        self.finished_call().is_some_and(|(_, result)| result == -ERESTART_RESTARTBLOCK)
    }

    /// Where Go keeps its `g`.
    pub fn goroutine(&self) -> u64 {
        self.0.r14
    }

    pub fn first_argument(&self) -> u64 {
        self.0.rdi
    }

    /// The whole state, as the thread would go on from it.
    pub fn to_continue(self, tracee: Pid) -> io::Result<Cpu> {
        let r = &self.0;
        if r.cs != CODE_SEGMENT_64 {
            return Err(io::Error::other("it is a 32-bit program, and loopmon can follow only 64-bit code"));
        }
        // The kernel would back up over an interrupted call's instruction, and make the call again.
        let is_restarting = self.finished_call().is_some_and(|(_, result)| (-516..=-512).contains(&result));
        let (rax, pc) = if is_restarting { (r.orig_rax, r.rip - 2) } else { (r.rax, r.rip) };
        let mut extended = vec![0_u8; EXTENDED_STATE_BYTES];
        let mut buffer = libc::iovec { iov_base: extended.as_mut_ptr().cast(), iov_len: extended.len() };
        // SAFETY: the kernel writes at most `iov_len` bytes, and sets that to how many it wrote.
        Errno::result(unsafe {
            libc::ptrace(libc::PTRACE_GETREGSET, tracee.as_raw(), NT_X86_XSTATE, &raw mut buffer)
        })?;
        extended.truncate(buffer.iov_len);
        Ok(self.with(rax, pc, extended))
    }

    /// The state of a thread that sleeps in a system call, as if that had just returned 0. The kernel does not
    /// show its vector registers, which a function that it has called is free to change anyway.
    pub fn to_continue_sleeper(thread: Thread) -> anyhow::Result<Cpu> {
        const DEFAULT_MXCSR: (usize, u32) = (24, 0x1f80);
        let registers = Self(crate::probe::saved_registers(thread)?);
        anyhow::ensure!(registers.0.cs == CODE_SEGMENT_64, "it is a 32-bit program");
        let mut extended = vec![0; DEFAULT_MXCSR.0];
        extended.extend(DEFAULT_MXCSR.1.to_ne_bytes());
        Ok(registers.with(0, registers.pc(), extended))
    }

    fn with(&self, rax: u64, pc: u64, extended: Vec<u8>) -> Cpu {
        let r = &self.0;
        let registers = [
            rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
            r.r14, r.r15,
        ];
        Cpu { registers, pc, flags: r.eflags, thread_pointer: r.fs_base, extended }
    }

    /// The only write that loopmon ever makes to a target.
    pub fn restart_call(&mut self, tracee: Pid) -> io::Result<()> {
        self.0.rax = (-ERESTARTNOHAND).cast_unsigned();
        Ok(ptrace::write_user(
            tracee,
            offset_of!(user_regs_struct, rax) as ptrace::AddressType,
            -ERESTARTNOHAND,
        )?)
    }
}
