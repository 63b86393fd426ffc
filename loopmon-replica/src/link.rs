//! The replica's questions to the agent.

use loopmon_sandbox::Channel;
use serde::de::DeserializeOwned;

use crate::Request;

/// Without the agent there is nothing left to do, so any failure ends the process.
pub struct Link(pub Channel);

impl Link {
    pub fn tell(&self, request: &Request) {
        if !postcard::to_stdvec(request).is_ok_and(|bytes| self.0.send(&bytes).is_ok()) {
            exit();
        }
    }

    pub fn ask_bytes(&self, request: &Request) -> Vec<u8> {
        self.tell(request);
        self.0.receive().map_or_else(|_| exit(), |message| message.bytes)
    }

    pub fn ask<T: DeserializeOwned>(&self, request: &Request) -> T {
        postcard::from_bytes(&self.ask_bytes(request)).unwrap_or_else(|_| exit())
    }
}

pub fn exit() -> ! {
    // SAFETY: it takes no pointers. The runtime's own exit makes calls that the sandbox forbids.
    unsafe { libc::_exit(0) }
}
