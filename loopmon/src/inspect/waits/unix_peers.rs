//! Which Unix sockets are joined. `/proc` does not say, so it asks sock_diag(7).

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};

use nix::sched::{CloneFlags, setns};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const SHOW_NAME_PEER_AND_PENDING: u32 = 0x1 | 0x4 | 0x8;
const NAME: u16 = 0;
const PEER: u16 = 2;
/// For a listener, the sockets that wait to be accepted.
const PENDING: u16 = 3;
/// A netlink header, and `unix_diag_msg`, whose second word is the inode.
const HEADER: usize = 16;
const MESSAGE: usize = 16;

pub struct UnixPeer {
    pub inode: u64,
    pub is_client: bool,
}

pub type UnixPeers = HashMap<u64, UnixPeer>;

pub fn unix_peers(namespace: &File) -> io::Result<UnixPeers> {
    // A socket stays in the namespace where it was made. Without the right to enter, it is loopmon's own.
    let open = || {
        let _ = setns(namespace, CloneFlags::CLONE_NEWNET);
        socket(
            AddressFamily::Netlink,
            SockType::Datagram,
            SockFlag::SOCK_CLOEXEC,
            SockProtocol::NetlinkSockDiag,
        )
    };
    let opened = std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, open).map(|thread| thread.join())
    })?;
    let mut kernel = File::from(opened.expect("it does not panic")?);

    let kind_and_flags =
        u32::from(SOCK_DIAG_BY_FAMILY) | ((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u32) << 16;
    let request =
        [40, kind_and_flags, 0, 0, libc::AF_UNIX as u32, u32::MAX, 0, SHOW_NAME_PEER_AND_PENDING, 0, 0];
    kernel.write_all(&request.map(u32::to_le_bytes).concat())?;
    let (mut peers, mut buffer) = (UnixPeers::new(), vec![0; 1 << 16]);
    loop {
        let length = kernel.read(&mut buffer)?;
        for message in records(&buffer[..length], |bytes| word(bytes, 0) as usize) {
            if word(message, 4) as u16 != SOCK_DIAG_BY_FAMILY {
                return Ok(peers);
            }
            note_peers(message, &mut peers);
        }
    }
}

fn note_peers(message: &[u8], peers: &mut UnixPeers) {
    let inode = u64::from(word(message, HEADER + 4));
    let attributes = || {
        records(message.get(HEADER + MESSAGE..).unwrap_or_default(), |bytes| {
            usize::from(word(bytes, 0) as u16)
        })
    };
    let kind = |attribute: &[u8]| (word(attribute, 0) >> 16) as u16;
    // An accepted socket has its listener's name.
    let is_client = attributes().any(|attribute| kind(attribute) == NAME);
    for attribute in attributes() {
        for other in (4..attribute.len())
            .step_by(4)
            .map(|at| u64::from(word(attribute, at)))
            .filter(|&other| other != 0)
        {
            match kind(attribute) {
                PEER => peers.insert(inode, UnixPeer { inode: other, is_client }),
                PENDING => peers.insert(other, UnixPeer { inode, is_client: false }),
                _ => None,
            };
        }
    }
}

/// Each starts with its length, and is padded to four bytes.
fn records(mut bytes: &[u8], length_of: impl Fn(&[u8]) -> usize) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let record = bytes.get(..length_of(bytes)).filter(|record| record.len() >= 4)?;
        bytes = bytes.get(record.len().next_multiple_of(4)..).unwrap_or_default();
        Some(record)
    })
}

fn word(bytes: &[u8], at: usize) -> u32 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |&word| u32::from_le_bytes(word))
}
