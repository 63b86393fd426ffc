//! The agent's Unix socket. A client sends one line of JSON, and gets one back.
//!
//! Scripts use the commands. A request and its answer keep their released form, since a client and the agent differ
//! in version during an upgrade.

mod client;
mod history;
mod peer;
mod server;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use client::{Unreachable, ask};
pub use history::History;
pub use peer::Readers;
use serde::{Deserialize, Serialize};
pub use server::Server;

use crate::model::{Pid, WatchId, WatchSpec};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Status,
    Incidents { since: SystemTime },
    Incident(u64),
    Statistics,
    Attach(Box<WatchSpec>),
    Detach(WatchId),
    Act { incident: u64, action: String },
    ActOnProcess { pid: Pid, action: String },
}

impl Request {
    fn only_reads(&self) -> bool {
        matches!(self, Self::Status | Self::Incidents { .. } | Self::Incident(_) | Self::Statistics)
    }
}

/// A socket's path has room for only 107 bytes, so it is reached through its open folder.
fn by_short_path<T>(socket: &Path, use_path: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let folder = File::options().read(true).custom_flags(libc::O_PATH).open(socket.with_file_name("."))?;
    use_path(
        Path::new("/proc/self/fd")
            .join(folder.as_raw_fd().to_string())
            .join(socket.file_name().unwrap_or_default()),
    )
}
