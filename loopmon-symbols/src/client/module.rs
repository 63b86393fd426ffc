//! The files that questions are about.

use std::fs::File;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::FileOffset;

/// A file that a process maps.
#[derive(Debug)]
pub struct Module {
    /// Open for reading only, since the reader borrows it.
    pub file: File,
    /// As the process sees it.
    pub path: PathBuf,
    /// The process's root folder, under which debug files are sought. Without it, loopmon's own.
    pub root: Option<Arc<OwnedFd>>,
}

/// A file's device, and its number there.
pub(super) type Inode = (u64, u64);

impl Module {
    pub(super) fn inode(&self) -> Option<Inode> {
        self.file.metadata().ok().map(|status| (status.dev(), status.ino()))
    }
}

#[derive(Clone, Debug)]
pub struct CodeMapping {
    pub addresses: Range<u64>,
    /// Where in the file the first address is.
    pub offset: FileOffset,
    pub module: Arc<Module>,
}
