//! The path or the address that a call is about.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use libc::*;

use super::Arguments;
use crate::LONGEST_SUBJECT;
use crate::memory::Memory;

/// For a call that only looks a path up, from the root or the working directory, and follows its links.
#[expect(non_upper_case_globals, reason = "libc's names for the system calls")]
pub(super) fn sought_path(
    call: i64,
    [first, second, third, fourth, _, _]: Arguments,
    memory: &mut Memory,
) -> Option<String> {
    let lacks = |flags: u64, unwanted: i32| flags as i32 & unwanted == 0;
    let (folder, path) = match call {
        SYS_access | SYS_stat => (AT_FDCWD, first),
        SYS_open if lacks(second, O_CREAT | O_NOFOLLOW) => (AT_FDCWD, first),
        SYS_openat if lacks(third, O_CREAT | O_NOFOLLOW) => (first as i32, second),
        SYS_faccessat => (first as i32, second),
        SYS_faccessat2 | SYS_newfstatat if lacks(fourth, AT_SYMLINK_NOFOLLOW) => (first as i32, second),
        SYS_statx if lacks(third, AT_SYMLINK_NOFOLLOW) => (first as i32, second),
        _ => return None,
    };
    text_at(path, memory).filter(|path| path.starts_with('/') || folder == AT_FDCWD && !path.is_empty())
}

/// Where a `connect` goes.
pub(super) fn peer(call: i64, [_, address, ..]: Arguments, memory: &mut Memory) -> Option<String> {
    (call == SYS_connect).then_some(())?;
    let port = u16::from_be(memory.read(address.checked_add(2)?).ok()?);
    let host = match memory.read::<u16>(address).ok()?.into() {
        AF_INET => Ipv4Addr::from(memory.read::<[u8; 4]>(address + 4).ok()?).into(),
        AF_INET6 => Ipv6Addr::from(memory.read::<[u8; 16]>(address + 8).ok()?).into(),
        AF_UNIX => return text_at(address + 2, memory).filter(|path| !path.is_empty()),
        _ => return None,
    };
    Some(SocketAddr::new(host, port).to_string())
}

fn text_at(address: u64, memory: &mut Memory) -> Option<String> {
    let mut bytes = Vec::new();
    while bytes.len() <= LONGEST_SUBJECT {
        match memory.read::<u8>(address.checked_add(bytes.len() as u64)?).ok()? {
            0 => return String::from_utf8(bytes).ok(),
            byte => bytes.push(byte),
        }
    }
    None
}
