//! The table of calls' statistics.

use std::time::SystemTime;

use rusqlite::{Connection, OptionalExtension, Transaction};

use super::error::Fault;
use super::schema::millis;
use crate::model::{CallStatistics, FunctionKey};

pub fn get(connection: &Connection, key: &FunctionKey) -> Result<Option<CallStatistics>, Fault> {
    let json: Option<String> = connection
        .prepare_cached("SELECT statistics FROM statistics WHERE (function, module, build) = (?, ?, ?)")?
        .query_row((&key.function, &key.module, &key.build), |row| row.get(0))
        .optional()?;
    Ok(json.as_deref().map(serde_json::from_str).transpose()?)
}

/// By function and module, and then the most recently used build first.
pub fn all(connection: &Connection) -> Result<Vec<(FunctionKey, CallStatistics)>, Fault> {
    let mut select = connection.prepare(
        "SELECT function, module, build, statistics FROM statistics ORDER BY function, module, saved_ms DESC",
    )?;
    let rows = select.query_and_then([], |row| {
        let (function, module, build, json): (_, _, _, String) = row.try_into()?;
        Ok((FunctionKey { function, module, build }, serde_json::from_str(&json)?))
    })?;
    rows.collect()
}

/// Merges, so that watches of the same function add to each other's calls.
pub fn add(transaction: &Transaction, key: &FunctionKey, learned: &CallStatistics) -> Result<(), Fault> {
    let mut merged = get(transaction, key)?.unwrap_or_default();
    merged.merge(learned);
    let json = serde_json::to_string(&merged)?;
    transaction
        .prepare_cached(
            "REPLACE INTO statistics (function, module, build, saved_ms, statistics) VALUES (?, ?, ?, ?, ?)",
        )?
        .execute((&key.function, &key.module, &key.build, millis(SystemTime::now()), json))?;
    Ok(())
}
