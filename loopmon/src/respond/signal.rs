//! The only place from which loopmon signals a watched process.

use std::io;

use nix::sys::signal::Signal;

use crate::model::Tid;
use crate::process::Process;

/// With a thread, the signal's handler runs on that thread.
pub fn send(process: &Process, thread: Option<Tid>, signal: Signal) -> io::Result<()> {
    let Some(tid) = thread else {
        let signal =
            rustix::process::Signal::from_named_raw(signal as i32).ok_or(io::ErrorKind::InvalidInput)?;
        return Ok(rustix::process::pidfd_send_signal(process.pidfd(), signal)?);
    };
    // Thread pidfds need Linux 6.9. Read through the process's own folder, the state shows that both
    // ids are still its own, and `tgkill` insists that they belong together.
    process.thread(tid).state()?;
    // SAFETY: the call takes no pointers.
    match unsafe { libc::syscall(libc::SYS_tgkill, process.pid().0, tid.0, signal as i32) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
