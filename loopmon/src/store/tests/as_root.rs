//! Faults that only root can stage. Without root, pass `--skip as_root`.

use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use nix::sched::{CloneFlags, unshare};
use tempfile::TempDir;

use super::*;

/// A small tmpfs that only the calling thread sees, so that none is left behind.
struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        unshare(CloneFlags::CLONE_NEWNS).expect("mounting a tmpfs needs root");
        mount(&["--make-rprivate"], Path::new("/"));
        let folder = tempdir().unwrap();
        mount(&["-t", "tmpfs", "-o", "size=1m,mode=700", "tmpfs"], folder.path());
        Self(folder)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn fill(&self) {
        let mut ballast =
            fs::File::options().create(true).append(true).open(self.path().join("ballast")).unwrap();
        assert_eq!(io::copy(&mut io::repeat(1), &mut ballast).unwrap_err().kind(), ErrorKind::StorageFull);
    }

    fn free(&self) {
        // Removing it would free nothing while another test's fork holds it open.
        fs::write(self.path().join("ballast"), "").unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.path()).status();
    }
}

fn mount(arguments: &[&str], path: &Path) {
    assert!(Command::new("mount").args(arguments).arg(path).status().unwrap().success());
}

#[test]
fn a_disk_that_fills_in_mid_watch_loses_nothing_once_it_is_freed() {
    let disk = Disk::new();
    let mut recorder = Recorder::open(disk.path()).unwrap();
    let (mut early, mut late) = (new_incident(7), new_incident(8));
    recorder.record(&mut early, None);
    disk.fill();
    early.outcome = Outcome::Ended;
    for _ in 0..3 {
        recorder.record(&mut late, Some(&json!("e".repeat(200_000))));
        recorder.record(&mut early, None);
        recorder.save_statistics(calls(1));
    }
    assert_warns_once(&mut recorder, "the disk is full; free some space");
    assert_eq!(stored_incidents(disk.path()).len(), 1);

    disk.free();
    recorder.retry();
    assert_warns_once(&mut recorder, "can be written again");
    assert_eq!((stored_incidents(disk.path()), stored_calls(disk.path())), (vec![early, late], 3));
}

#[test]
fn a_watch_starts_on_a_full_disk_with_or_without_a_store() {
    let disk = Disk::new();
    for earlier in 0..2 {
        disk.fill();
        assert_eq!(stored_incidents(disk.path()).len() as u64, earlier);
        let mut recorder = Recorder::open(disk.path()).unwrap();
        assert_eq!(recorder.statistics(&key()).map_or(0, |known| known.calls()), earlier);
        let mut incident = new_incident(7);
        recorder.record(&mut incident, None);
        recorder.save_statistics(calls(1));
        assert_eq!(incident.id, earlier + 1);
        assert_warns_once(&mut recorder, "the disk is full");
        assert_eq!(stored_incidents(disk.path()).len() as u64, earlier);

        disk.free();
        recorder.close();
        assert_eq!(stored_incidents(disk.path()).last(), Some(&incident));
    }
}

#[test]
fn a_read_only_disk_is_read_and_written_when_it_can_be() {
    let disk = Disk::new();
    Recorder::open(disk.path()).unwrap().save_statistics(calls(2));
    mount(&["-o", "remount,ro"], disk.path());
    let mut recorder = Recorder::open(disk.path()).unwrap();
    assert_eq!(recorder.statistics(&key()).unwrap().calls(), 2);
    recorder.save_statistics(calls(1));
    assert_warns_once(&mut recorder, "choose a writable folder");

    mount(&["-o", "remount,rw"], disk.path());
    recorder.retry();
    assert_eq!(stored_calls(disk.path()), 3);
}

#[test]
fn what_another_user_owns_or_a_shared_group_can_write_is_refused() {
    const STRANGER: u32 = 54321;
    for (name, owner, mode, expected) in [
        (".", STRANGER, 0o700, "another user (uid 54321) owns it"),
        ("loopmon.db", STRANGER, 0o600, "another user (uid 54321) owns it"),
        (".", 0, 0o770, "other users can write"),
    ] {
        let folder = tempdir().unwrap();
        Recorder::open(&folder).unwrap();
        let path = folder.path().join(name);
        chown(&path, Some(owner), Some(STRANGER)).expect("giving a file away needs root");
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        let message = Recorder::open(&folder).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
