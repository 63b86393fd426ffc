//! A command of the user's, started under the watch.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;

use super::Guard;
use crate::agent::{Launch, Streams};
use crate::model::WatchId;
use crate::process::{Process, descendants};

const GRACE: Duration = Duration::from_secs(2);
const SHOWN_OUTPUT: u64 = 600;

pub struct Child {
    pub process: Arc<Process>,
    launch: Launch,
    watch: WatchId,
    output: File,
}

impl Child {
    pub fn start(command: &[OsString], user: Option<&str>, input: &str, guard: &mut Guard) -> Result<Self> {
        let (mut stdin, output) = (tempfile::tempfile()?, tempfile::tempfile()?);
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let streams = Streams {
            input: stdin.into(),
            output: output.try_clone()?.into(),
            errors: output.try_clone()?.into(),
        };
        let mut launch = Launch::prepare(command, user, streams)?;
        let process = Arc::new(Process::open(launch.pid())?);
        let watch = guard.watch_launch(launch.name(), &launch)?;
        launch.release()?;
        Ok(Self { process, launch, watch, output })
    }

    pub fn last_output(&self) -> String {
        let size = self.output.metadata().map_or(0, |file| file.len());
        let mut end = vec![0; size.min(SHOWN_OUTPUT) as usize];
        let _ = self.output.read_exact_at(&mut end, size.saturating_sub(SHOWN_OUTPUT));
        String::from_utf8_lossy(&end).lines().collect::<Vec<_>>().join(" | ")
    }

    /// For a command that has exited by itself. What it left running, such as a daemon, stays.
    pub fn reap(self) -> Option<ExitStatus> {
        self.launch.reap().ok()
    }

    /// With its descendants. Only the watch still knows of one whose parent has gone.
    pub fn end(self, guard: &mut Guard) {
        let mut all = vec![self.process.clone()];
        all.extend(descendants(&self.process).into_iter().flatten().map(Arc::new));
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            all.extend(guard.processes(self.watch));
            all.sort_by_key(|process| process.pid());
            all.dedup_by_key(|process| process.pid());
            all.iter().for_each(|process| drop(loopmon::signal_own_child(process, signal)));
            let deadline = Instant::now() + GRACE;
            all.retain(|process| !process.wait_for_exit(deadline.saturating_duration_since(Instant::now())));
        }
        guard.forget_loops();
        if self.process.has_exited() {
            self.reap();
        }
    }
}
