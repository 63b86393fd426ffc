//! Multi-uprobe links, which aya lacks.
//!
//! Detaching an ordinary uprobe waits for grace periods while it holds a lock that every attach needs
//! too, so those of one exited worker would hold up the next for seconds. One of these links holds all
//! of a file's probes, and takes no such lock.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::OwnedFd;

use aya_obj::generated::bpf_attach_type::BPF_TRACE_UPROBE_MULTI;
use aya_obj::generated::bpf_cmd;

use super::object::Program;
use super::syscall::bpf;
use crate::model::Pid;

/// The kernel's multi-uprobes are missing before Linux 6.6, and miss threads before 6.10.
pub fn works(program: &Program) -> bool {
    // The fix for threads also made a negative pid an error, which is how libbpf detects it.
    let error = |pid| link(program, c"/", Pid(pid), &[0], &[0]).err()?.raw_os_error();
    error(0) == Some(libc::EBADF) && error(-1) == Some(libc::EINVAL)
}

/// The probes last until the descriptor is closed.
pub fn attach(program: &Program, path: &str, pid: Pid, points: &[(u64, u64)]) -> io::Result<OwnedFd> {
    let (offsets, cookies): (Vec<u64>, Vec<u64>) = points.iter().copied().unzip();
    link(program, &CString::new(path)?, pid, &offsets, &cookies)
}

fn link(program: &Program, path: &CStr, pid: Pid, offsets: &[u64], cookies: &[u64]) -> io::Result<OwnedFd> {
    bpf(bpf_cmd::BPF_LINK_CREATE, |attributes| {
        // SAFETY: every member of the union is integers, and it starts zeroed.
        let link = unsafe { &mut attributes.link_create };
        link.__bindgen_anon_1.prog_fd = program.descriptor();
        link.attach_type = BPF_TRACE_UPROBE_MULTI as u32;
        // SAFETY: as above.
        let probes = unsafe { &mut link.__bindgen_anon_3.uprobe_multi };
        (probes.path, probes.pid) = (path.as_ptr() as u64, pid.0.cast_unsigned());
        (probes.offsets, probes.cookies) = (offsets.as_ptr() as u64, cookies.as_ptr() as u64);
        probes.cnt = offsets.len() as u32;
    })
}
