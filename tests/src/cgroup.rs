//! A cgroup of the test's own, in the unified hierarchy.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::wait::holds_in_time;
use crate::{Pid, wait_until};

/// Create it before its processes, so that it is empty when it is dropped.
pub struct Cgroup {
    pub folder: PathBuf,
    top: TempDir,
}

impl Cgroup {
    /// `below` is its path under a new cgroup with a name of its own.
    pub fn new(below: &str) -> Self {
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        let mount = mounts.lines().find(|line| line.split(' ').nth(2) == Some("cgroup2"));
        let mount = mount.expect("no cgroup2 file system is mounted").split(' ').nth(1).unwrap();
        let top = tempfile::Builder::new().prefix("loopmon-test-").tempdir_in(mount).unwrap();
        let folder = top.path().join(below);
        fs::create_dir_all(&folder).unwrap();
        Self { folder, top }
    }

    pub fn add(&self, pid: Pid) {
        fs::write(self.folder.join("cgroup.procs"), pid.to_string()).unwrap();
    }

    pub fn set_frozen(&self, is_frozen: bool) {
        let state = u8::from(is_frozen);
        fs::write(self.folder.join("cgroup.freeze"), state.to_string()).unwrap();
        let events = || fs::read_to_string(self.folder.join("cgroup.events")).unwrap();
        wait_until("the freezer has done it", || events().contains(&format!("frozen {state}")));
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // A killed process leaves its cgroup only as it exits.
        let events = || fs::read_to_string(self.top.path().join("cgroup.events")).unwrap_or_default();
        holds_in_time(|| !events().contains("populated 1"));
        remove(self.top.path());
    }
}

/// With the cgroups that were made below it.
fn remove(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir()).for_each(|below| remove(&below));
    let _ = fs::remove_dir(folder);
}
