//! The table of attached watches.

use rusqlite::{Connection, Transaction};

use super::error::Fault;
use crate::model::{WatchId, WatchSpec};

#[derive(Debug, Default)]
pub struct Attached {
    pub watches: Vec<(WatchId, WatchSpec)>,
    /// The highest id that was ever stored.
    pub last_id: WatchId,
}

pub fn all(connection: &Connection) -> Result<Attached, Fault> {
    // A reader does not migrate, so an older store may lack the table.
    if !connection.table_exists(None, "watches")? {
        return Ok(Attached::default());
    }
    let mut select = connection.prepare("SELECT id, watch FROM watches ORDER BY id")?;
    let rows = select.query_and_then([], |row| {
        let (id, json): (_, String) = row.try_into()?;
        Ok::<_, Fault>((id, serde_json::from_str(&json)?))
    })?;
    let last_id = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'watches'";
    Ok(Attached {
        watches: rows.collect::<Result<_, _>>()?,
        last_id: connection.query_row(last_id, [], |row| row.get(0))?,
    })
}

pub fn replace(transaction: &Transaction, watches: &[(WatchId, WatchSpec)]) -> Result<(), Fault> {
    transaction.execute("DELETE FROM watches", [])?;
    for (id, watch) in watches {
        transaction
            .execute("INSERT INTO watches (id, watch) VALUES (?, ?)", (id, serde_json::to_string(watch)?))?;
    }
    Ok(())
}
