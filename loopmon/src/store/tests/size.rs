//! The bounds on a page, and on the whole store.

use super::*;
use crate::store::incidents::{self, PAGE_BYTES};
use crate::store::statistics;

const LIMIT: u64 = 1_000_000;
const EVIDENCE_BYTES: usize = 100_000;

fn limited(folder: &Path) -> Recorder {
    let mut recorder = Recorder::open(folder).unwrap();
    recorder.most_bytes = LIMIT;
    recorder
}

/// As a watch does it: the evidence comes with the opening, and the outcome later.
fn record(recorder: &mut Recorder, count: usize, outcome: Outcome, evidence_bytes: usize) {
    for _ in 0..count {
        let mut incident = new_incident(7);
        recorder.record(&mut incident, Some(&json!("e".repeat(evidence_bytes))));
        recorder.record(&mut Incident { outcome, ..incident }, None);
    }
}

fn ids(folder: &Path) -> Vec<u64> {
    stored_incidents(folder).iter().map(|incident| incident.id).collect()
}

fn ids_with_evidence(folder: &Path) -> Vec<u64> {
    ids(folder).into_iter().filter(|&id| stored_evidence(folder, id).is_some()).collect()
}

fn file_bytes(folder: &Path) -> u64 {
    fs::metadata(folder.join("loopmon.db")).unwrap().len()
}

#[test]
fn pages_are_small_and_together_hold_each_row_once() {
    let folder = tempdir().unwrap();
    let mut recorder = Recorder::open(&folder).unwrap();
    record(&mut recorder, 200, Outcome::Ended, 10_000);
    for build in ["old", "new"] {
        let key =
            |function: u32| FunctionKey { function: function.to_string(), build: build.into(), ..key() };
        recorder.save_statistics((0..500).map(|function| (key(function), calls(1).remove(0).1)).collect());
    }
    let store = sql(folder.path(), "UPDATE statistics SET saved_ms = iif(build = 'old', 1, 2)");

    let page = incidents::page(&store, UNIX_EPOCH, 0).unwrap();
    assert!(page.len() < 200 && page.iter().map(|row| row.json.len()).sum::<usize>() < 2 * PAGE_BYTES);
    assert!(statistics::page(&store, None).unwrap().len() < 200);
    assert_eq!((ids(folder.path()), stored_calls(folder.path())), (Vec::from_iter(1..=200), 1000));
    let builds = Reader::new(folder.path()).statistics().unwrap().map(|row| row.unwrap().0.build);
    assert_eq!(builds.collect::<Vec<_>>(), ["new", "old"].repeat(500));
}

#[test]
fn the_oldest_evidence_goes_first_and_an_open_incidents_stays() {
    let folder = tempdir().unwrap();
    let mut recorder = limited(folder.path());
    record(&mut recorder, 1, Outcome::StillLooping, EVIDENCE_BYTES);
    record(&mut recorder, 29, Outcome::Ended, EVIDENCE_BYTES);
    assert_warns_once(&mut recorder, "limit of 1 MB");
    recorder.close();

    assert_eq!(ids(folder.path()), Vec::from_iter(1..=30));
    assert_eq!(ids_with_evidence(folder.path()), [1, 24, 25, 26, 27, 28, 29, 30]);
    assert!(file_bytes(folder.path()) < LIMIT + 2 * EVIDENCE_BYTES as u64);
}

#[test]
fn the_oldest_incidents_go_next_but_never_an_open_one() {
    let folder = tempdir().unwrap();
    let mut recorder = limited(folder.path());
    recorder.save_statistics(calls(3));
    record(&mut recorder, 20, Outcome::StillLooping, EVIDENCE_BYTES);
    record(&mut recorder, 800, Outcome::Ended, 10);
    recorder.close();

    let ids = ids(folder.path());
    let (open, ended) = ids.split_at(20);
    assert_eq!(open, Vec::from_iter(1..=20));
    assert!((21..520).contains(&(ended[0] - 1)) && ended == Vec::from_iter(ended[0]..=820), "{ended:?}");
    assert_eq!(stored_calls(folder.path()), 3);
    assert!(file_bytes(folder.path()) < LIMIT + 2 * EVIDENCE_BYTES as u64);
}

#[test]
fn a_store_that_is_larger_already_opens_whole_and_stops_growing() {
    let folder = tempdir().unwrap();
    record(&mut Recorder::open(&folder).unwrap(), 30, Outcome::Ended, EVIDENCE_BYTES);
    let before = file_bytes(folder.path());

    let mut recorder = limited(folder.path());
    recorder.prune(UNIX_EPOCH);
    assert_eq!(ids_with_evidence(folder.path()), Vec::from_iter(1..=30));
    record(&mut recorder, 10, Outcome::Ended, EVIDENCE_BYTES);
    recorder.close();
    assert_eq!(ids(folder.path()).len(), 40);
    assert!(file_bytes(folder.path()) < before + 2 * EVIDENCE_BYTES as u64);
}
