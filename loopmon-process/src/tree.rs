//! The host's processes, and who descends from whom.

use std::collections::{HashMap, HashSet};
use std::io;

use procfs::FromRead;
use procfs::process::{Stat, StatFlags};

use super::Process;
use loopmon_core::model::Pid;

/// A process as it was when listed. It costs no descriptor.
#[derive(Clone, Copy, Debug)]
pub struct Listed {
    pub pid: Pid,
    pub parent: Pid,
    pub started: u64,
}

impl Listed {
    /// `None` for a kernel thread, or if it is gone.
    pub fn of(pid: Pid) -> Option<Self> {
        let stat = Stat::from_read(&std::fs::read(format!("/proc/{pid}/stat")).ok()?[..]).ok()?;
        let is_program = stat.flags & StatFlags::PF_KTHREAD.bits() == 0;
        is_program.then_some(Self { pid, parent: Pid(stat.ppid), started: stat.starttime })
    }

    /// `None` if it is gone, even if its pid has passed to a stranger.
    pub fn open(&self) -> Option<Process> {
        Process::open(self.pid)
            .ok()
            .filter(|process| process.stat().is_ok_and(|stat| stat.starttime == self.started))
    }
}

impl Process {
    /// Far cheaper than a list of all processes, but empty on a kernel without CONFIG_PROC_CHILDREN.
    pub fn children(&self) -> Vec<Pid> {
        let threads = self.threads().unwrap_or_default().into_iter();
        let lists: Vec<u8> =
            threads.flat_map(|thread| self.read(format!("task/{}/children", thread.tid))).flatten().collect();
        String::from_utf8_lossy(&lists)
            .split_whitespace()
            .filter_map(|pid| pid.parse().ok().map(Pid))
            .collect()
    }
}

/// Parents come before their children.
pub fn all_processes() -> io::Result<Vec<Listed>> {
    let pids =
        std::fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let listed: Vec<Listed> = pids.map(Pid).filter_map(Listed::of).collect();
    let present: HashSet<Pid> = listed.iter().map(|process| process.pid).collect();
    let (mut ordered, mut children) = (Vec::new(), HashMap::<Pid, Vec<Listed>>::new());
    for process in listed {
        if present.contains(&process.parent) {
            children.entry(process.parent).or_default()
        } else {
            &mut ordered
        }
        .push(process);
    }
    let mut next = 0;
    while let Some(parent) = ordered.get(next) {
        ordered.extend(children.remove(&parent.pid).unwrap_or_default());
        next += 1;
    }
    Ok(ordered)
}

/// Parents come before their children.
pub fn descendants(ancestor: &Process) -> io::Result<Vec<Process>> {
    let mut family = HashSet::from([ancestor.pid()]);
    let all = all_processes()?;
    let found = all.iter().filter(|process| family.contains(&process.parent) && family.insert(process.pid));
    Ok(found.filter_map(Listed::open).collect())
}
