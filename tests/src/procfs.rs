//! What `/proc` says of the processes that a test started.

use std::fs;
use std::time::Duration;

use nix::time::{clock_getcpuclockid, clock_gettime};

use crate::Pid;

/// A field of `/proc/PID/status`, or None once the process is gone.
pub fn status(pid: Pid, field: &str) -> Option<String> {
    field_of(pid, "status", field)
}

/// A field that is given in kB.
pub fn bytes(pid: Pid, file: &str, field: &str) -> Option<u64> {
    Some(field_of(pid, file, field)?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

fn field_of(pid: Pid, file: &str, field: &str) -> Option<String> {
    let text = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    let text = String::from_utf8_lossy(&text);
    text.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
}

/// The main thread first.
pub fn threads(pid: Pid) -> Vec<Pid> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn is_asleep(pid: Pid) -> bool {
    status(pid, "State").is_some_and(|state| state.starts_with('S'))
}

pub fn has_exited(pid: Pid) -> bool {
    status(pid, "State").is_none_or(|state| state.starts_with(['Z', 'X']))
}

/// Every thread is stopped.
pub fn is_still(pid: Pid) -> bool {
    threads(pid).into_iter().all(is_stopped)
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
