//! Reads a store without creating or changing any file, so also on a full or read-only disk.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::error::Fault;
use super::incidents::{self, StoredIncident};
use super::page::all_pages;
use super::watches::{self, Attached};
use super::{StoreError, folder, schema, statistics};
use crate::model::{CallStatistics, FunctionKey, Incident};

/// How long a read is tried again. One fails while a watch is setting up its log or removing it.
const PATIENCE: Duration = Duration::from_millis(500);

/// A read passes over each page once, so SQLite's default of 2 MB for each connection would be wasted.
const CACHED_PAGES: i64 = 32;

/// A missing store reads as an empty one.
#[derive(Clone)]
pub struct Reader {
    folder: PathBuf,
}

impl Reader {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into() }
    }

    /// The incidents that were still open at `since`, or opened later, oldest first. They are read as they are taken.
    pub fn incidents(
        &self,
        since: SystemTime,
    ) -> Result<impl Iterator<Item = Result<StoredIncident, StoreError>> + use<>, StoreError> {
        let reader = self.clone();
        all_pages(move |last: Option<&StoredIncident>| {
            reader.read(|connection| incidents::page(connection, since, last.map_or(0, |last| last.id)))
        })
    }

    /// An incident, and its evidence as JSON if that was kept.
    pub fn incident(&self, id: u64) -> Result<Option<(Incident, Option<String>)>, StoreError> {
        self.read(|connection| incidents::get(connection, id))
    }

    /// By function and module, and then the most recently used build first. They are read as they are taken.
    pub fn statistics(
        &self,
    ) -> Result<impl Iterator<Item = Result<(FunctionKey, CallStatistics), StoreError>> + use<>, StoreError>
    {
        let reader = self.clone();
        all_pages(move |last: Option<&(FunctionKey, CallStatistics)>| {
            reader.read(|connection| statistics::page(connection, last.map(|(key, _)| key)))
        })
    }

    /// Those whose outcome nobody has seen.
    pub fn open_incidents(&self) -> Result<Vec<Incident>, StoreError> {
        self.read(incidents::open)
    }

    pub fn attached(&self) -> Result<Attached, StoreError> {
        self.read(watches::all)
    }

    pub(super) fn read<T: Default>(
        &self,
        query: impl Fn(&Connection) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        let Some(file) = folder::find(&self.folder)? else { return Ok(T::default()) };
        let attempt = || {
            let access = Access::to(&file);
            let result = access.connect(&file).and_then(|connection| match schema::version(&connection)? {
                0 => Ok(T::default()),
                _ => query(&connection),
            });
            if (access == Access::Shared && result.is_ok()) || access == Access::to(&file) {
                result.map_err(|fault| fault.reading(&file))
            } else {
                Err(StoreError::Busy { path: file.clone() })
            }
        };
        let deadline = Instant::now() + PATIENCE;
        loop {
            match attempt() {
                Err(error) if !error.is_refusal() && Instant::now() < deadline => {
                    thread::sleep(PATIENCE / 100)
                }
                result => return result,
            }
        }
    }
}

/// Even a read-only connection creates a missing log and index, so each case is opened its own way.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    /// A watch is running, or was killed. SQLite's locks keep the read consistent.
    Shared,
    /// No watch is running. No lock is taken, so the read holds only if none has run by its end.
    Idle { has_log: bool, modified: Option<SystemTime> },
}

impl Access {
    fn to(file: &Path) -> Self {
        let has_log = folder::companion(file, "-wal").exists();
        if has_log && folder::companion(file, "-shm").exists() {
            return Self::Shared;
        }
        Self::Idle { has_log, modified: fs::metadata(file).and_then(|file| file.modified()).ok() }
    }

    fn connect(self, file: &Path) -> Result<Connection, Fault> {
        let (parameter, locking) = match self {
            Self::Shared => ("readonly_shm=1", "NORMAL"),
            Self::Idle { has_log: false, .. } => ("immutable=1", "NORMAL"),
            // In exclusive mode the log's index is built in memory.
            Self::Idle { has_log: true, .. } => ("vfs=unix-none", "EXCLUSIVE"),
        };
        let path: String = file.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
        let flags =
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NOFOLLOW;
        let connection = Connection::open_with_flags(format!("file:{path}?{parameter}"), flags)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.busy_timeout(PATIENCE)?;
        connection.pragma_update(None, "locking_mode", locking)?;
        connection.pragma_update(None, "temp_store", "MEMORY")?;
        connection.pragma_update(None, "cache_size", CACHED_PAGES)?;
        Ok(connection)
    }
}
