//! A running `loopmon agent --json`.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::{Finished, Host, Json, Pid, Process, Watch, wait_until};

/// Its events are waited for as a [`Watch`]'s are.
pub struct Agent(Watch);

impl Host {
    /// Returns once it answers.
    #[track_caller]
    pub fn agent(&self, config: &str) -> Agent {
        Agent::start(self, self.loopmon("agent --json --config").arg(self.write_config(config)))
    }

    pub fn write_config(&self, config: &str) -> PathBuf {
        let path = self.path("loopmon.toml");
        fs::write(&path, config).unwrap();
        path
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.run("status --json").assert_code(0).json()
    }

    /// Returns the new watch.
    #[track_caller]
    pub fn attach(&self, target: &Process, flags: &str) -> Value {
        self.run(&format!("attach --json --pid {} {flags}", target.pid())).assert_code(0).json()
    }

    /// The name of the watch that has this process.
    pub fn watch_of(&self, pid: Pid) -> Option<String> {
        let status = self.status();
        let watch = status.list("watches").iter().find(|watch| watch.list("pids").contains(&pid.into()))?;
        Some(watch.text("name").into())
    }

    #[track_caller]
    pub fn await_watched(&self, pid: Pid, watch: &str) {
        wait_until(&format!("{watch} has pid {pid}"), || self.watch_of(pid).as_deref() == Some(watch));
    }
}

impl Agent {
    #[track_caller]
    pub fn start(host: &Host, command: &mut Command) -> Self {
        Self::when_answering(host, Process::spawn(command))
    }

    #[track_caller]
    pub fn when_answering(host: &Host, process: Process) -> Self {
        let mut agent = Self(Watch { process, ready: Value::Null });
        wait_until("the agent answers", || {
            assert!(agent.process.is_running(), "the agent exited");
            host.run("status").status.success()
        });
        agent
    }

    pub fn spawn(command: &mut Command) -> Self {
        Self(Watch { process: Process::spawn(command), ready: Value::Null })
    }

    #[track_caller]
    pub fn reload(&mut self, host: &Host, config: &str) {
        host.write_config(config);
        self.process.signal(Signal::SIGHUP);
    }

    #[track_caller]
    pub fn stop(self) -> Finished {
        self.0.stop()
    }

    #[track_caller]
    pub fn kill(mut self) -> Finished {
        self.process.signal(Signal::SIGKILL);
        self.process.finish()
    }
}

impl Deref for Agent {
    type Target = Watch;

    fn deref(&self) -> &Watch {
        &self.0
    }
}

impl DerefMut for Agent {
    fn deref_mut(&mut self) -> &mut Watch {
        &mut self.0
    }
}
