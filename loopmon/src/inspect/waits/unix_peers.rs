//! Which Unix sockets are joined. `/proc` does not say, so it asks sock_diag(7).

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::thread;

use nix::sched::{CloneFlags, setns};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};

use crate::inspect::refusals::{Facility, Refusal};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const SHOW_NAME_PEER_AND_PENDING: u32 = 0x1 | 0x4 | 0x8;
const NAME: u16 = 0;
const PEER: u16 = 2;
/// For a listener, the sockets that wait to be accepted.
const PENDING: u16 = 3;
/// A netlink header, and `unix_diag_msg`, whose second word is the inode.
const HEADER: usize = 16;
const MESSAGE: usize = 16;
const OWN_NAMESPACE: &str = "/proc/thread-self/ns/net";

pub struct UnixPeer {
    pub inode: u64,
    pub is_client: bool,
}

pub type UnixPeers = HashMap<u64, UnixPeer>;

pub fn unix_peers(namespace: &File) -> Result<UnixPeers, Refusal> {
    let kernel = in_network(namespace, open)?;
    kernel.and_then(list).map_err(|error| Facility::SocketDiagnostics.refused(error))
}

pub fn in_network<T: Send>(namespace: &File, work: impl FnOnce() -> T + Send) -> Result<T, Refusal> {
    let is_own = fs::metadata(OWN_NAMESPACE).and_then(|own| Ok(own.ino() == namespace.metadata()?.ino()));
    // Entering takes a capability that `check` need not have, even where nothing would change.
    if is_own.unwrap_or(false) { Ok(work()) } else { inside(namespace, work) }
}

pub fn try_socket_diagnostics() -> Result<(), Refusal> {
    open().and_then(list).map(drop).map_err(|error| Facility::SocketDiagnostics.refused(error))
}

pub fn try_network_namespaces() -> Result<(), Refusal> {
    inside(&File::open(OWN_NAMESPACE).map_err(|error| Facility::NetworkNamespaces.refused(error))?, || ())
}

/// On a thread of its own, which need not find its way back. A socket stays in the namespace where it was made.
fn inside<T: Send>(namespace: &File, work: impl FnOnce() -> T + Send) -> Result<T, Refusal> {
    let enter = || Ok(setns(namespace, CloneFlags::CLONE_NEWNET).map(|()| work())?);
    let done = thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, enter)?.join().expect("it does not panic")
    });
    done.map_err(|error: io::Error| Facility::NetworkNamespaces.refused(error))
}

fn open() -> io::Result<File> {
    let protocol = SockProtocol::NetlinkSockDiag;
    Ok(socket(AddressFamily::Netlink, SockType::Datagram, SockFlag::SOCK_CLOEXEC, protocol)?.into())
}

fn list(mut kernel: File) -> io::Result<UnixPeers> {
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
                // Both the end of a list and an error hold 0 or a negative errno.
                return match word(message, HEADER).cast_signed() {
                    0 => Ok(peers),
                    error => Err(io::Error::from_raw_os_error(-error)),
                };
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
