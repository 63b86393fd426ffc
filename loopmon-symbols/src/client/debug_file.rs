//! Opens a separate debug file for the reader, without lending it root's access.

use std::fs::{File, OpenOptions};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::statfs::{self, fstatfs};

use super::Module;
use crate::protocol::{DebugFolder, Wanted};

const GLOBAL_FOLDER: &str = "/usr/lib/debug";

pub(super) fn open(module: &Module, wanted: &Wanted) -> Option<File> {
    let path = path_of(&module.path, wanted)?;
    // O_PATH first, because merely opening a device can have effects.
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
    let handle = match &module.root {
        Some(root) => openat2(root.as_fd(), &path, how),
        None => openat2(File::open("/").ok()?, &path, how),
    };
    let handle = File::from(handle.ok()?);

    let status = handle.metadata().ok()?;
    // The module's owner chose the name, and may have made it a link to someone else's secret.
    let is_no_secret =
        status.mode() & libc::S_IROTH != 0 || status.uid() == module.file.metadata().ok()?.uid();
    let special =
        [statfs::PROC_SUPER_MAGIC, statfs::SYSFS_MAGIC, statfs::DEBUGFS_MAGIC, statfs::TRACEFS_MAGIC];
    if !status.is_file() || !is_no_secret || special.contains(&fstatfs(&handle).ok()?.filesystem_type()) {
        return None;
    }
    // Non-blocking, or a lease on the file would hold the open.
    let same_file = format!("/proc/self/fd/{}", handle.as_raw_fd());
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(same_file).ok()
}

fn path_of(module: &Path, wanted: &Wanted) -> Option<PathBuf> {
    match wanted {
        Wanted::Module => None,
        Wanted::DebugByBuildId(id) => {
            let (first, rest) = id.split_first().filter(|_| id.len() <= 64)?;
            let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            Some(format!("{GLOBAL_FOLDER}/.build-id/{first:02x}/{rest}.debug").into())
        }
        Wanted::DebugByLink { name, .. } if name.contains('/') => None,
        Wanted::DebugByLink { name, folder } => {
            let beside = module.parent()?;
            let folder = match folder {
                DebugFolder::Beside => beside.to_owned(),
                DebugFolder::Hidden => beside.join(".debug"),
                DebugFolder::Global => Path::new(GLOBAL_FOLDER).join(beside.strip_prefix("/").ok()?),
            };
            Some(folder.join(name))
        }
    }
}
