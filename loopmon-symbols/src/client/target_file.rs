//! Opens a file whose path a target controls, without lending the reader root's access.

use std::fs::{File, OpenOptions};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::statfs::{self, fstatfs};

/// Only a regular file that is `user`'s own, or that anyone may read.
pub fn open_in_root(root: impl AsFd, path: &Path, user: u32) -> Option<File> {
    // O_PATH first, because merely opening a device can have effects.
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
    let handle = File::from(openat2(root, path, how).ok()?);

    let status = handle.metadata().ok()?;
    // The user may have made the name a link to someone else's secret.
    let is_no_secret = status.mode() & libc::S_IROTH != 0 || status.uid() == user;
    let special =
        [statfs::PROC_SUPER_MAGIC, statfs::SYSFS_MAGIC, statfs::DEBUGFS_MAGIC, statfs::TRACEFS_MAGIC];
    if !status.is_file() || !is_no_secret || special.contains(&fstatfs(&handle).ok()?.filesystem_type()) {
        return None;
    }
    // Non-blocking, or a lease on the file would hold the open.
    let same_file = format!("/proc/self/fd/{}", handle.as_raw_fd());
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(same_file).ok()
}
