//! Runs loopmon's own executable as a confined child.
//!
//! The parent calls [`Confined::spawn`] with the name of a hidden mode. `main` recognises that mode
//! before it starts any thread, and calls [`enter`]. From then on the child has no privileges, one
//! socket and a short list of system calls, and the parent treats whatever it says as hostile.

mod channel;
mod confined;
mod enter;
mod launch;

pub use channel::{Channel, Message, send_last_words};
pub use confined::Confined;
pub use enter::{Limits, enter};

/// Where the child finds its end of the socket.
pub const CHANNEL_FD: std::os::fd::RawFd = 3;

/// The most descriptors that one message carries to the child.
pub const MAX_DESCRIPTORS: usize = 16;

/// On the wire, a message is its length as a little-endian `u32`, then that many bytes.
fn frame(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let length = u32::try_from(bytes.len()).map_err(|_| std::io::ErrorKind::InvalidInput)?;
    Ok([&length.to_le_bytes(), bytes].concat())
}
