//! Several processes on one store, and their sudden deaths.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::{env, thread};

use super::*;

const WRITE_INTO: &str = "LOOPMON_TEST_WRITE_INTO";

/// Runs the calling test again in a process of its own, where [`WRITE_INTO`] is set.
fn writer_process(folder: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    command.env(WRITE_INTO, folder).stdout(Stdio::null());
    command
}

#[test]
fn watches_that_start_together_lose_nothing_beside_a_reader() {
    if let Some(folder) = env::var_os(WRITE_INTO) {
        // Opening and closing again and again makes the log come and go under the reader.
        for _ in 0..25 {
            let mut recorder = Recorder::open(&folder).unwrap();
            recorder.record(&mut new_incident(std::process::id().cast_signed()), None);
            recorder.save_statistics(calls(10));
            let warnings = recorder.close();
            assert!(!warnings.iter().any(|warning| warning.contains("not saved")), "{warnings:?}");
        }
        return;
    }
    let folder = tempdir().unwrap();
    let mut writers: Vec<_> = (0..3).map(|_| writer_process(folder.path()).spawn().unwrap()).collect();
    let mut seen = 0;
    while writers.iter_mut().any(|writer| writer.try_wait().unwrap().is_none()) {
        let now = stored_incidents(folder.path()).len();
        assert!(now >= seen);
        seen = now;
    }
    assert!(writers.iter_mut().all(|writer| writer.wait().unwrap().success()));
    assert_eq!((stored_incidents(folder.path()).len(), stored_calls(folder.path())), (75, 750));
}

#[test]
fn sigkill_in_mid_write_loses_nothing_that_was_recorded() {
    let evidence = json!("e".repeat(200_000));
    if let Some(folder) = env::var_os(WRITE_INTO) {
        let mut recorder = Recorder::open(folder).unwrap();
        loop {
            let mut incident = new_incident(7);
            recorder.record(&mut incident, Some(&evidence));
            // This also ends the loop, with a panic, should the test die first.
            eprintln!("{}", incident.id);
        }
    }
    let folder = tempdir().unwrap();
    for round in 0..10 {
        let mut writer = writer_process(folder.path()).stderr(Stdio::piped()).spawn().unwrap();
        let mut ids = BufReader::new(writer.stderr.take().unwrap()).lines();
        let recorded: u64 = ids.nth(round * 3).unwrap().unwrap().parse().unwrap();
        writer.kill().unwrap();
        writer.wait().unwrap();
        if round % 2 == 1 {
            // As in a backup, which needs only the database and its log.
            fs::remove_file(folder.path().join("loopmon.db-shm")).unwrap();
        }

        let before = snapshot(folder.path());
        let last = stored_incidents(folder.path()).len() as u64;
        assert!(last >= recorded);
        assert!(stored_evidence(folder.path(), last).as_ref() == Some(&evidence));
        assert!(snapshot(folder.path()) == before);
    }
}

#[test]
fn an_id_that_was_taken_during_an_outage_overwrites_nothing() {
    let folder = tempdir().unwrap();
    let (mut ours, mut theirs) = (Recorder::open(&folder).unwrap(), Recorder::open(&folder).unwrap());
    let (mut delayed, mut other, mut next) = (new_incident(7), new_incident(8), new_incident(9));
    let lock = sql(folder.path(), "BEGIN IMMEDIATE");
    ours.record(&mut delayed, None);
    assert_warns_once(&mut ours, "locked by another program");
    drop(lock);
    theirs.record(&mut other, None);
    assert_eq!((delayed.id, other.id), (1, 1));

    ours.retry();
    assert!(ours.take_warnings()[0].ends_with("stored 1 as 2"));
    delayed.outcome = Outcome::Ended;
    ours.record(&mut delayed, None);
    ours.record(&mut next, None);
    assert_eq!(stored_incidents(folder.path()), [other, Incident { id: 2, ..delayed }, next]);
}
