//! Whether the other end of a target's connection has closed it.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{PidfdGetfdFlags, pidfd_getfd};

use super::refusals::Facility;
use crate::process::{Inode, Process};

/// The socket is borrowed for the one question, and never read. `false` where that cannot be done.
pub fn has_peer_gone(process: &Process, descriptor: i32, inode: u64) -> bool {
    // The kernel moves a socket into the network class of whoever borrows it.
    if !process.thread(process.pid().main_thread()).shares_network_class() {
        return false;
    }
    let socket = match pidfd_getfd(process.pidfd(), descriptor, PidfdGetfdFlags::empty()) {
        Ok(socket) => socket,
        Err(Errno::BADF | Errno::SRCH) => return false,
        Err(error) => {
            Facility::Descriptors.refused(error).note();
            return false;
        }
    };
    let is_it = |found: Inode| found.kind == rustix::fs::FileType::Socket && found.id.2 == inode;
    Inode::of(&socket).is_ok_and(is_it)
        && poll(&mut [PollFd::new(&socket, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1)
}
