//! A store that cannot be written never stops the watching, and one that cannot be trusted is refused.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;

use loopmon_tests::{Finished, Host, Process, Signal, Tmpfs, Watch, fixtures};

use crate::HASTY;

/// The store's file, whatever it is called.
pub fn database(host: &Host) -> PathBuf {
    let mut files = fs::read_dir(host.state_dir()).unwrap().map(|entry| entry.unwrap().path());
    files
        .find(|file| fs::read(file).is_ok_and(|bytes| bytes.starts_with(b"SQLite format 3")))
        .expect("no store")
}

fn create_store(host: &Host) -> PathBuf {
    host.run("watch -- true").assert_code(0);
    database(host)
}

fn mount_state(host: &Host, options: &str) -> Tmpfs {
    fs::create_dir(host.state_dir()).unwrap();
    Tmpfs::mount(&host.state_dir(), options)
}

fn fill_state(host: &Host) {
    let mut ballast = File::create(host.state_dir().join("ballast")).unwrap();
    while ballast.write_all(&[0; 4096]).is_ok() {}
}

fn guard(host: &Host) -> (Process, Watch) {
    let target = host.start(fixtures::loops());
    let watch = host.watch(&[&target], &format!("{HASTY} --action kill"));
    (target, watch)
}

fn still_ends_a_loop((mut target, mut watch): (Process, Watch)) -> Finished {
    target.start_loop("cycle 6 10");
    target.assert_dies_of(Signal::SIGKILL);
    watch.incident("ended");
    watch.finish()
}

#[test]
fn a_read_only_folder() {
    let host = Host::shared();
    let _mount = mount_state(&host, "ro");
    still_ends_a_loop(guard(&host)).assert_says(&[host.state_dir().to_str().unwrap(), "--state-dir"]);
}

#[test]
fn a_disk_that_is_full_from_the_start() {
    let host = Host::shared();
    let _mount = mount_state(&host, "size=1m");
    fill_state(&host);
    still_ends_a_loop(guard(&host)).assert_says(&[host.state_dir().to_str().unwrap(), "full"]);
}

#[test]
fn a_disk_that_fills_during_the_watch() {
    let host = Host::shared();
    let _mount = mount_state(&host, "size=1m");
    let guarded = guard(&host);
    fill_state(&host);
    still_ends_a_loop(guarded).assert_says(&["full"]);

    fs::remove_file(host.state_dir().join("ballast")).unwrap();
    host.run("incidents").assert_code(0);
}

#[test]
fn a_damaged_store_is_explained_and_kept_as_it_is() {
    let host = Host::shared();
    let store = create_store(&host);
    let garbage = b"not a database. ".repeat(1000);
    fs::write(&store, &garbage).unwrap();

    for command in ["incidents", "bounds", "watch -- touch ran"] {
        host.run(command).assert_code(1).assert_says(&[store.to_str().unwrap(), "damaged"]);
    }
    assert!(!host.path("ran").exists());
    assert!(fs::read(store).unwrap() == garbage, "the damaged store was overwritten");
}

#[test]
fn a_store_from_a_newer_loopmon_is_explained_and_kept_as_it_is() {
    let host = Host::shared();
    let store = create_store(&host);
    rusqlite::Connection::open(&store).unwrap().pragma_update(None, "user_version", 9999).unwrap();
    let before = fs::read(&store).unwrap();

    for command in ["incidents", "bounds", "watch -- touch ran"] {
        host.run(command).assert_code(1).assert_says(&["newer", "upgrade"]);
    }
    assert!(!host.path("ran").exists());
    assert!(fs::read(store).unwrap() == before, "the newer store was changed");
}

#[test]
fn a_store_that_another_user_owns_is_refused() {
    let host = Host::shared();
    let store = create_store(&host);
    chown(&store, Some(65534), None).unwrap();
    host.run("incidents").assert_code(1).assert_says(&[store.to_str().unwrap(), "own"]);
}

#[test]
fn a_folder_that_anyone_can_write_is_refused() {
    let host = Host::shared();
    fs::create_dir(host.state_dir()).unwrap();
    fs::set_permissions(host.state_dir(), Permissions::from_mode(0o777)).unwrap();

    host.run("watch -- true").assert_says(&[host.state_dir().to_str().unwrap(), "writ"]);
    assert_eq!(fs::read_dir(host.state_dir()).unwrap().count(), 0);
}

#[test]
fn the_agent_sets_a_damaged_store_aside_and_goes_on_guarding() {
    let host = Host::shared();
    let store = create_store(&host);
    fs::write(&store, [7; 8192]).unwrap();
    let (mut agent, mut target) = (host.agent(""), host.start(fixtures::loops()));
    let warning = agent.process.expect_stderr("is damaged");
    let aside = PathBuf::from(warning.split_once("moved to ").unwrap().1.split(' ').next().unwrap());
    assert_eq!(fs::read(aside.join(store.file_name().unwrap())).unwrap(), [7; 8192]);

    host.attach(&target, &format!("{HASTY} --action kill"));
    target.send("cycle 6 10");
    agent.incident("ended");
    assert_eq!(host.incidents().len(), 1);
}
