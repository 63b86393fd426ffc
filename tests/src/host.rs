//! A test's share of the machine: its CPU, a scratch folder, and a state folder.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::geteuid;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Finished, Fixture, Json, Process, Watch, binary, compile};

/// Create it first, so that it is dropped after the test's processes. Arguments given as one string are
/// split at spaces.
pub struct Host {
    scratch: TempDir,
    _cpu: File,
}

impl Host {
    /// For a test that passes however crowded the machine is.
    pub fn shared() -> Self {
        Self::new(File::lock_shared)
    }

    /// For a test that asserts on CPU or time. No other test runs meanwhile.
    pub fn alone() -> Self {
        Self::new(File::lock)
    }

    /// File locks hold between processes too, as under nextest.
    fn new(lock: fn(&File) -> std::io::Result<()>) -> Self {
        assert!(geteuid().is_root(), "loading eBPF needs root: run `cargo xtask test`, which uses sudo");
        binary::loopmon();
        let [queue, cpu] = ["queue", "cpu"].map(|name| {
            let path = compile::cache().join(name);
            compile::create_folder(&path);
            File::open(path).unwrap()
        });
        // Holding the queue keeps later sharers from starving a test that waits to be alone.
        queue.lock().unwrap();
        lock(&cpu).unwrap();
        queue.unlock().unwrap();

        let readable = Permissions::from_mode(0o755);
        let scratch =
            tempfile::Builder::new().prefix("loopmon-test-").permissions(readable).tempdir().unwrap();
        Self { scratch, _cpu: cpu }
    }

    /// A path in the scratch folder, which every user can read.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn state_dir(&self) -> PathBuf {
        self.path("state")
    }

    /// Copies a program into the scratch folder, in place of any of that name.
    pub fn install(&self, program: &Path, name: impl AsRef<Path>) -> PathBuf {
        let path = self.path(name);
        // In a child: another thread's fork would inherit our open file, and running it would give ETXTBSY.
        assert!(Command::new("install").args([program, &path]).status().unwrap().success());
        fs::canonicalize(path).unwrap()
    }

    /// Builds and starts a fixture, and waits until it is ready.
    #[track_caller]
    pub fn start(&self, fixture: Fixture) -> Process {
        Process::start(&mut Command::new(fixture.build()))
    }

    pub fn binary(&self) -> &'static Path {
        binary::loopmon()
    }

    /// A loopmon command with this test's state folder, as root would run it without sudo.
    pub fn loopmon(&self, arguments: &str) -> Command {
        let mut command = self.command(self.binary());
        command.args(arguments.split_whitespace());
        command
    }

    /// Any program, in the environment of [`Self::loopmon`].
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.scratch.path()).env("LOOPMON_STATE_DIR", self.state_dir());
        for name in ["SUDO_UID", "SUDO_GID", "SUDO_USER", "RUST_BACKTRACE"] {
            command.env_remove(name);
        }
        command
    }

    /// Runs loopmon to its end.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Finished {
        Process::spawn(&mut self.loopmon(arguments)).finish()
    }

    /// Watches running processes, and returns once the probes are in place.
    #[track_caller]
    pub fn watch(&self, targets: &[&Process], flags: &str) -> Watch {
        let pids: Vec<_> = targets.iter().map(|target| format!("--pid {}", target.pid())).collect();
        Watch::start(&mut self.loopmon(&format!("watch --json {} {flags}", pids.join(" "))))
    }

    /// `watch -- PROGRAM ARGUMENTS`. The program reads the watch's input, and writes to its standard error.
    #[track_caller]
    pub fn watch_command(&self, flags: &str, program: impl AsRef<OsStr>, arguments: &[&str]) -> Watch {
        Watch::start(self.loopmon(&format!("watch --json {flags} --")).arg(program).args(arguments))
    }

    #[track_caller]
    pub fn incidents(&self) -> Vec<Value> {
        self.list("incidents")
    }

    #[track_caller]
    pub fn bounds(&self) -> Vec<Value> {
        self.list("bounds")
    }

    /// The one row of `bounds` whose function's name contains `function`.
    #[track_caller]
    pub fn bound(&self, function: &str) -> Value {
        let all = self.bounds();
        let rows: Vec<_> = all.iter().filter(|row| row.text("function").contains(function)).collect();
        assert_eq!(rows.len(), 1, "expected one bound for `{function}` in {all:#?}");
        rows[0].clone()
    }

    #[track_caller]
    fn list(&self, command: &str) -> Vec<Value> {
        let list = self.run(&format!("{command} --json")).assert_code(0).json();
        list.as_array().unwrap_or_else(|| panic!("not an array: {list}")).clone()
    }
}
