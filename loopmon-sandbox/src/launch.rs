//! Starts the child with nothing of the parent's but one socket.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{SigSet, Signal};

use crate::CHANNEL_FD;

type Order = (Command, mpsc::Sender<io::Result<Child>>);

/// Returns the child, and the parent's end of the socket.
pub(crate) fn launch(mode: &str) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0("loopmon").arg(mode).env_clear().current_dir("/").process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let socket = theirs.as_raw_fd();
    // SAFETY: `prepare` makes only async-signal-safe system calls, and `theirs` outlives the spawn.
    unsafe { command.pre_exec(move || prepare(socket)) };

    let (reply, spawned) = mpsc::channel();
    launcher()?.send((command, reply)).map_err(io::Error::other)?;
    Ok((spawned.recv().map_err(io::Error::other)??, ours))
}

/// The parent-death signal fires when the *thread* that forked exits, so one that never does forks all.
fn launcher() -> io::Result<mpsc::Sender<Order>> {
    static LAUNCHER: Mutex<Option<mpsc::Sender<Order>>> = Mutex::new(None);
    let mut launcher = LAUNCHER.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(sender) = &*launcher {
        return Ok(sender.clone());
    }
    let (sender, orders) = mpsc::channel::<Order>();
    thread::Builder::new().name("launcher".into()).spawn(move || {
        // A signal that the program blocks elsewhere, to defer it or read it, must not land here.
        let _ = SigSet::all().thread_block();
        for (mut command, reply) in orders {
            let _ = reply.send(command.spawn());
        }
    })?;
    Ok(launcher.insert(sender).clone())
}

/// Runs between fork and exec.
fn prepare(socket: RawFd) -> io::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    SigSet::empty().thread_set_mask()?;
    // SAFETY: neither call touches memory, and nothing in this child uses the descriptor replaced.
    unsafe {
        Errno::result(libc::dup2(socket, CHANNEL_FD))?;
        // dup2 leaves the flag alone when the two numbers are the same.
        Errno::result(libc::fcntl(CHANNEL_FD, libc::F_SETFD, 0))?;
    }
    close_on_exec_from(CHANNEL_FD + 1)
}

/// Marks rather than closes, because the standard library reports a failed exec through one of them.
fn close_on_exec_from(first: RawFd) -> io::Result<()> {
    // SAFETY: it only sets descriptors' flags.
    if unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) } == 0 {
        return Ok(());
    }
    // Before Linux 5.11, or under a container's filter.
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    for fd in first..RawFd::try_from(limit).unwrap_or(RawFd::MAX) {
        // SAFETY: as above; a number that is not open gives EBADF.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(())
}
