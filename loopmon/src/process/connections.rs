//! A process's established TCP connections, in its own network namespace.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use super::{Process, Thread};
use crate::model::{Connection, Connections};

const MOST_LISTED: usize = 32;
/// Bound the work for a process, or a namespace, that has very many.
const MOST_DESCRIPTORS: usize = 1 << 16;
const MOST_ROWS: usize = 1 << 18;
const ESTABLISHED: &str = "01";

impl Process {
    pub fn connections(&self) -> io::Result<Connections> {
        let thread = self.live_thread()?;
        let mut sockets = thread.socket_inodes()?;
        let mut listed = Vec::new();
        // A kernel without IPv6 has no second table.
        for table in ["net/tcp", "net/tcp6"].into_iter().flat_map(|name| self.open_file(thread.path(name))) {
            let mut rows = BufReader::new(table).lines().map_while(Result::ok).take(MOST_ROWS);
            while !sockets.is_empty()
                && let Some(row) = rows.next()
            {
                let own = parse_row(&row).filter(|(inode, _)| sockets.remove(inode));
                listed.extend(own.map(|(_, connection)| connection));
            }
        }
        listed.sort_unstable();
        let unlisted = listed.len().saturating_sub(MOST_LISTED);
        listed.truncate(MOST_LISTED);
        Ok(Connections { listed, unlisted })
    }
}

impl Thread<'_> {
    fn socket_inodes(&self) -> io::Result<HashSet<u64>> {
        let inode = |entry: rustix::fs::DirEntry| {
            let name = self.descriptor_name(entry.file_name().to_str().ok()?.parse().ok()?).ok()?;
            name.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
        };
        let folder = rustix::fs::Dir::new(self.process.open_file(self.path("fd"))?)?;
        Ok(folder.map_while(Result::ok).take(MOST_DESCRIPTORS).filter_map(inode).collect())
    }
}

/// An established connection, and its socket's inode.
fn parse_row(row: &str) -> Option<(u64, Connection)> {
    let [_, local, remote, ESTABLISHED, _, _, _, _, _, inode, ..] =
        row.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    Some((inode.parse().ok()?, Connection { local: parse_address(local)?, remote: parse_address(remote)? }))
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
