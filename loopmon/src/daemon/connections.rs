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

/// A non-blocking stream with one allowance of waiting for all its reads and writes, which a trickle cannot stretch.
pub struct Timed<S> {
    stream: S,
    /// The time that the agent itself takes over a long answer does not count.
    left: Duration,
}

impl<S: AsFd> Timed<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, left: CLIENT_TIME }
    }

    fn wait(&mut self, event: PollFlags) -> io::Result<()> {
        let began = Instant::now();
        let ready =
            poll(&mut [PollFd::new(&self.stream, event)], Timespec::try_from(self.left).ok().as_ref());
        self.left = self.left.saturating_sub(began.elapsed());
        match ready? {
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
