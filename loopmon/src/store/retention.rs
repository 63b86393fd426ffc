//! Deletes what is too old to keep, or has no room. SQLite reuses the space.

use std::time::SystemTime;

use rusqlite::{OptionalExtension, Transaction};

use super::error::Fault;
use super::schema::millis;

/// Whatever their age, so that a storm cannot fill the disk.
const MOST_INCIDENTS: u32 = 10_000;
/// This is room for all of those, and the evidence of over a thousand that have marked variables.
pub const MOST_BYTES: u64 = 500_000_000;

/// What makes room, in order. Each statement drops the oldest of its kind whose rowid is above `?1`, and
/// returns that rowid. None deletes an open incident, which a restarted agent has to take up.
const SHEDDING: [&str; 4] = [
    "UPDATE incidents SET evidence = NULL WHERE id = (
         SELECT min(id) FROM incidents WHERE id > ?1 AND outcome != 'still_looping' AND evidence IS NOT NULL
     ) RETURNING id",
    // A watch that ends before its loop leaves the incident open for good, so these alone could fill the store.
    "UPDATE incidents SET evidence = NULL WHERE id = (
         SELECT min(id) FROM incidents WHERE id > ?1 AND evidence IS NOT NULL
     ) RETURNING id",
    "DELETE FROM incidents WHERE id = (
         SELECT min(id) FROM incidents WHERE id > ?1 AND outcome != 'still_looping'
     ) RETURNING id",
    // Each save gives a function a new rowid, so the lowest is the one that has gone unused for longest.
    "DELETE FROM statistics WHERE rowid = (SELECT min(rowid) FROM statistics WHERE rowid > ?1) RETURNING rowid",
];

pub fn prune(transaction: &Transaction, before: SystemTime) -> Result<(), Fault> {
    transaction.execute("DELETE FROM incidents WHERE last_seen_ms < ?", [millis(before)])?;
    transaction.execute(
        "DELETE FROM incidents WHERE id <= (SELECT id FROM incidents ORDER BY id DESC LIMIT 1 OFFSET ?)",
        [MOST_INCIDENTS],
    )?;
    transaction.execute("DELETE FROM statistics WHERE saved_ms < ?", [millis(before)])?;
    Ok(())
}

/// Makes a change, and then sheds what no longer fits in `most_bytes`. The flag is whether anything went.
///
/// A store that was larger already sheds only as much as the change added. Its file would not shrink, so
/// dropping more would lose evidence and gain no disk.
pub fn within<T>(
    most_bytes: u64,
    transaction: &Transaction,
    change: impl FnOnce(&Transaction) -> Result<T, Fault>,
) -> Result<(T, bool), Fault> {
    let room = most_bytes.max(used_bytes(transaction)?);
    let (result, mut has_shed) = (change(transaction)?, false);
    for statement in SHEDDING {
        let mut last = 0_i64;
        while used_bytes(transaction)? > room {
            let shed = transaction.prepare_cached(statement)?.query_row([last], |row| row.get(0));
            let Some(rowid) = shed.optional()? else { break };
            (last, has_shed) = (rowid, true);
        }
    }
    Ok((result, has_shed))
}

fn used_bytes(transaction: &Transaction) -> Result<u64, Fault> {
    let mut select = transaction.prepare_cached(
        "SELECT (page_count - freelist_count) * page_size
         FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
    )?;
    Ok(select.query_row([], |row| row.get(0).map(i64::cast_unsigned))?)
}
