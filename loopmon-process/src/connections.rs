//! The TCP sockets of a process's own network namespace.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;

use super::{Named, Process, Thread};
use loopmon_core::model::{Connection, Connections};

const MOST_LISTED: usize = 32;
/// Bound the work for a process, or a namespace, that has very many.
const MOST_DESCRIPTORS: usize = 1 << 16;
const MOST_ROWS: usize = 1 << 18;
const ESTABLISHED: u8 = 1;
const LISTENING: u8 = 10;

pub struct TcpSocket {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    state: u8,
    /// 0 until it is accepted.
    pub inode: u64,
}

impl TcpSocket {
    pub fn is_listening(&self) -> bool {
        self.state == LISTENING
    }
}

pub struct Namespace {
    pub id: u64,
    pub file: File,
}

impl Process {
    /// Each with its inode.
    pub fn listeners(&self) -> io::Result<Vec<(u64, SocketAddr)>> {
        let thread = self.live_thread()?;
        let own = thread.socket_inodes()?;
        let listening =
            thread.tcp_sockets().filter(|socket| socket.is_listening() && own.contains(&socket.inode));
        Ok(listening.map(|socket| (socket.inode, socket.local)).collect())
    }

    pub fn connections(&self) -> io::Result<Connections> {
        let thread = self.live_thread()?;
        let (mut own, mut all, mut listed) = (thread.socket_inodes()?, thread.tcp_sockets(), Vec::new());
        while !own.is_empty()
            && let Some(TcpSocket { local, remote, state, inode }) = all.next()
        {
            listed
                .extend((own.remove(&inode) && state == ESTABLISHED).then_some(Connection { local, remote }));
        }
        listed.sort_unstable();
        let unlisted = listed.len().saturating_sub(MOST_LISTED);
        listed.truncate(MOST_LISTED);
        Ok(Connections { listed, unlisted })
    }
}

impl Thread<'_> {
    pub fn network_namespace(&self) -> io::Result<Namespace> {
        let file = self.process.open_file(self.path("ns/net"))?;
        Ok(Namespace { id: file.metadata()?.ino(), file })
    }

    /// Of its network namespace. A kernel without IPv6 has no second table.
    pub fn tcp_sockets(&self) -> impl Iterator<Item = TcpSocket> {
        let tables =
            ["net/tcp", "net/tcp6"].into_iter().flat_map(|name| self.process.open_file(self.path(name)));
        tables
            .flat_map(|table| BufReader::new(table).lines().map_while(Result::ok).take(MOST_ROWS))
            .filter_map(|row| parse_row(&row))
    }

    fn socket_inodes(&self) -> io::Result<HashSet<u64>> {
        let inode = |number| if let Named::Socket(inode) = self.named(number)? { Some(inode) } else { None };
        Ok(self.descriptors()?.take(MOST_DESCRIPTORS).filter_map(inode).collect())
    }
}

fn parse_row(row: &str) -> Option<TcpSocket> {
    let [_, local, remote, state, _, _, _, _, _, inode, ..] = row.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (state, inode) = (u8::from_str_radix(state, 16).ok()?, inode.parse().ok()?);
    Some(TcpSocket { local: parse_address(local)?, remote: parse_address(remote)?, state, inode })
}

/// The kernel prints an address as 32-bit words, in the host's byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(words.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let address = <[u8; 4]>::try_from(&bytes[..])
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
    Some(SocketAddr::new(address.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_read_as_people_write_them() {
        for (raw, plain) in [
            ("0100007F:1F90", "127.0.0.1:8080"),
            ("00000000000000000000000001000000:0050", "[::1]:80"),
            ("0000000000000000FFFF00000100007F:0050", "127.0.0.1:80"),
        ] {
            assert_eq!(parse_address(raw).unwrap().to_string(), plain);
        }
    }
}
