//! The child's end of the socket.

use std::io::{self, ErrorKind, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, send};

use crate::{CHANNEL_FD, MAX_DESCRIPTORS, frame};

/// Blocking messages to and from the parent, which is trusted.
#[derive(Debug)]
pub struct Channel(pub(crate) OwnedFd);

#[derive(Debug)]
pub struct Message {
    pub bytes: Vec<u8>,
    pub fds: Vec<OwnedFd>,
}

impl Channel {
    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        send_on(self.0.as_raw_fd(), bytes)
    }

    /// Fails with `UnexpectedEof` once the parent has closed its end.
    pub fn receive(&self) -> io::Result<Message> {
        let mut fds = Vec::new();
        let mut header = [0; 4];
        self.fill(&mut header, &mut fds)?;
        let mut bytes = vec![0; u32::from_le_bytes(header) as usize];
        self.fill(&mut bytes, &mut fds)?;
        Ok(Message { bytes, fds })
    }

    fn fill(&self, buffer: &mut [u8], fds: &mut Vec<OwnedFd>) -> io::Result<()> {
        let mut control = nix::cmsg_space!([RawFd; MAX_DESCRIPTORS]);
        let mut filled = 0;
        while filled < buffer.len() {
            let mut rest = [IoSliceMut::new(&mut buffer[filled..])];
            let part =
                match recvmsg::<()>(self.0.as_raw_fd(), &mut rest, Some(&mut control), MsgFlags::empty()) {
                    Err(Errno::EINTR) => continue,
                    result => result?,
                };
            if part.bytes == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            filled += part.bytes;
            for message in part.cmsgs()? {
                if let ControlMessageOwned::ScmRights(received) = message {
                    // SAFETY: the kernel has just made these descriptors, so nothing else owns them.
                    fds.extend(received.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }));
                }
            }
        }
        Ok(())
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Sends one message with no [`Channel`], to tell the parent why [`enter`](crate::enter) failed.
pub fn send_last_words(bytes: &[u8]) -> io::Result<()> {
    send_on(CHANNEL_FD, bytes)
}

fn send_on(socket: RawFd, bytes: &[u8]) -> io::Result<()> {
    let framed = frame(bytes)?;
    let mut rest = &framed[..];
    while !rest.is_empty() {
        match send(socket, rest, MsgFlags::MSG_NOSIGNAL) {
            Ok(sent) => rest = &rest[sent..],
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
