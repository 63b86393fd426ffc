//! Which processes and threads a check is about.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::cpu_bound;
use crate::inspect::StackError;
use crate::model::{self, Activity, Evidence, Pid, ProcessEvidence, SCHEMA, ThreadEvidence, Tid};
use crate::process::{OpenError, Process, Selector, Thread, ThreadState, check_vacant, descendants, own_pid};

pub struct Target {
    /// `None` where there is nothing to look at.
    pub process: Option<Process>,
    /// What stands if nothing more is learned in time.
    pub evidence: ProcessEvidence,
}

pub fn one(pid: Pid, tid: Option<Tid>) -> Result<Target> {
    ensure!(pid != own_pid(), "process {pid} is this loopmon itself");
    let mut target = match Process::open(pid) {
        Ok(process) => Target::of(process).ok_or(OpenError::NoSuchProcess(pid))?,
        Err(error @ OpenError::NoSuchProcess(_)) => Target::of_zombie(pid).ok_or(error)?,
        Err(error) => return Err(error.into()),
    };
    if let Some(tid) = tid {
        target.evidence.threads.retain(|thread| thread.tid == tid);
        ensure!(
            !target.evidence.threads.is_empty(),
            "process {pid} has no thread {tid}; `ps -L -p {pid}` lists its threads"
        );
    }
    Ok(target)
}

/// Each process with its descendants, once.
pub fn families(pids: &[i32]) -> Result<Vec<Target>> {
    let (mut targets, mut seen) = (Vec::new(), HashSet::from([own_pid()]));
    for &pid in pids {
        let root = one(Pid(pid), None)?;
        let family = root.process.as_ref().map(descendants).transpose().context("cannot list processes")?;
        let family = family.into_iter().flatten().filter(|process| !process.is_loopmons_own());
        let members = std::iter::once(root).chain(family.filter_map(Target::of));
        targets.extend(members.filter(|member| seen.insert(member.evidence.pid)));
    }
    Ok(targets)
}

pub fn named_by(service: &model::Target) -> Result<Vec<Target>> {
    let processes = Selector::new(service).select().context("cannot list processes")?;
    if processes.is_empty() {
        check_vacant(service)?;
        anyhow::bail!("{service} has no process, or none that you may see without sudo");
    }
    Ok(processes.into_iter().filter_map(Target::of).collect())
}

pub fn cpu_bound(deadline: Instant) -> Result<Vec<Target>> {
    let found = cpu_bound::of_host(deadline).context("cannot list processes")?;
    Ok(found.into_iter().filter_map(|(process, _)| Target::of(process)).collect())
}

impl Target {
    /// `None` if it has just exited.
    fn of(process: Process) -> Option<Self> {
        let (pid, command) = (process.pid(), process.name().ok()?);
        if process.is_kernel_thread().ok()? {
            let why =
                "it is a kernel thread, which runs no program's code; `perf top` shows what the kernel does";
            return Some(Self::unreadable(pid, command, why.into()));
        }
        let threads: Vec<_> = process.threads().ok()?.into_iter().filter_map(at_a_glance).collect();
        (!threads.is_empty()).then(|| Self::new(Some(process), pid, command, threads))
    }

    fn of_zombie(pid: Pid) -> Option<Self> {
        let stat = procfs::process::Process::new(pid.0).ok()?.stat().ok().filter(|stat| stat.state == 'Z')?;
        let why = format!(
            "it is a zombie: it has exited, and its parent has not collected its status; check the parent, \
             process {}",
            stat.ppid
        );
        Some(Self::unreadable(pid, stat.comm, why))
    }

    fn unreadable(pid: Pid, command: String, why: String) -> Self {
        let thread = unobserved(pid.main_thread(), command.clone(), Activity::Unreadable(why));
        Self::new(None, pid, command, vec![thread])
    }

    fn new(process: Option<Process>, pid: Pid, command: String, threads: Vec<ThreadEvidence>) -> Self {
        let (schema, paused_us, cpu_bound_descendants) = (SCHEMA, Some(0), Vec::new());
        Self {
            process,
            evidence: ProcessEvidence {
                schema,
                pid,
                command,
                paused_us,
                threads,
                cpu_bound_descendants,
                deadlocked_descendants: Vec::new(),
                goroutines: Default::default(),
            },
        }
    }
}

/// A main thread that has left the others stays listed, and is left out here.
fn at_a_glance(thread: Thread) -> Option<ThreadEvidence> {
    let activity = match thread.state().ok()? {
        ThreadState::Dead => return None,
        ThreadState::Running => Activity::Running,
        _ => StackError::OutOfTime.into(),
    };
    Some(unobserved(thread.tid, thread.name().ok()?, activity))
}

fn unobserved(tid: Tid, name: String, activity: Activity) -> ThreadEvidence {
    let is_unexamined = activity == Activity::Running;
    ThreadEvidence { tid, name, cpu_percent: None, is_unexamined, evidence: Evidence::of(activity) }
}
