//! Deletes what is too old to keep. SQLite reuses the space.

use std::time::SystemTime;

use rusqlite::Transaction;

use super::error::Fault;
use super::schema::millis;

/// Whatever their age, so that a storm cannot fill the disk.
const MOST_INCIDENTS: u32 = 10_000;

pub fn prune(transaction: &Transaction, before: SystemTime) -> Result<(), Fault> {
    transaction.execute("DELETE FROM incidents WHERE last_seen_ms < ?", [millis(before)])?;
    transaction.execute(
        "DELETE FROM incidents WHERE id <= (SELECT id FROM incidents ORDER BY id DESC LIMIT 1 OFFSET ?)",
        [MOST_INCIDENTS],
    )?;
    transaction.execute("DELETE FROM statistics WHERE saved_ms < ?", [millis(before)])?;
    Ok(())
}
