//! What `/proc` says of the processes that a test started.

use std::fs;
use std::time::Duration;

use nix::time::{clock_getcpuclockid, clock_gettime};

use crate::Pid;

/// A field of `/proc/PID/status`, or None once the process is gone.
pub fn status(pid: Pid, field: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
}

pub fn is_stopped(pid: Pid) -> bool {
    status(pid, "State").is_some_and(|state| state.starts_with('T'))
}

/// Zero once the process is gone.
pub fn cpu_time(pid: Pid) -> Duration {
    clock_getcpuclockid(nix::unistd::Pid::from_raw(pid))
        .and_then(clock_gettime)
        .map_or(Duration::ZERO, Into::into)
}

/// The process and its descendants, parents first.
pub fn family(root: Pid) -> Vec<Pid> {
    let parents: Vec<(Pid, Pid)> = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter_map(|pid| Some((pid, status(pid, "PPid")?.parse().ok()?)))
        .collect();
    let mut family = vec![root];
    let mut next = 0;
    while let Some(&member) = family.get(next) {
        family.extend(parents.iter().filter(|&&(_, parent)| parent == member).map(|&(pid, _)| pid));
        next += 1;
    }
    family
}
