//! The reader's side of the conversation. With the agent gone there is nothing left to do, so a
//! failure here ends the process.

use std::os::fd::OwnedFd;

use loopmon_sandbox::{Channel, Message};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::protocol::{FileId, Reply, Request, Wanted, encode};

pub(crate) struct Agent {
    channel: Channel,
}

impl Agent {
    pub fn new(channel: Channel) -> Self {
        Self { channel }
    }

    pub fn request(&self) -> Request {
        decode(&self.receive())
    }

    pub fn attachment(&self) -> Vec<u8> {
        self.receive().bytes
    }

    pub fn answer<T: Serialize>(&self, answer: Result<T, String>) {
        self.send(&Reply::Done(answer));
    }

    /// Borrows a file that belongs to a module of the current request.
    pub fn borrow(&self, module: usize, file: Wanted) -> Option<(FileId, OwnedFd)> {
        self.send(&Reply::<()>::Need { module, file });
        let mut message = self.receive();
        decode::<Option<FileId>>(&message).zip(message.fds.pop())
    }

    pub fn send(&self, message: &impl Serialize) {
        self.channel.send(&encode(message)).unwrap_or_else(|_| exit(0));
    }

    fn receive(&self) -> Message {
        self.channel.receive().unwrap_or_else(|_| exit(0))
    }
}

/// The usual exit tidies up with calls that the filter forbids.
pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: it ends the process, and nothing is waiting to be written.
    unsafe { libc::_exit(code) }
}

fn decode<T: DeserializeOwned>(message: &Message) -> T {
    serde_json::from_slice(&message.bytes).unwrap_or_else(|_| exit(2))
}
