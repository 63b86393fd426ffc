//! The table of calls' statistics.

use std::time::SystemTime;

use rusqlite::{Connection, OptionalExtension, Transaction};

use super::error::Fault;
use super::schema::millis;
use crate::model::{CallStatistics, FunctionKey};

const FUNCTIONS_PER_PAGE: u32 = 64;

pub fn get(connection: &Connection, key: &FunctionKey) -> Result<Option<CallStatistics>, Fault> {
    let json: Option<String> = connection
        .prepare_cached("SELECT statistics FROM statistics WHERE (function, module, build) = (?, ?, ?)")?
        .query_row((&key.function, &key.module, &key.build), |row| row.get(0))
        .optional()?;
    Ok(json.as_deref().map(serde_json::from_str).transpose()?)
}

/// The latest of its routes and places.
pub fn of_watch(connection: &Connection, name: &str) -> Result<Vec<(FunctionKey, CallStatistics)>, Fault> {
    let mut select = connection.prepare_cached(
        "SELECT function, build, statistics FROM statistics WHERE module = ? AND build IN (?, ?, ?)
         ORDER BY saved_ms DESC LIMIT 1500",
    )?;
    let wanted = [name, FunctionKey::ROUTE, FunctionKey::HELD, FunctionKey::RECOVERED];
    let rows = select.query_and_then(wanted, |row| {
        let (function, build, json): (_, _, String) = row.try_into()?;
        Ok((FunctionKey { function, module: name.into(), build }, serde_json::from_str(&json)?))
    })?;
    rows.collect()
}

/// A page has every build of its functions, so that a save between two pages moves no row past the reader.
pub fn page(
    connection: &Connection,
    after: Option<&FunctionKey>,
) -> Result<Vec<(FunctionKey, CallStatistics)>, Fault> {
    let mut select = connection.prepare(&format!(
        "SELECT function, module, build, statistics FROM statistics WHERE (function, module) IN (
             SELECT DISTINCT function, module FROM statistics WHERE (function, module) {} (?, ?)
             ORDER BY function, module LIMIT {FUNCTIONS_PER_PAGE}
         ) ORDER BY function, module, saved_ms DESC",
        if after.is_some() { ">" } else { ">=" }
    ))?;
    let after = after.map_or(["", ""], |key| [&key.function, &key.module]);
    let rows = select.query_and_then(after, |row| {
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
