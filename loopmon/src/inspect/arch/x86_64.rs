//! Registers and calling convention on x86-64.

use std::io;
use std::mem::offset_of;

use libc::user_regs_struct;
use nix::sys::ptrace;
use nix::unistd::Pid;

/// The bytes below the stack pointer that a leaf function may use.
pub const RED_ZONE: u64 = 128;
/// From a frame's return address up to its caller's stack pointer.
pub const RETURN_SLOT_BYTES: u64 = 8;

/// The kernel's code for "restart this call unless a signal handler runs first".
const ERESTARTNOHAND: i64 = 514;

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

    pub fn by_dwarf_number(&self) -> [u64; 16] {
        let r = &self.0;
        [
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
            r.r14, r.r15,
        ]
    }

    /// The system call that the thread is returning from, and its result.
    pub fn finished_call(&self) -> Option<(i64, i64)> {
        let number = self.0.orig_rax.cast_signed();
        (number >= 0).then_some((number, self.0.rax.cast_signed()))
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
