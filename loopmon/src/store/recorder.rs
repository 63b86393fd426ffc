//! A watch's side of the store. Once it is open, no failure of the store reaches the watch.

use std::mem::{self, Discriminant};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rusqlite::{Connection, Transaction};
use serde_json::Value;

use super::backlog::{Backlog, Unwritten};
use super::error::Fault;
use super::writer::Writer;
use super::{Reader, StoreError, incidents, retention, schema, statistics, watches};
use crate::model::{CallStatistics, FunctionKey, Incident, WatchId, WatchSpec};

pub struct Recorder {
    folder: PathBuf,
    writer: Option<Writer>,
    /// The store was checked for damage, and nothing has cast doubt on it since.
    verified: bool,
    /// A reader got through when last tried. One that cannot is slow to give up.
    readable: bool,
    backlog: Backlog,
    /// The highest incident id known to be in use, here or in the store.
    last_id: u64,
    /// The kind of failure that the user was last told of, while it lasts.
    trouble: Option<Discriminant<StoreError>>,
    overflowed: bool,
    pub(super) most_bytes: u64,
    /// The user was told that the store has reached that size.
    has_shed: bool,
    warnings: Vec<String>,
}

impl Recorder {
    /// Fails only for a store that is damaged, newer or insecure. Other trouble becomes a warning.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, StoreError> {
        let mut recorder = Self {
            folder: folder.as_ref().into(),
            writer: None,
            verified: false,
            readable: true,
            backlog: Backlog::default(),
            last_id: 0,
            trouble: None,
            overflowed: false,
            most_bytes: retention::MOST_BYTES,
            has_shed: false,
            warnings: Vec::new(),
        };
        match recorder.connect() {
            Ok(writer) => recorder.writer = Some(writer),
            Err(error) if error.is_refusal() => return Err(error),
            Err(error) => recorder.failed(&error),
        }
        Ok(recorder)
    }

    /// For the agent, which nobody is there to restart, and which must go on guarding.
    pub fn open_or_start_afresh(folder: &Path) -> Result<Self, StoreError> {
        let (path, cause) = match Self::open(folder) {
            Err(StoreError::Damaged { path, cause }) => (path, cause),
            opened => return opened,
        };
        let aside = super::folder::set_aside(&path).map_err(|error| StoreError::writing(&path, &error))?;
        let mut recorder = Self::open(folder)?;
        recorder.warnings.push(format!(
            "the store {} is damaged ({cause}). It was moved to {} as it is, and a new one was begun. Watches that \
             were attached must be attached again",
            path.display(),
            aside.display()
        ));
        Ok(recorder)
    }

    /// What is known of a function, including what could not be written yet.
    pub fn statistics(&self, key: &FunctionKey) -> Option<CallStatistics> {
        let mut known = self.recall(|connection| statistics::get(connection, key));
        if let Some(unwritten) = self.backlog.statistics.get(key) {
            known.get_or_insert_default().merge(unwritten);
        }
        known
    }

    /// Its routes and places.
    pub fn statistics_of_watch(&self, name: &str) -> Vec<(FunctionKey, CallStatistics)> {
        self.recall(|connection| statistics::of_watch(connection, name))
    }

    /// After a failure the watch starts untrained, and the next write reports it.
    fn recall<T: Default>(&self, query: impl Fn(&rusqlite::Connection) -> Result<T, Fault>) -> T {
        match &self.writer {
            Some(writer) => writer.read(query).unwrap_or_default(),
            None if self.readable => Reader::new(&self.folder).read(query).unwrap_or_default(),
            None => T::default(),
        }
    }

    /// Adds newly learned calls to the stored ones. The caller must not hand the same calls in again.
    pub fn save_statistics(&mut self, learned: Vec<(FunctionKey, CallStatistics)>) {
        for (key, statistics) in learned {
            self.backlog.add_statistics(key, &statistics);
        }
        self.retry();
    }

    /// Stores a new incident and gives it its id, or updates a known one, whose `opened`, pid and
    /// tid must not have changed. Without `evidence`, what was given earlier is kept.
    pub fn record(&mut self, incident: &mut Incident, evidence: Option<&Value>) {
        let evidence = evidence.map(Value::to_string);
        if incident.id == 0 {
            let stored = self.insert(incident, evidence.as_deref());
            incident.id = stored.unwrap_or(self.last_id + 1);
            self.last_id = incident.id;
            if stored.is_none() {
                self.backlog.add_incident(incident.clone(), evidence);
                return self.trim();
            }
        } else {
            self.backlog.add_incident(incident.clone(), evidence);
        }
        self.retry();
    }

    pub fn save_watches(&mut self, attached: Vec<(WatchId, WatchSpec)>) {
        self.backlog.watches = Some(attached);
        self.retry();
    }

    pub fn prune(&mut self, before: SystemTime) {
        self.write(|transaction| retention::prune(transaction, before));
    }

    /// Nothing waits in memory.
    pub fn is_well(&self) -> bool {
        self.trouble.is_none()
    }

    /// Writes what could not be written before. It costs nothing while the store is well.
    pub fn retry(&mut self) {
        if self.backlog.is_empty() && self.trouble.is_none() {
            return;
        }
        let (backlog, last_id) = (mem::take(&mut self.backlog), self.last_id);
        let Some(renumbered) = self.write(|transaction| write_backlog(transaction, &backlog, last_id)) else {
            self.backlog = backlog;
            return self.trim();
        };
        for &(_, stored) in &renumbered {
            self.last_id = self.last_id.max(stored);
        }
        if !renumbered.is_empty() {
            let moves: Vec<_> = renumbered.iter().map(|(old, new)| format!("{old} as {new}")).collect();
            self.warnings
                .push(format!("some incidents' ids were taken meanwhile: stored {}", moves.join(", ")));
        }
        if self.trouble.take().is_some() {
            self.warnings.push(format!("the store in {} can be written again", self.folder.display()));
        }
        self.overflowed = false;
    }

    /// What the user should hear: one message for each change of state, not for each failure.
    pub fn take_warnings(&mut self) -> Vec<String> {
        mem::take(&mut self.warnings)
    }

    /// Tries once more, and returns the last warnings, which say what is lost.
    pub fn close(mut self) -> Vec<String> {
        self.retry();
        if !self.backlog.is_empty() {
            self.warnings.push(format!(
                "not saved in {}: {} incident(s), and the calls of {} function(s)",
                self.folder.display(),
                self.backlog.incidents.len(),
                self.backlog.statistics.len()
            ));
        }
        self.warnings
    }

    /// Chooses the id under the write lock, so that no other watch takes the same one.
    fn insert(&mut self, incident: &Incident, evidence: Option<&str>) -> Option<u64> {
        let last_id = self.last_id;
        self.write(|transaction| {
            let id = last_id.max(incidents::last_id(transaction)?) + 1;
            incidents::insert(transaction, id, &Incident { id, ..incident.clone() }, evidence)?;
            Ok(id)
        })
    }

    fn write<T>(&mut self, change: impl FnOnce(&Transaction) -> Result<T, Fault>) -> Option<T> {
        if let Some(stale) = self.writer.take_if(|writer| !writer.is_current()) {
            stale.abandon();
            self.verified = false;
        }
        let writer = self.writer.take().map_or_else(|| self.connect(), Ok);
        let change = |transaction: &Transaction| retention::within(self.most_bytes, transaction, change);
        let result = writer.and_then(|writer| self.writer.insert(writer).write(change));
        let (result, has_shed) = result.inspect_err(|error| self.failed(error)).ok()?;
        if has_shed && !mem::replace(&mut self.has_shed, true) {
            self.warnings.push(format!(
                "the store in {} has reached its limit of {} MB, so the oldest evidence makes room for new records",
                self.folder.display(),
                self.most_bytes / 1_000_000
            ));
        }
        Some(result)
    }

    /// Checks the store through a reader first, because a writer modifies it just by closing.
    fn connect(&mut self) -> Result<Writer, StoreError> {
        if !self.verified && self.readable {
            match Reader::new(&self.folder).read(verify) {
                Ok(last_id) => self.trust(last_id),
                // Opening it for writing finds the better explanation, or repairs a half-made index.
                Err(StoreError::Unreadable { .. }) => self.readable = false,
                Err(error) => return Err(error),
            }
        }
        let writer = Writer::open(&self.folder)?;
        self.readable = true;
        if !self.verified {
            match writer.read(verify) {
                Ok(last_id) => self.trust(last_id),
                Err(error) => {
                    writer.abandon();
                    return Err(error);
                }
            }
        }
        Ok(writer)
    }

    fn trust(&mut self, last_stored_id: u64) {
        self.verified = true;
        self.last_id = self.last_id.max(last_stored_id);
    }

    fn failed(&mut self, error: &StoreError) {
        if error.is_refusal() {
            self.verified = false;
            self.readable = true;
            if let Some(writer) = self.writer.take() {
                writer.abandon();
            }
        } else if !matches!(error, StoreError::Busy { .. }) {
            // A file that SQLite could only open for reading stays so until it is opened again.
            self.writer = None;
        }
        let kind = Some(mem::discriminant(error));
        if mem::replace(&mut self.trouble, kind) != kind {
            self.warnings.push(format!("{error}. Watching goes on, and its records wait in memory"));
        }
    }

    fn trim(&mut self) {
        if self.backlog.trim() && !mem::replace(&mut self.overflowed, true) {
            self.warnings.push("too many records are waiting for the store: dropping the oldest".into());
        }
    }
}

/// Returns a sound store's last incident id.
fn verify(connection: &Connection) -> Result<u64, Fault> {
    schema::verify(connection)?;
    incidents::last_id(connection)
}

/// Returns the old and new id of each incident whose id had been taken.
fn write_backlog(
    transaction: &Transaction,
    backlog: &Backlog,
    last_id: u64,
) -> Result<Vec<(u64, u64)>, Fault> {
    let mut renumbered = Vec::new();
    for Unwritten { incident, evidence } in backlog.incidents.values() {
        let evidence = evidence.as_deref();
        if !incidents::update(transaction, incident, evidence)?
            && !incidents::insert(transaction, incident.id, incident, evidence)?
        {
            let id = last_id.max(incidents::last_id(transaction)?) + 1;
            incidents::insert(transaction, id, incident, evidence)?;
            renumbered.push((incident.id, id));
        }
    }
    for (key, learned) in &backlog.statistics {
        statistics::add(transaction, key, learned)?;
    }
    if let Some(attached) = &backlog.watches {
        watches::replace(transaction, attached)?;
    }
    Ok(renumbered)
}
