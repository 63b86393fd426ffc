//! What can be wrong with a store, and the remedy for each.

use std::io;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::statvfs;
use rusqlite::ErrorCode;

use super::schema;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot write to {path}: {cause}; run as root, or choose a writable folder with --state-dir")]
    Unwritable { path: PathBuf, cause: String },
    #[error("cannot read {path}: {cause}; run as root, or name the right folder with --state-dir")]
    Unreadable { path: PathBuf, cause: String },
    #[error("cannot write to {path}: the disk is full; free some space, or choose another with --state-dir")]
    Full { path: PathBuf },
    #[error("{path} is locked by another program; close whatever holds it open in a transaction")]
    Busy { path: PathBuf },
    #[error(
        "the store {path} is damaged ({cause}) and was left as it is; restore it from a backup, \
         move it and its -wal and -shm files aside to start afresh, or choose another --state-dir"
    )]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "the store {path} was written by a newer loopmon (format {version}; this one knows up to {known}) \
         and was left as it is; upgrade loopmon, or choose another --state-dir",
        known = schema::VERSION
    )]
    Newer { path: PathBuf, version: i64 },
    #[error("{0}, or choose another --state-dir")]
    Insecure(crate::trust::Insecure),
}

impl From<crate::trust::Insecure> for StoreError {
    fn from(insecure: crate::trust::Insecure) -> Self {
        Self::Insecure(insecure)
    }
}

impl StoreError {
    /// Whether the store must be left alone, rather than tried again.
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self, Self::Damaged { .. } | Self::Newer { .. } | Self::Insecure { .. })
    }

    pub(super) fn writing(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full { path: path.into() },
            _ => Self::Unwritable { path: path.into(), cause: error.to_string() },
        }
    }

    pub(super) fn reading(path: &Path, error: &io::Error) -> Self {
        Self::Unreadable { path: path.into(), cause: error.to_string() }
    }
}

/// A failure inside the database, before it is known what to tell the user.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Damaged(String),
    #[error("format {0}")]
    Newer(i64),
}

impl Fault {
    pub(super) fn reading(self, file: &Path) -> StoreError {
        self.explain(file, |path, cause| StoreError::Unreadable { path, cause })
    }

    pub(super) fn writing(self, file: &Path) -> StoreError {
        self.explain(file, |path, cause| {
            // SQLite reports a full disk as a plain I/O error when it cannot grow its shared index.
            if statvfs(&path).is_ok_and(|disk| disk.blocks() > 0 && disk.blocks_available() == 0) {
                StoreError::Full { path }
            } else {
                StoreError::Unwritable { path, cause }
            }
        })
    }

    fn explain(self, file: &Path, inaccessible: impl FnOnce(PathBuf, String) -> StoreError) -> StoreError {
        let (path, cause) = (file.to_owned(), self.to_string());
        match self {
            Self::Newer(version) => StoreError::Newer { path, version },
            Self::Json(_) | Self::Damaged(_) => StoreError::Damaged { path, cause },
            Self::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => StoreError::Full { path },
                Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => StoreError::Busy { path },
                // The last two are a missing table or column, and a value of the wrong type.
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                    StoreError::Damaged { path, cause }
                }
                Some(_) => inaccessible(path, cause),
            },
        }
    }
}
