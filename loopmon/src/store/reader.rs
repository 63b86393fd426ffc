//! Reads a store without creating or changing any file, so also on a full or read-only disk.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use serde_json::Value;

use super::error::Fault;
use super::incidents::{self, History};
use super::watches::{self, Attached};
use super::{StoreError, folder, schema, statistics};
use crate::model::{CallStatistics, FunctionKey, Incident};

/// How long a read is tried again. One fails while a watch is setting up its log or removing it.
const PATIENCE: Duration = Duration::from_millis(500);

/// A missing store reads as an empty one.
pub struct Reader {
    folder: PathBuf,
}

impl Reader {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into() }
    }

    /// The incidents that were still open at `since`, or opened later.
    pub fn incidents(&self, since: SystemTime) -> Result<History, StoreError> {
        self.read(|connection| incidents::since(connection, since))
    }

    /// An incident with its evidence.
    pub fn incident(&self, id: u64) -> Result<Option<(Incident, Option<Value>)>, StoreError> {
        self.read(|connection| incidents::get(connection, id))
    }

    pub fn statistics(&self) -> Result<Vec<(FunctionKey, CallStatistics)>, StoreError> {
        self.read(statistics::all)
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
        Ok(connection)
    }
}
