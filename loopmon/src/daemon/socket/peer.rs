//! Who may do what. The kernel says who a client was when it connected.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::{Gid, geteuid};
use tokio::net::UnixStream;

/// The kernel's `NGROUPS_MAX`.
const MOST_GROUPS: usize = 65_536;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Read,
    Change,
}

impl Right {
    /// What a client with this right may see of an answer.
    pub fn view(self, answer: serde_json::Value) -> serde_json::Value {
        if self == Self::Change { answer } else { crate::daemon::redact::redacted(answer) }
    }
}

/// The group that may read, if there is one.
#[derive(Clone)]
pub struct Readers {
    socket: PathBuf,
    group: Arc<Mutex<Option<Gid>>>,
}

impl Readers {
    pub(super) fn none(socket: PathBuf) -> Self {
        Self { socket, group: Arc::default() }
    }

    /// The file's mode only keeps strangers from using up the agent's attention.
    pub fn admit(&self, group: Option<Gid>) -> io::Result<()> {
        *self.group.lock().expect("nothing panics under this lock") = group;
        if let (Some(group), Some(folder)) = (group, self.socket.parent()) {
            chown(&self.socket, None, Some(group.as_raw()))?;
            // The store's files, which may lie beside it, have modes of their own.
            let mode = fs::metadata(folder)?.permissions().mode();
            fs::set_permissions(folder, Permissions::from_mode(mode | 0o011))?;
        }
        fs::set_permissions(&self.socket, Permissions::from_mode(if group.is_some() { 0o660 } else { 0o600 }))
    }

    pub(super) fn right_of(&self, client: &UnixStream) -> Option<Right> {
        let peer = getsockopt(client, sockopt::PeerCredentials).ok()?;
        if [0, geteuid().as_raw()].contains(&peer.uid()) {
            return Some(Right::Change);
        }
        let group = (*self.group.lock().ok()?)?.as_raw();
        (peer.gid() == group || other_groups(client).contains(&group)).then_some(Right::Read)
    }
}

fn other_groups(client: &UnixStream) -> Vec<libc::gid_t> {
    let mut groups = vec![0; MOST_GROUPS];
    let mut bytes = size_of_val(&groups[..]) as libc::socklen_t;
    // SAFETY: the kernel writes at most `bytes` bytes there, and then how many it wrote.
    let result = unsafe {
        libc::getsockopt(
            client.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERGROUPS,
            groups.as_mut_ptr().cast(),
            &raw mut bytes,
        )
    };
    groups.truncate(if result == 0 { bytes as usize / size_of::<libc::gid_t>() } else { 0 });
    groups
}
