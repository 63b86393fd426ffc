//! A file system that a test can fill, make read-only, or hide a folder with.

use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sched::{CloneFlags, unshare};

/// Seen only by the calling thread and the processes that it starts from then on.
pub struct Tmpfs {
    path: PathBuf,
}

impl Tmpfs {
    pub fn mount(path: &Path, options: &str) -> Self {
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        mount(&["--make-rprivate"], Path::new("/"));
        mount(&["--types", "tmpfs", "--options", &format!("mode=700,{options}"), "tmpfs"], path);
        Self { path: path.to_owned() }
    }
}

impl Drop for Tmpfs {
    fn drop(&mut self) {
        let _ = Command::new("umount").args(["--no-mtab", "--lazy"]).arg(&self.path).status();
    }
}

fn mount(arguments: &[&str], path: &Path) {
    let status = Command::new("mount").arg("--no-mtab").args(arguments).arg(path).status().unwrap();
    assert!(status.success(), "cannot mount {}", path.display());
}
