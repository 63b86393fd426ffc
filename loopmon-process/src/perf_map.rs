//! Finds the file in which a runtime names the code that it has generated.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use loopmon_symbols::{Module, open_in_root};
use nix::time::ClockId;

use super::{Maps, Process};
use loopmon_core::model::Pid;

/// File times are coarse, and the clock may have been adjusted.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

pub(super) fn open(process: &Process, root: &OwnedFd, maps: &Maps) -> Option<Module> {
    written_by(process, root).or_else(|| {
        // PHP-FPM's workers share their generated code, and write to the map that their master opened.
        maps.0.iter().find(|mapping| mapping.is_executable && mapping.is_shared)?;
        let parent = Process::open(Pid(process.stat().ok()?.ppid)).ok()?;
        (parent.executable().ok()? == process.executable().ok()?).then(|| written_by(&parent, root))?
    })
}

fn written_by(process: &Process, root: &OwnedFd) -> Option<Module> {
    let thread = process.live_thread().ok()?;
    let pid = process.inner_pid().ok()?.unwrap_or(process.pid().0);
    let (path, user) = (PathBuf::from(format!("/tmp/perf-{pid}.map")), thread.status().ok()?.euid);
    let file = open_in_root(root, &path, user)?;
    let status = file.metadata().ok()?;
    // Anyone can write to /tmp, and names decide what `--ignore` spares. A service may have begun as root.
    let is_trusted = [user, 0].contains(&status.uid());
    // Nothing removes a map, so an earlier process with this pid may have left it.
    let is_current = status.modified().ok()? >= started(process)?.checked_sub(CLOCK_SLACK)?;
    (is_trusted && is_current).then_some(Module { file, path, root: None })
}

fn started(process: &Process) -> Option<SystemTime> {
    let after_boot = process.stat().ok()?.starttime as f64 / procfs::ticks_per_second() as f64;
    let age = Duration::from(ClockId::CLOCK_BOOTTIME.now().ok()?);
    SystemTime::now().checked_sub(age.saturating_sub(Duration::from_secs_f64(after_boot)))
}
