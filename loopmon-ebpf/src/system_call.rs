//! The system call that the current task is in, if it is one that moves bytes.

use aya_ebpf::helpers::{bpf_get_current_task_btf, bpf_task_pt_regs};

use crate::ids::field;

pub const PEEK: u64 = 2;

/// In this order: read, readv, recvfrom, recvmsg, write, writev, sendto, sendmsg and sendfile.
const NUMBERS: [u32; 9] = match cfg!(feature = "aarch64") {
    true => [63, 65, 207, 212, 64, 66, 206, 211, 71],
    false => [0, 19, 45, 47, 1, 20, 44, 46, 40],
};

#[derive(Clone, Copy, PartialEq)]
pub enum Buffers {
    One,
    /// An array of `iovec`.
    Many,
    /// A `msghdr`, which points to such an array.
    Message,
    /// The bytes do not pass through the process.
    None,
}

pub struct SystemCall {
    number: u32,
    pub arguments: [u64; 4],
    pub goroutine: u64,
}

impl SystemCall {
    #[inline(always)]
    pub fn current() -> Option<Self> {
        // SAFETY: the second helper takes the very pointer that the first gives.
        let registers = unsafe { bpf_task_pt_regs(bpf_get_current_task_btf()) } as u64;
        if cfg!(feature = "aarch64") {
            // The result may have replaced x0, so `pt_regs` keeps it, and the number, after the other registers.
            let [second, third, fourth]: [u64; 3] = field(registers, 8)?;
            let [goroutine, .., first, number]: [u64; 8] = field(registers, 28 * 8)?;
            Some(Self { number: number as u32, arguments: [first, second, third, fourth], goroutine })
        } else {
            let [_, r14, _, _, _, _, _, r10, .., rdx, rsi, rdi, number]: [u64; 16] = field(registers, 0)?;
            Some(Self { number: number as u32, arguments: [rdi, rsi, rdx, r10], goroutine: r14 })
        }
    }

    /// Whether it writes, and where its bytes are. `None` for any other call, and for one that only peeks.
    #[inline(always)]
    pub fn kind(&self) -> Option<(bool, Buffers)> {
        let [read, readv, recvfrom, recvmsg, write, writev, sendto, sendmsg, sendfile] = NUMBERS;
        let [_, _, third, fourth] = self.arguments;
        Some(match self.number {
            it if it == read || it == recvfrom && fourth & PEEK == 0 => (false, Buffers::One),
            it if it == readv => (false, Buffers::Many),
            it if it == recvmsg && third & PEEK == 0 => (false, Buffers::Message),
            it if it == write || it == sendto => (true, Buffers::One),
            it if it == writev => (true, Buffers::Many),
            it if it == sendmsg => (true, Buffers::Message),
            it if it == sendfile => (true, Buffers::None),
            _ => return None,
        })
    }
}
