//! Talks to a runtime, which may be slow or hostile, under one deadline.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// How long a runtime is given to open its door, and as long again for all that it is then asked.
pub const ANSWER_TIME: Duration = Duration::from_secs(3);

/// The stream must not block.
pub struct Exchange<S> {
    stream: S,
    deadline: Instant,
}

impl<S: AsFd> Exchange<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, deadline: Instant::now() + ANSWER_TIME }
    }

    pub fn start_afresh(&mut self) {
        self.deadline = Instant::now() + ANSWER_TIME;
    }
}

impl<S: AsFd + Read> Read for Exchange<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        let left = Timespec::try_from(left).expect("it is a few seconds");
        match poll(&mut [PollFd::new(&self.stream, PollFlags::IN)], Some(&left))? {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => self.stream.read(buffer),
        }
    }
}

/// All that is ever sent fits into a socket's buffer, so a write never has to wait.
impl<S: Write> Write for Exchange<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Tries until it succeeds, or `time` is over. The longer it has taken, the less often it tries.
pub fn wait_for<T>(time: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    while began.elapsed() < time {
        if let Some(found) = attempt() {
            return Some(found);
        }
        std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(5), Duration::from_secs(1)));
    }
    None
}
