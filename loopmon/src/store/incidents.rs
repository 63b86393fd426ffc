//! The table of incidents.

use std::time::SystemTime;

use rusqlite::{Connection, OptionalExtension, Transaction};
use serde_json::Value;

use super::error::Fault;
use super::schema::millis;
use crate::model::{Incident, Outcome};

#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct History {
    /// Oldest first.
    pub incidents: Vec<Incident>,
    /// The ids of incidents that could not be decoded. One of those must not hide the rest.
    pub undecodable: Vec<u64>,
}

pub fn since(connection: &Connection, since: SystemTime) -> Result<History, Fault> {
    let mut select =
        connection.prepare("SELECT id, incident FROM incidents WHERE last_seen_ms >= ? ORDER BY id")?;
    let mut history = History::default();
    for row in select.query_map([millis(since)], |row| <(i64, String)>::try_from(row))? {
        let (id, json) = row?;
        match decode(id, &json) {
            Ok(incident) => history.incidents.push(incident),
            Err(_) => history.undecodable.push(id.cast_unsigned()),
        }
    }
    Ok(history)
}

pub fn open(connection: &Connection) -> Result<Vec<Incident>, Fault> {
    let mut select =
        connection.prepare("SELECT id, incident FROM incidents WHERE outcome = ? ORDER BY id")?;
    let rows = select.query_map([Outcome::StillLooping.to_string()], |row| <(i64, String)>::try_from(row))?;
    let rows = rows.collect::<Result<Vec<_>, _>>()?;
    Ok(rows.iter().filter_map(|(id, json)| decode(*id, json).ok()).collect())
}

/// An incident with its evidence.
pub fn get(connection: &Connection, id: u64) -> Result<Option<(Incident, Option<Value>)>, Fault> {
    let id = id.cast_signed();
    let row: Option<(String, Option<String>)> = connection
        .query_row("SELECT incident, evidence FROM incidents WHERE id = ?", [id], |row| row.try_into())
        .optional()?;
    let Some((json, evidence)) = row else { return Ok(None) };
    Ok(Some((decode(id, &json)?, evidence.as_deref().map(serde_json::from_str).transpose()?)))
}

fn decode(id: i64, json: &str) -> serde_json::Result<Incident> {
    Ok(Incident { id: id.cast_unsigned(), ..serde_json::from_str(json)? })
}

/// The highest id that was ever stored.
pub fn last_id(connection: &Connection) -> Result<u64, Fault> {
    let select = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'incidents'";
    Ok(connection.query_row(select, [], |row| row.get(0).map(i64::cast_unsigned))?)
}

/// Replaces the stored version of an incident, if there is one.
///
/// An id that was given out while the store was out of reach may since have gone to another
/// watch's incident, so the id alone does not identify a row.
pub fn update(transaction: &Transaction, incident: &Incident, evidence: Option<&str>) -> Result<bool, Fault> {
    let changed = transaction.execute(
        "UPDATE incidents
         SET last_seen_ms = ?, fingerprint = ?, outcome = ?, incident = ?, evidence = coalesce(?, evidence)
         WHERE opened_ms = ? AND pid = ? AND tid = ? AND ? IN (id, announced_id)",
        (
            last_seen_ms(incident),
            &incident.fingerprint,
            incident.outcome.to_string(),
            serde_json::to_string(incident)?,
            evidence,
            millis(incident.opened),
            incident.pid.0,
            incident.thread.tid.0,
            incident.id.cast_signed(),
        ),
    )?;
    Ok(changed > 0)
}

/// Stores a new incident under `id`, and returns false if that is taken.
pub fn insert(
    transaction: &Transaction,
    id: u64,
    incident: &Incident,
    evidence: Option<&str>,
) -> Result<bool, Fault> {
    let added = transaction.execute(
        "INSERT INTO incidents
             (id, announced_id, opened_ms, last_seen_ms, pid, tid, fingerprint, outcome, incident, evidence)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
        (
            id.cast_signed(),
            incident.id.cast_signed(),
            millis(incident.opened),
            last_seen_ms(incident),
            incident.pid.0,
            incident.thread.tid.0,
            &incident.fingerprint,
            incident.outcome.to_string(),
            serde_json::to_string(incident)?,
            evidence,
        ),
    )?;
    Ok(added > 0)
}

fn last_seen_ms(incident: &Incident) -> i64 {
    millis(incident.opened).saturating_add(incident.duration_ms as i64)
}
