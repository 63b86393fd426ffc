//! Puts the probes into the kernel.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::object::{Object, Tracepoints};
use super::{CallTable, Failures, Life, ProbeLog, Sampler, Traffic, Uprobes};

const OF_PROCESSES: &Tracepoints = &[
    ("process_fork", c"sched_process_fork"),
    ("process_exec", c"sched_process_exec"),
    ("process_exit", c"sched_process_exit"),
    ("process_move", c"cgroup_attach_task"),
];
const CAP_SYS_ADMIN: u32 = 21;

pub struct Probes {
    pub life: Life,
    pub calls: CallTable,
    pub traffic: Traffic,
    pub failures: Failures,
    pub log: Option<ProbeLog>,
    pub uprobes: Arc<Uprobes>,
    pub sampler: Arc<Sampler>,
}

pub fn load() -> Result<Probes> {
    check_host()?;
    crate::process::allow_many_open_files()?;

    let object = Arc::new(Object::new()?);
    let tracepoints = object.attach(OF_PROCESSES)?;
    let log = ProbeLog::is_wanted().then(|| ProbeLog::new(&tracepoints[0].program)).transpose()?;
    let failures = Failures::new(&object)?;
    let life = Life::new(&object, tracepoints)?;
    let traffic = Traffic::new(object.clone())?;
    let calls = CallTable::new(&object, traffic.clone())?;
    let uprobes = Arc::new(Uprobes::new(object.clone()));
    let sampler = Arc::new(Sampler::new(object, uprobes.clone())?);
    Ok(Probes { life, calls, traffic, failures, log, uprobes, sampler })
}

pub fn is_privileged() -> Result<bool> {
    Ok(procfs::process::Process::myself()?.status()?.capeff & 1 << CAP_SYS_ADMIN != 0)
}

pub fn check_host() -> Result<()> {
    ensure!(
        is_privileged()?,
        "loading eBPF probes needs root privileges (CAP_SYS_ADMIN); run loopmon with sudo"
    );
    ensure!(
        Path::new("/sys/bus/event_source/devices/uprobe/type").exists(),
        "this kernel offers no uprobes (/sys/bus/event_source/devices/uprobe is missing); \
         use one built with CONFIG_UPROBE_EVENTS, and mount /sys"
    );
    Ok(())
}
