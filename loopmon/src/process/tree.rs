//! Who descends from whom.

use std::collections::HashMap;
use std::io;

use super::Process;
use crate::model::Pid;

/// Parents come before their children.
pub fn descendants(ancestor: &Process) -> io::Result<Vec<Process>> {
    let mut children: HashMap<i32, Vec<Pid>> = HashMap::new();
    for stat in procfs::process::all_processes().map_err(io::Error::other)?.flatten().flat_map(|p| p.stat()) {
        children.entry(stat.ppid).or_default().push(Pid(stat.pid));
    }
    let mut found = Vec::new();
    let mut parents = vec![ancestor.pid()];
    while let Some(parent) = parents.pop() {
        for pid in children.remove(&parent.0).unwrap_or_default() {
            // The pid may have passed to a stranger since the listing.
            if let Ok(child) = Process::open(pid)
                && child.stat().is_ok_and(|stat| stat.ppid == parent.0)
            {
                parents.push(pid);
                found.push(child);
            }
        }
    }
    Ok(found)
}
