//! A connection that writes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use super::error::Fault;
use super::{StoreError, folder, schema};

/// Short, because the watch stands still meanwhile. What is not written is tried again.
const BUSY_TIMEOUT: Duration = Duration::from_millis(100);
/// The log is cut back to this, or it would keep the size of the largest change that it ever held.
const KEPT_LOG_BYTES: i64 = 8 << 20;

pub struct Writer {
    connection: Connection,
    file: PathBuf,
    inode: Option<u64>,
}

impl Writer {
    /// Creates the store, or brings it up to date.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let file = folder::create(folder)?;
        let deadline = Instant::now() + BUSY_TIMEOUT;
        loop {
            match connect(&file).map_err(|fault| fault.writing(&file)) {
                // The switch to a write-ahead log does not wait for a lock by itself.
                Err(StoreError::Busy { .. }) if Instant::now() < deadline => thread::sleep(BUSY_TIMEOUT / 20),
                connection => return Ok(Self { connection: connection?, inode: inode(&file), file }),
            }
        }
    }

    /// False once the file was deleted or replaced: SQLite would go on writing where nobody can read.
    pub fn is_current(&self) -> bool {
        inode(&self.file) == self.inode
    }

    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T, StoreError> {
        query(&self.connection).map_err(|fault| fault.reading(&self.file))
    }

    /// Makes all of the changes, or none.
    pub fn write<T>(
        &mut self,
        change: impl FnOnce(&Transaction) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        let attempt = || {
            let transaction = self.connection.transaction()?;
            // A newer loopmon may have migrated the store since it was opened.
            schema::version(&transaction)?;
            let result = change(&transaction)?;
            transaction.commit()?;
            Ok(result)
        };
        attempt().map_err(|fault: Fault| fault.writing(&self.file))
    }

    /// Closes without copying the log into the database, which would modify it.
    pub fn abandon(self) {
        // This fails only for an option that SQLite does not know.
        let _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    }
}

fn connect(file: &Path) -> Result<Connection, Fault> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NOFOLLOW;
    let mut connection = Connection::open_with_flags(file, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // Taking the write lock first keeps a read, merge and write from losing another watch's calls.
    connection.set_transaction_behavior(TransactionBehavior::Immediate);
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    schema::version(&connection)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.pragma_update(None, "journal_size_limit", KEPT_LOG_BYTES)?;
    // With a log, NORMAL loses nothing to a SIGKILL, and to a power cut only the last few writes.
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    schema::migrate(&mut connection)?;
    Ok(connection)
}

fn inode(file: &Path) -> Option<u64> {
    fs::metadata(file).ok().map(|metadata| metadata.ino())
}
