//! The store's behaviour, on real files.

mod as_root;
mod faults;
mod sharing;
mod size;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::iter::repeat_n;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::tempdir;

use super::{Reader, Recorder};
use crate::model::{CallStatistics, FunctionKey, Incident, Outcome, Pid};

fn new_incident(pid: i32) -> Incident {
    Incident { id: 0, pid: Pid(pid), outcome: Outcome::StillLooping, ..crate::example_incident() }
}

fn key() -> FunctionKey {
    FunctionKey { function: "calc1".into(), module: "api-server".into(), build: "9f3a".into() }
}

fn calls(count: usize) -> Vec<(FunctionKey, CallStatistics)> {
    vec![(key(), repeat_n(Duration::from_millis(5), count).collect())]
}

fn stored_incidents(folder: &Path) -> Vec<Incident> {
    Reader::new(folder)
        .incidents(UNIX_EPOCH)
        .unwrap()
        .map(|stored| stored.unwrap().decode().unwrap())
        .collect()
}

fn stored_evidence(folder: &Path, id: u64) -> Option<Value> {
    let (_, evidence) = Reader::new(folder).incident(id).unwrap().unwrap();
    evidence.map(|text| serde_json::from_str(&text).unwrap())
}

fn stored_calls(folder: &Path) -> u64 {
    Reader::new(folder).statistics().unwrap().map(|stored| stored.unwrap().1.calls()).sum()
}

fn sql(folder: &Path, statements: &str) -> Connection {
    let connection = Connection::open(folder.join("loopmon.db")).unwrap();
    connection.execute_batch(statements).unwrap();
    connection
}

/// Every file's contents.
fn snapshot(folder: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

#[track_caller]
fn assert_warns_once(recorder: &mut Recorder, expected: &str) {
    let warnings = recorder.take_warnings();
    assert!(matches!(&warnings[..], [only] if only.contains(expected)), "{warnings:?}");
}

#[test]
fn an_incident_is_updated_in_place_and_keeps_its_evidence() {
    let folder = tempdir().unwrap();
    let mut recorder = Recorder::open(&folder).unwrap();
    let mut incident = new_incident(7);
    recorder.record(&mut incident, Some(&json!({"bursts": 2})));
    incident.outcome = Outcome::Ended;
    recorder.record(&mut incident, None);

    assert_eq!(stored_incidents(folder.path()), [incident.clone()]);
    assert_eq!(Reader::new(folder.path()).incident(1).unwrap().unwrap().0, incident);
    assert_eq!(stored_evidence(folder.path(), 1), Some(json!({"bursts": 2})));
    assert_eq!(recorder.close(), [""; 0]);
}

#[test]
fn a_later_watch_goes_on_where_the_last_one_stopped() {
    let folder = tempdir().unwrap();
    let mut first = new_incident(7);
    let mut recorder = Recorder::open(&folder).unwrap();
    recorder.record(&mut first, None);
    recorder.save_statistics(calls(3));
    drop(recorder);

    let mut recorder = Recorder::open(&folder).unwrap();
    assert_eq!(recorder.statistics(&key()), Some(calls(3).remove(0).1));
    assert_eq!(recorder.statistics(&FunctionKey { build: "another".into(), ..key() }), None);
    let mut second = new_incident(8);
    first.outcome = Outcome::EndedByOther;
    recorder.record(&mut second, None);
    recorder.record(&mut first, None);
    assert_eq!(second.id, 2);
    assert_eq!(stored_incidents(folder.path()), [first, second]);
}

#[test]
fn what_it_creates_is_private() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("new/state ?#%41");
    let mut recorder = Recorder::open(&folder).unwrap();
    recorder.save_statistics(calls(1));
    let mode = |name| fs::metadata(folder.join(name)).unwrap().mode() & 0o777;
    assert_eq!(
        [".", "loopmon.db", "loopmon.db-wal", "loopmon.db-shm"].map(mode),
        [0o700, 0o600, 0o600, 0o600]
    );
    assert_eq!(stored_calls(&folder), 1);
}

#[test]
fn readers_create_nothing() {
    let folder = tempdir().unwrap();
    assert_eq!(stored_incidents(&folder.path().join("missing")), []);
    assert_eq!(stored_incidents(folder.path()), []);
    assert!(snapshot(folder.path()).is_empty());

    Recorder::open(&folder).unwrap().save_statistics(calls(2));
    let before = snapshot(folder.path());
    assert_eq!(stored_calls(folder.path()), 2);
    assert!(snapshot(folder.path()) == before);
}

#[test]
fn since_keeps_an_incident_that_was_still_open() {
    let folder = tempdir().unwrap();
    let mut incident = new_incident(7);
    Recorder::open(&folder).unwrap().record(&mut incident, None);
    let found = |seconds| {
        let since = incident.opened + Duration::from_secs(seconds);
        Reader::new(folder.path()).incidents(since).unwrap().count()
    };
    assert_eq!((found(3), found(4)), (1, 0));
}

/// The dump is a released format: never regenerate it.
#[test]
fn a_store_of_version_1_is_read_and_added_to() {
    let folder = tempdir().unwrap();
    sql(folder.path(), include_str!("../../../tests/data/store-version1.sql"));
    let (incident, _) = Reader::new(folder.path()).incident(1).unwrap().unwrap();
    assert_eq!((incident.pid, incident.outcome), (Pid(412), Outcome::Ended));
    assert_eq!(stored_evidence(folder.path(), 1), Some(json!({"markers": [], "bursts": []})));

    let mut recorder = Recorder::open(&folder).unwrap();
    let statistics = recorder.statistics(&key()).unwrap();
    assert_eq!(statistics.mean(), Duration::from_millis(25));
    assert_eq!(statistics.quantile(0.99), Duration::from_nanos(41_943_040));
    recorder.save_statistics(calls(1));
    recorder.record(&mut new_incident(7), None);
    assert_eq!((stored_incidents(folder.path()).len(), stored_calls(folder.path())), (3, 5));
}

/// This dump is a released format too.
#[test]
fn a_store_of_version_2_opens_whole_and_is_added_to() {
    let folder = tempdir().unwrap();
    sql(folder.path(), include_str!("../../../tests/data/store-version2.sql"));
    let mut recorder = Recorder::open(&folder).unwrap();
    recorder.record(&mut new_incident(7), None);
    assert_eq!(recorder.close(), [""; 0]);

    let reader = Reader::new(folder.path());
    assert_eq!(reader.open_incidents().unwrap()[0].id, 2);
    assert_eq!((stored_incidents(folder.path()).len(), stored_calls(folder.path())), (3, 80));
    let attached = reader.attached().unwrap();
    let [(_, watch)] = &attached.watches[..] else { panic!("it has one watch") };
    assert_eq!(json!(watch)["target"], json!({"exe": "/srv/api"}));
    assert_eq!(json!(watch)["policy"]["rate_limit"], "3/1m");
}
