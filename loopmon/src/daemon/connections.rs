//! Serves clients on threads of their own, so that none can hold up the agent or, for long, another.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// For a client to send its request, and again to take the answer.
const CLIENT_TIME: Duration = Duration::from_secs(5);
/// After a failed `accept`, as when descriptors have run out.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const MOST_CLIENTS: usize = 32;

/// Room for a limited number of clients at once.
#[derive(Default)]
pub struct Seats(Arc<()>);

impl Seats {
    /// When none is free, `serve` is dropped, and its connection with it.
    pub fn offer(&self, serve: impl FnOnce() + Send + 'static) {
        if Arc::strong_count(&self.0) <= MOST_CLIENTS {
            let seat = self.0.clone();
            let _ = super::spawn("client", move || {
                serve();
                drop(seat);
            });
        }
    }
}

/// A non-blocking stream with one deadline for all its reads and writes, which a trickle cannot stretch.
pub struct Timed<S> {
    stream: S,
    deadline: Instant,
}

impl<S: AsFd> Timed<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, deadline: Instant::now() + CLIENT_TIME }
    }

    fn wait(&self, event: PollFlags) -> io::Result<()> {
        let left = self.deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        match poll(&mut [PollFd::new(&self.stream, event)], Timespec::try_from(left).ok().as_ref())? {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => Ok(()),
        }
    }
}

impl<S: AsFd + Read> Read for Timed<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait(PollFlags::IN)?;
        self.stream.read(buffer)
    }
}

impl<S: AsFd + Write> Write for Timed<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wait(PollFlags::OUT)?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
