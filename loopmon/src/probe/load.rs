//! Puts the probes into the kernel.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use aya::maps::{Map, MapError};
use aya::programs::RawTracePoint;
use aya::{Ebpf, EbpfLoader};

use super::{CallTable, Life, Plain, ProbeLog, Sampler, Traffic, Uprobes, btf};

#[cfg(target_arch = "x86_64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("CARGO_MANIFEST_DIR"), "/ebpf/x86_64.o"));
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("CARGO_MANIFEST_DIR"), "/ebpf/aarch64.o"));

const CAP_SYS_ADMIN: u32 = 21;

pub struct Probes {
    pub life: Life,
    pub calls: CallTable,
    pub traffic: Traffic,
    pub log: ProbeLog,
    pub uprobes: Arc<Uprobes>,
    pub sampler: Arc<Sampler>,
}

pub fn load() -> Result<Probes> {
    check_host()?;
    crate::process::allow_many_open_files()?;

    // aya's loader parses all of the kernel's BTF when it is made, though these probes need none of it.
    let layouts = std::thread::Builder::new().name("btf".into()).spawn(btf::kernel_layout)?;
    let (tasks, sockets, mut loader);
    loader = EbpfLoader::new();
    (tasks, sockets) = layouts.join().expect("it does not panic").map(|(a, b)| (Plain(a), Plain(b)))?;
    loader.btf(None).override_global("LAYOUT", &tasks, true).override_global("SOCKETS", &sockets, true);
    let mut ebpf = loader.load(OBJECT).context(REFUSED)?;
    drop(loader);
    for (name, tracepoint) in [
        ("process_fork", "sched_process_fork"),
        ("process_exec", "sched_process_exec"),
        ("process_exit", "sched_process_exit"),
        ("process_move", "cgroup_attach_task"),
    ] {
        let program: &mut RawTracePoint = program(&mut ebpf, name)?.try_into()?;
        program.load().context(REFUSED)?;
        program.attach(tracepoint).with_context(|| format!("cannot attach to {tracepoint}"))?;
    }
    let multi = Uprobes::load_programs(OBJECT, &mut ebpf).context(REFUSED)?;
    btf::return_memory();

    let log = ProbeLog::new(&mut ebpf)?;
    let life = Life::new(take(&mut ebpf, "WATCHED")?, take(&mut ebpf, "LIFE")?);
    let traffic = Traffic::new(&mut ebpf)?;
    let calls = CallTable::new(
        traffic.clone(),
        take(&mut ebpf, "OPEN_CALLS")?,
        take(&mut ebpf, "FINISHED_CALLS")?,
        take(&mut ebpf, "FAILURES")?,
    );
    let (bursts, last_hits) = (take(&mut ebpf, "BURSTS")?, take(&mut ebpf, "LAST_HITS")?);
    let hits = ebpf.take_map("HITS").context("the probes have no map HITS")?;
    let uprobes = Arc::new(Uprobes::new(ebpf, multi));
    let sampler = Arc::new(Sampler::new(uprobes.clone(), bursts, last_hits, hits));
    Ok(Probes { life, calls, traffic, log, uprobes, sampler })
}

const REFUSED: &str = "the kernel refused loopmon's probes; they need Linux 6.1 or later, and root on the \
                       host or in a privileged container";

pub(super) fn is_privileged() -> Result<bool> {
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

pub(super) fn program<'a>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut aya::programs::Program> {
    ebpf.program_mut(name).with_context(|| format!("the probes have no program {name}"))
}

fn take<T: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<T> {
    Ok(ebpf.take_map(name).with_context(|| format!("the probes have no map {name}"))?.try_into()?)
}
