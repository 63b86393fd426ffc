//! Finds the processes that are burning CPU, on the host or under one process.

use std::collections::HashSet;
use std::io;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use procfs::process::{Stat, StatFlags};

use crate::inspect;
use crate::model::{Activity, CpuBound, Pid};
use crate::process::{Process, cpu_time_of, descendants, own_pid};

const WINDOW: Duration = Duration::from_millis(100);
/// For a process under [`BUSY_PERCENT`], which may only be starved.
const SECOND_WINDOW: Duration = Duration::from_millis(60);
const BUSY_PERCENT: f64 = 20.0;

/// The search among a process's descendants, which goes on beside the look at the process itself.
pub struct Survey {
    found: mpsc::Receiver<Vec<CpuBound>>,
    deadline: Instant,
}

impl Survey {
    pub fn of_descendants(ancestor: Pid, deadline: Instant) -> Self {
        let (sender, found) = mpsc::channel();
        let search = move || {
            let family = descendants(&Process::open(ancestor).ok()?).ok()?;
            let stats = family.iter().filter_map(|process| process.stat().ok()).collect();
            let named = among(stats, deadline).into_iter().filter_map(|(process, cpu_percent)| {
                Some(CpuBound { pid: process.pid(), command: process.name().ok()?, cpu_percent })
            });
            sender.send(named.collect()).ok()
        };
        // Without the thread, the channel closes and none are named.
        let _ = std::thread::Builder::new().name("descendants".into()).spawn(search);
        Self { found, deadline }
    }

    pub fn finish(self) -> Vec<CpuBound> {
        self.found.recv_timeout(self.deadline.saturating_duration_since(Instant::now())).unwrap_or_default()
    }
}

/// Each with its percent of one core, busiest first.
pub fn of_host(deadline: Instant) -> io::Result<Vec<(Process, f64)>> {
    let all = procfs::process::all_processes().map_err(io::Error::other)?;
    Ok(among(all.flatten().flat_map(|process| process.stat()).collect(), deadline))
}

fn among(mut stats: Vec<Stat>, deadline: Instant) -> Vec<(Process, f64)> {
    stats.retain(|stat| stat.pid != own_pid().0 && stat.flags & StatFlags::PF_KTHREAD.bits() == 0);
    if stats.is_empty() {
        return Vec::new();
    }
    // Most of a short timeout belongs to the looks.
    let at_most = |window: Duration| window.min(deadline.saturating_duration_since(Instant::now()) / 4);
    let before: Vec<_> = stats.iter().map(|stat| (Instant::now(), cpu_time_of(Pid(stat.pid)))).collect();
    std::thread::sleep(at_most(WINDOW));
    let stirred = stats.iter().zip(before).filter_map(|(stat, (then, before))| {
        let used = cpu_time_of(Pid(stat.pid)).ok()?.checked_sub(before.ok()?)?;
        let process = (!used.is_zero() || stat.state == 'R').then(|| Process::open(Pid(stat.pid)))?.ok()?;
        Some((process, inspect::percent(used, then.elapsed())))
    });
    let mut found: Vec<_> = stirred.filter(|(process, _)| !process.is_loopmons_own()).collect();

    let doubtful = found.iter().filter(|(_, percent)| *percent < BUSY_PERCENT).map(|(process, _)| process);
    let running = with_running_threads(doubtful.collect(), Instant::now() + at_most(SECOND_WINDOW));
    found.retain(|(process, percent)| *percent >= BUSY_PERCENT || running.contains(&process.pid()));
    found.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    found
}

fn with_running_threads(processes: Vec<&Process>, deadline: Instant) -> HashSet<Pid> {
    let threads: Vec<_> = processes.iter().map(|process| process.threads().unwrap_or_default()).collect();
    let observed = processes.iter().zip(inspect::observe_all(&threads, deadline));
    observed
        .filter(|(_, threads)| threads.iter().flatten().any(|thread| thread.activity == Activity::Running))
        .map(|(process, _)| process.pid())
        .collect()
}
