//! The table of incidents.

use std::time::SystemTime;

use rusqlite::{Connection, OptionalExtension, Transaction};
use serde::de::IgnoredAny;

use super::error::Fault;
use super::schema::millis;
use crate::model::{Incident, Outcome};

/// A page ends with the incident that takes its text to this size.
pub const PAGE_BYTES: usize = 64 << 10;

/// It is decoded only when its turn comes, and a damaged one hides no other.
#[derive(Debug)]
pub struct StoredIncident {
    pub id: u64,
    pub(super) json: String,
}

impl StoredIncident {
    pub fn decode(&self) -> serde_json::Result<Incident> {
        decode(self.id.cast_signed(), &self.json)
    }
}

pub fn page(connection: &Connection, since: SystemTime, after: u64) -> Result<Vec<StoredIncident>, Fault> {
    // Through the index of times, SQLite would sort every later incident in memory for each page.
    let mut select = connection.prepare(
        "SELECT id, incident FROM incidents NOT INDEXED WHERE id > ? AND last_seen_ms >= ? ORDER BY id",
    )?;
    let mut rows = select.query([after.cast_signed(), millis(since)])?;
    let (mut page, mut bytes) = (Vec::new(), 0);
    while bytes < PAGE_BYTES
        && let Some(row) = rows.next()?
    {
        let (id, json): (i64, String) = row.try_into()?;
        bytes += json.len();
        page.push(StoredIncident { id: id.cast_unsigned(), json });
    }
    Ok(page)
}

pub fn open(connection: &Connection) -> Result<Vec<Incident>, Fault> {
    let mut select =
        connection.prepare("SELECT id, incident FROM incidents WHERE outcome = ? ORDER BY id")?;
    let rows = select.query_map([Outcome::StillLooping.to_string()], |row| <(i64, String)>::try_from(row))?;
    let rows = rows.collect::<Result<Vec<_>, _>>()?;
    Ok(rows.iter().filter_map(|(id, json)| decode(*id, json).ok()).collect())
}

pub fn get(connection: &Connection, id: u64) -> Result<Option<(Incident, Option<String>)>, Fault> {
    let id = id.cast_signed();
    let row: Option<(String, Option<String>)> = connection
        .query_row("SELECT incident, evidence FROM incidents WHERE id = ?", [id], |row| row.try_into())
        .optional()?;
    let Some((json, evidence)) = row else { return Ok(None) };
    // The evidence is checked but stays text, since a tree of it takes over ten times the memory.
    evidence.as_deref().map(serde_json::from_str::<IgnoredAny>).transpose()?;
    Ok(Some((decode(id, &json)?, evidence)))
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
