//! The probes that see requests, and the open requests of every process. Any thread may ask about those.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Map, MapData, PerCpuArray, RingBuf};
use aya::programs::RawTracePoint;
use aya::programs::raw_trace_point::RawTracePointLink;
use loopmon_common::{Failure, TransferRecord};
use loopmon_requests::{Answered, Moment, Server, Transfer};
use nix::sys::epoll::{Epoll, EpollEvent};

use super::Uprobes;
use super::load::program;
use crate::model::Pid;

/// Programs and their tracepoints. The second set is for kernels before 6.3, which lack the first's.
const OF_SOCKETS: &[(&str, &str)] =
    &[("socket_write", "sock_send_length"), ("socket_read", "sock_recv_length")];
const OF_ALL_CALLS: &[(&str, &str)] = &[("system_call_end", "sys_exit")];
/// Keeps a flood from holding the lock for good.
const MOST_RECORDS_A_DRAIN: usize = 1 << 17;

#[derive(Clone)]
pub struct Traffic(Arc<Mutex<State>>);

struct State {
    /// The ring is mapped only once a watch wants requests.
    unmapped: Option<Map>,
    ring: Option<RingBuf<MapData>>,
    /// Each with its program's descriptor.
    links: Vec<(RawTracePointLink, i32)>,
    failures: PerCpuArray<MapData, u64>,
    losses: u64,
    processes: HashMap<Pid, Serving>,
    answered: Vec<(Pid, Answered)>,
}

#[derive(Default)]
struct Serving {
    server: Server,
    is_go: bool,
}

impl Traffic {
    pub(super) fn new(ebpf: &mut Ebpf) -> Result<Self> {
        let Some(Map::PerCpuArray(failures)) = ebpf.map("FAILURES") else {
            anyhow::bail!("the probes count no failures")
        };
        let failures =
            Map::PerCpuArray(MapData::from_fd(failures.fd().as_fd().try_clone_to_owned()?)?).try_into()?;
        let (unmapped, (ring, links, losses, processes, answered)) =
            (ebpf.take_map("TRANSFERS"), Default::default());
        Ok(Self(Arc::new(Mutex::new(State { unmapped, ring, links, failures, losses, processes, answered }))))
    }

    /// Until then no process pays anything for it. `epoll` hears when the ring is half full.
    pub fn start(&self, uprobes: &Uprobes, epoll: &Epoll, event: EpollEvent) -> Result<()> {
        let mut state = self.lock();
        if let Some(map) = state.unmapped.take() {
            epoll.add(state.ring.insert(map.try_into()?).as_fd(), event)?;
        }
        if state.links.is_empty() {
            let ebpf = &mut uprobes.programs();
            state.links = attach(ebpf, OF_SOCKETS).or_else(|error| {
                tracing::debug!("requests are seen at the end of every system call: {error:#}");
                attach(ebpf, OF_ALL_CALLS)
            })?;
        }
        Ok(())
    }

    pub fn stop(&self) {
        let mut state = self.lock();
        state.links.clear();
        state.drain();
        state.processes.clear();
    }

    pub fn take_answered(&self) -> Vec<(Pid, Answered)> {
        let mut state = self.lock();
        state.drain();
        std::mem::take(&mut state.answered)
    }

    /// As of this very moment.
    pub fn is_open(&self, pid: Pid, connection: u64, id: u64) -> bool {
        let mut state = self.lock();
        state.drain() && state.processes.get(&pid).is_some_and(|of| of.server.find(connection, id).is_some())
    }

    /// `None` if it has had no request.
    pub fn with_server<T>(&self, pid: Pid, work: impl FnOnce(&mut Server) -> T) -> Option<T> {
        self.lock().processes.get_mut(&pid).map(|of| work(&mut of.server))
    }

    pub fn set_go(&self, pid: Pid, is_go: bool) {
        self.lock().processes.entry(pid).or_default().is_go = is_go;
    }

    pub fn keep_processes(&self, is_kept: impl Fn(Pid) -> bool) {
        self.lock().processes.retain(|&pid, _| is_kept(pid));
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

/// Answers come first, so that no request can be opened and never closed.
fn attach(ebpf: &mut Ebpf, programs: &[(&str, &str)]) -> Result<Vec<(RawTracePointLink, i32)>> {
    let attach = |&(name, tracepoint): &(&str, &str)| {
        let program: &mut RawTracePoint = program(ebpf, name)?.try_into()?;
        if program.fd().is_err() {
            program.load().context("the kernel refused the probes")?;
        }
        let link = program.attach(tracepoint).with_context(|| format!("cannot attach to {tracepoint}"))?;
        Ok((program.take_link(link)?, program.fd()?.as_fd().as_raw_fd()))
    };
    programs.iter().map(attach).collect()
}

impl State {
    /// Returns whether it has caught up.
    fn drain(&mut self) -> bool {
        let Some(ring) = &mut self.ring else { return true };
        let (known, mut count) = (self.answered.len(), 0);
        while count < MOST_RECORDS_A_DRAIN
            && let Some(entry) = ring.next()
        {
            count += 1;
            let (record, bytes) = entry.split_at(size_of::<TransferRecord>());
            let record: TransferRecord = bytemuck::pod_read_unaligned(record);
            let pid = Pid(record.pid.cast_signed());
            let Serving { server, is_go } = self.processes.entry(pid).or_default();
            server.take(transfer(&record, bytes, *is_go), |answered| self.answered.push((pid, answered)));
        }
        // Where in the ring the loss fell is not known, so nothing that was in it can be trusted.
        let losses = if count > 0 { self.count_losses() } else { self.losses };
        if std::mem::replace(&mut self.losses, losses) != losses {
            let ring = self.ring.as_mut().expect("it was just read");
            (0..MOST_RECORDS_A_DRAIN).take_while(|_| ring.next().is_some()).for_each(drop);
            self.processes.values_mut().for_each(|of| of.server.forget_all());
            self.answered.truncate(known);
        }
        count < MOST_RECORDS_A_DRAIN
    }

    /// The kernel also skips a program whose last run on that CPU was preempted and has yet to end.
    fn count_losses(&self) -> u64 {
        let skipped = |(_, program): &(_, i32)| {
            let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{program}")).ok()?;
            info.lines().find_map(|line| line.strip_prefix("recursion_misses:")?.trim().parse::<u64>().ok())
        };
        let full = self.failures.get(&(Failure::TransfersFull as u32), 0);
        full.map_or(0, |counts| counts.iter().sum()) + self.links.iter().filter_map(skipped).sum::<u64>()
    }
}

fn transfer<'a>(record: &TransferRecord, bytes: &'a [u8], is_go: bool) -> Transfer<'a> {
    Transfer {
        connection: record.connection,
        descriptor: record.descriptor,
        port: record.port,
        is_write: record.is_write != 0,
        moment: Moment {
            at: Duration::from_nanos(record.at),
            thread: record.tid,
            worker: if is_go { record.goroutine } else { record.tid.into() },
            cpu: Duration::from_nanos(record.cpu),
        },
        length: record.length.into(),
        bytes: &bytes[..record.copied as usize],
    }
}
