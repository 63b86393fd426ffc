//! The `bpf` system call, for what aya lacks.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use aya_obj::generated::{bpf_attr, bpf_cmd};
use nix::errno::Errno;

/// For a command that returns a descriptor.
pub fn bpf(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new, so nothing else owns it.
    call(command, fill).map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) })
}

pub fn call(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<i32> {
    // SAFETY: all zeros is the kernel's default for every field.
    let mut attributes: bpf_attr = unsafe { std::mem::zeroed() };
    fill(&mut attributes);
    loop {
        // SAFETY: the kernel only reads what the attributes point to, which the caller keeps alive.
        let result = unsafe {
            libc::syscall(libc::SYS_bpf, command as u32, &raw const attributes, size_of::<bpf_attr>())
        };
        match Errno::result(result) {
            // The verifier gives up when any signal is pending, as when a child has exited.
            Err(Errno::EAGAIN) if command == bpf_cmd::BPF_PROG_LOAD => {}
            result => return Ok(result? as i32),
        }
    }
}
