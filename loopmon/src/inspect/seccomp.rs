//! Keeps pauses away from a process that its own seccomp filter would kill for one.
//!
//! An interrupted `nanosleep`, `poll` or timed `futex` goes on through `restart_syscall`, which an allow-list
//! that was made by tracing the program lacks. No timing avoids that, and loopmon may die before it can mend
//! it. Every thread counts: a signal that would be ignored is queued for a traced thread, and wakes another.

use std::io;
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use super::pause::PauseError;
use crate::model::Pid;
use crate::probe::filters_allow_restart;
use crate::process::{Process, Thread, is_gone};

/// With more threads than this, asking the kernel is cheaper than reading each one's status.
const FEW_THREADS: i64 = 32;

pub fn require_restartable(thread: Thread) -> Result<(), PauseError> {
    if thread.process.stat()?.num_threads <= FEW_THREADS && most_filters(thread.process)? == 0 {
        return Ok(());
    }
    // A 32-bit program's calls have other numbers.
    if thread.is_32_bit()? && most_filters(thread.process)? > 0 {
        return Err(io::Error::other("it is a 32-bit program with a seccomp filter").into());
    }
    match filters_allow_restart(thread) {
        Ok(true) => Ok(()),
        Ok(false) => Err(PauseError::RestartForbidden),
        Err(_) if !thread.is_live() => Err(PauseError::Gone),
        Err(error) => match most_filters(thread.process)? {
            0 => Ok(()),
            filters if has_only_own_filters(thread, filters).unwrap_or(false) && *MAY_RESTART => Ok(()),
            _ => Err(PauseError::FilterUnreadable(format!("{error:#}"))),
        },
    }
}

fn most_filters(process: &Process) -> io::Result<u32> {
    process.threads()?.iter().try_fold(0, |most, thread| match thread.seccomp_filters() {
        Err(error) if is_gone(&error) => Ok(most),
        filters => Ok(most.max(filters?)),
    })
}

/// Every process of a container starts with the container's filters, and can only add to them. So one that
/// has as many as its pid 1 has no others, and if loopmon is such a process too, they have the same.
fn has_only_own_filters(thread: Thread, filters: u32) -> anyhow::Result<bool> {
    let (own, first) = (Process::own()?, Process::open(Pid(1))?);
    let (own, first) = (own.live_thread()?, first.live_thread()?);
    Ok(own.seccomp_filters()? == filters
        && first.seccomp_filters()? == filters
        && thread.shares_cgroups_with(own)?)
}

/// Whether loopmon's own filters allow the call. A child tries it, since it may be fatal.
static MAY_RESTART: LazyLock<bool> = LazyLock::new(|| {
    // SAFETY: the child makes only system calls, none of which takes memory that it has not prepared.
    unsafe {
        match fork() {
            Ok(ForkResult::Child) => {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                // A sleep clears what there is to restart, and the call then fails with EINTR.
                libc::nanosleep(&libc::timespec { tv_sec: 0, tv_nsec: 0 }, std::ptr::null_mut());
                let result = Errno::result(libc::syscall(libc::SYS_restart_syscall));
                libc::_exit((result != Err(Errno::EINTR)).into())
            }
            Ok(ForkResult::Parent { child }) => waitpid(child, None) == Ok(WaitStatus::Exited(child, 0)),
            Err(_) => false,
        }
    }
});
