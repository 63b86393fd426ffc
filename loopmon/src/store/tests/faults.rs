//! Stores that are damaged, newer, insecure or unwritable.

use std::fs::Permissions;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};

use tempfile::TempDir;

use super::*;
use crate::store::backlog::MAX_INCIDENTS;

fn used_store() -> TempDir {
    let folder = tempdir().unwrap();
    Recorder::open(&folder).unwrap().record(&mut new_incident(7), None);
    folder
}

#[track_caller]
fn assert_refused_untouched(folder: &Path, expected: &str) {
    let before = snapshot(folder);
    let errors = [Recorder::open(folder).err(), Reader::new(folder).incidents(UNIX_EPOCH).err()];
    for message in errors.map(|error| error.expect("it was accepted").to_string()) {
        assert!(message.contains(expected) && message.contains("--state-dir"), "{message}");
    }
    assert!(snapshot(folder) == before);
}

#[test]
fn a_damaged_store_is_refused() {
    let damages: [fn(&fs::File); 3] = [
        |file| file.write_all_at(b"this is no database", 0).unwrap(),
        |file| file.write_all_at(&[0xff; 1 << 15], 4096).unwrap(),
        |file| file.set_len(6000).unwrap(),
    ];
    for damage in damages {
        let folder = used_store();
        damage(&fs::File::options().write(true).open(folder.path().join("loopmon.db")).unwrap());
        assert_refused_untouched(folder.path(), "is damaged");
    }
    let folder = used_store();
    sql(folder.path(), "DROP TABLE incidents");
    assert_refused_untouched(folder.path(), "no such table");
}

#[test]
fn another_programs_database_is_refused() {
    let folder = tempdir().unwrap();
    sql(folder.path(), "CREATE TABLE recipes (name)");
    assert_refused_untouched(folder.path(), "not loopmon's database");
}

#[test]
fn a_newer_store_is_refused() {
    let folder = used_store();
    sql(folder.path(), "PRAGMA user_version = 99");
    assert_refused_untouched(folder.path(), "newer loopmon (format 99");
}

#[test]
fn a_store_that_is_upgraded_in_mid_watch_is_left_alone() {
    let folder = used_store();
    let mut recorder = Recorder::open(&folder).unwrap();
    sql(folder.path(), "PRAGMA user_version = 99");
    // The shared index holds only the connections' bookkeeping.
    let contents =
        || ["loopmon.db", "loopmon.db-wal"].map(|name| fs::read(folder.path().join(name)).unwrap());
    let before = contents();
    recorder.save_statistics(calls(1));
    recorder.retry();
    assert_warns_once(&mut recorder, "newer loopmon");
    assert!(recorder.close()[0].contains("not saved"));
    assert!(contents() == before);
}

#[test]
fn a_store_that_is_deleted_in_mid_watch_is_made_again() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("state");
    let mut recorder = Recorder::open(&folder).unwrap();
    let mut incident = new_incident(7);
    recorder.record(&mut incident, None);
    fs::remove_dir_all(&folder).unwrap();
    recorder.record(&mut incident, None);
    assert_eq!(stored_incidents(&folder), [incident]);
}

#[test]
fn one_undecodable_incident_hides_no_other() {
    let folder = used_store();
    Recorder::open(&folder).unwrap().record(&mut new_incident(8), None);
    sql(
        folder.path(),
        "UPDATE incidents SET incident = iif(id = 1, '{}', json_set(incident, '$.added_later', 1))",
    );
    let rows = Reader::new(folder.path()).incidents(UNIX_EPOCH).unwrap().map(Result::unwrap);
    let decoded: Vec<_> = rows.map(|row| (row.id, row.decode().ok().map(|it| it.id))).collect();
    assert_eq!(decoded, [(1, None), (2, Some(2))]);
}

#[test]
fn what_others_can_write_is_refused() {
    for (name, mode) in [(".", 0o777), (".", 0o1777), ("loopmon.db", 0o666)] {
        let folder = used_store();
        fs::set_permissions(folder.path().join(name), Permissions::from_mode(mode)).unwrap();
        assert_refused_untouched(folder.path(), "chmod go-w");
    }
}

#[test]
fn an_ancestor_that_others_can_write_must_be_sticky() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("state");
    fs::create_dir(&folder).unwrap();
    fs::set_permissions(&parent, Permissions::from_mode(0o777)).unwrap();
    assert_refused_untouched(&folder, "other users can write");
    fs::set_permissions(&parent, Permissions::from_mode(0o1777)).unwrap();
    assert_eq!(Recorder::open(&folder).unwrap().close(), [""; 0]);
}

#[test]
fn the_folder_may_be_a_link_but_not_its_files() {
    let (store, other) = (used_store(), tempdir().unwrap());
    symlink(&store, other.path().join("link")).unwrap();
    assert_eq!(stored_incidents(&other.path().join("link")).len(), 1);

    fs::write(other.path().join("notes"), "keep").unwrap();
    symlink(other.path().join("notes"), store.path().join("loopmon.db-wal")).unwrap();
    assert_refused_untouched(store.path(), "not a regular file");
}

#[test]
fn an_unwritable_store_keeps_the_newest_records_until_it_can_be_written() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("state");
    fs::write(&folder, "a file is in the way").unwrap();
    let mut recorder = Recorder::open(&folder).unwrap();
    recorder.save_statistics(calls(2));
    recorder.save_statistics(calls(3));
    assert_warns_once(&mut recorder, "not a directory; run as root, or choose a writable folder");
    assert_eq!(recorder.statistics(&key()).unwrap().calls(), 5);

    let evidence = json!("e".repeat(20_000));
    let last = MAX_INCIDENTS as u64 + 10;
    for id in 1..=last {
        let mut incident = new_incident(7);
        recorder.record(&mut incident, Some(&evidence));
        recorder.record(&mut incident, None);
        assert_eq!(incident.id, id);
    }
    assert_warns_once(&mut recorder, "dropping the oldest");

    fs::remove_file(&folder).unwrap();
    recorder.retry();
    assert_warns_once(&mut recorder, "can be written again");
    assert_eq!((stored_incidents(&folder).len(), stored_calls(&folder)), (MAX_INCIDENTS, 5));
    let has_evidence = |id| stored_evidence(&folder, id).is_some();
    assert_eq!((has_evidence(11), has_evidence(last)), (false, true));
}
