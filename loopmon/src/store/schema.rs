//! The store's format. A released migration is never edited: add another.

use std::time::{SystemTime, UNIX_EPOCH};

use rusqlite::Connection;
use rusqlite_migration::{M, Migrations};

use super::error::Fault;

const MIGRATIONS: &[M] = &[M::up(include_str!("version1.sql")), M::up(include_str!("version2.sql"))];
pub const VERSION: i64 = MIGRATIONS.len() as i64;
/// "loop" in ASCII. It tells a store from some other program's database.
const APPLICATION_ID: i64 = 0x6c6f_6f70;

/// The format of a store that this program can use; 0 for an empty file.
pub fn version(connection: &Connection) -> Result<i64, Fault> {
    let (version, application, objects): (i64, i64, i64) = connection.query_row(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_user_version, pragma_application_id",
        [],
        |row| row.try_into(),
    )?;
    match (version, application) {
        _ if version > VERSION => Err(Fault::Newer(version)),
        (0, 0) if objects == 0 => Ok(0),
        (1.., APPLICATION_ID) => Ok(version),
        _ => Err(Fault::Damaged("it is not loopmon's database".into())),
    }
}

pub fn migrate(connection: &mut Connection) -> Result<(), Fault> {
    match Migrations::from_slice(MIGRATIONS).to_latest(connection) {
        Ok(()) => Ok(()),
        // Another watch that started at the same moment got there first.
        Err(_) if version(connection)? == VERSION => Ok(()),
        Err(rusqlite_migration::Error::RusqliteError { err, .. }) => Err(err.into()),
        Err(error) => Err(Fault::Damaged(error.to_string())),
    }
}

/// Reads every page, so that damage is found before anything is written.
pub fn verify(connection: &Connection) -> Result<(), Fault> {
    let finding: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if finding != "ok" {
        return Err(Fault::Damaged(finding.lines().last().unwrap_or_default().into()));
    }
    connection.prepare("SELECT incident, statistics FROM incidents, statistics")?;
    Ok(())
}

/// A time as the columns hold it.
pub fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
