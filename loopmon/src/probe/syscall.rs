//! The `bpf` system call, for what aya lacks.

use std::ffi::CStr;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use aya_obj::generated::{bpf_attr, bpf_attr__bindgen_ty_4 as Load, bpf_cmd, bpf_insn};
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

/// `describe` says what kind of program it is. `code` is the kernel's `bpf_insn`, in any type of that layout.
pub fn load_program<T>(code: &[T], license: &CStr, describe: impl FnOnce(&mut Load)) -> io::Result<OwnedFd> {
    const { assert!(size_of::<T>() == size_of::<bpf_insn>()) };
    bpf(bpf_cmd::BPF_PROG_LOAD, |attributes| {
        // SAFETY: every member of the union is integers, and it starts zeroed.
        let load = unsafe { &mut attributes.__bindgen_anon_3 };
        (load.insns, load.insn_cnt) = (code.as_ptr() as u64, code.len() as u32);
        load.license = license.as_ptr() as u64;
        describe(load);
    })
}
