//! The parent's handle on a confined child.

use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessage, MsgFlags, recv, sendmsg};

use crate::{MAX_DESCRIPTORS, frame, launch::launch};

/// How long to wait for a killed child before leaving that to a thread.
const REAP_PATIENCE: Duration = Duration::from_millis(500);

/// A confined child, killed and reaped on drop.
///
/// After an error from [`send`](Self::send) or [`receive`](Self::receive) the stream may be in
/// mid-message: drop the child.
#[derive(Debug)]
pub struct Confined {
    /// Taken by `end`.
    child: Option<Child>,
    pid: u32,
    socket: UnixStream,
}

impl Confined {
    /// Runs this executable again with `mode` as its only argument. Any thread may call it.
    pub fn spawn(mode: &str) -> io::Result<Self> {
        let (child, socket) = launch(mode)?;
        Ok(Self { pid: child.id(), child: Some(child), socket })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn socket(&self) -> &UnixStream {
        &self.socket
    }

    /// Fails with `TimedOut` if the child has not made room by the deadline, and `BrokenPipe` if it is gone.
    pub fn send(&self, bytes: &[u8], fds: &[BorrowedFd<'_>], deadline: Instant) -> io::Result<()> {
        if fds.len() > MAX_DESCRIPTORS {
            return Err(io::Error::new(ErrorKind::InvalidInput, "too many descriptors for one message"));
        }
        let fds: Vec<_> = fds.iter().map(AsRawFd::as_raw_fd).collect();
        let rights = [ControlMessage::ScmRights(&fds)];
        let mut control = if fds.is_empty() { &[][..] } else { &rights };
        let framed = frame(bytes)?;
        let mut rest = &framed[..];
        while !rest.is_empty() {
            let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
            match sendmsg::<()>(self.socket.as_raw_fd(), &[IoSlice::new(rest)], control, flags, None) {
                Ok(sent) => (rest, control) = (&rest[sent..], &[]),
                Err(Errno::EAGAIN | Errno::EINTR) => self.wait_for(PollFlags::POLLOUT, deadline)?,
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// Fails with `TimedOut` at the deadline, `InvalidData` for a message over `max_len`, and
    /// `UnexpectedEof` or `ConnectionReset` if the child is gone.
    pub fn receive(&self, max_len: usize, deadline: Instant) -> io::Result<Vec<u8>> {
        let mut header = [0; 4];
        self.fill(&mut header, deadline)?;
        let length = u32::from_le_bytes(header) as usize;
        if length > max_len {
            let message = format!("a message of {length} bytes is over the limit of {max_len}");
            return Err(io::Error::new(ErrorKind::InvalidData, message));
        }
        let mut bytes = vec![0; length];
        self.fill(&mut bytes, deadline)?;
        Ok(bytes)
    }

    /// Kills the child, and tells how it ended, which is its own way if it was already dying.
    pub fn finish(mut self) -> Option<ExitStatus> {
        self.end()
    }

    fn fill(&self, mut buffer: &mut [u8], deadline: Instant) -> io::Result<()> {
        while !buffer.is_empty() {
            // Checked before every read, or a child that always has more to say would outlast it.
            self.wait_for(PollFlags::POLLIN, deadline)?;
            // With no room for control messages, the kernel discards any descriptors that came along.
            match recv(self.socket.as_raw_fd(), buffer, MsgFlags::MSG_DONTWAIT) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(read) => buffer = &mut buffer[read..],
                Err(Errno::EAGAIN | Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// May return early: callers try again.
    fn wait_for(&self, event: PollFlags, deadline: Instant) -> io::Result<()> {
        let left = deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
        let timeout = PollTimeout::try_from(left.as_millis() + 1).unwrap_or(PollTimeout::MAX);
        match poll(&mut [PollFd::new(self.socket.as_fd(), event)], timeout) {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    fn end(&mut self) -> Option<ExitStatus> {
        let mut child = self.child.take()?;
        // It is not reaped yet, so its pid cannot have been reused.
        let _ = child.kill();
        let start = Instant::now();
        while start.elapsed() < REAP_PATIENCE {
            match child.try_wait() {
                Ok(None) => thread::sleep(Duration::from_micros(100).max(start.elapsed() / 4)),
                ended => return ended.ok().flatten(),
            }
        }
        // A page fault on a stalled file system outlasts even SIGKILL.
        let _ = thread::Builder::new().name("reaper".into()).spawn(move || child.wait());
        None
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        self.end();
    }
}
