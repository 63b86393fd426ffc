//! The probes that see requests, and the open requests of every process. Any thread may ask about those.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use aya::maps::{MapData, RingBuf};
use loopmon_common::{Failure, TransferRecord};
use loopmon_requests::{Answered, Moment, Server, Transfer};
use nix::sys::epoll::{Epoll, EpollEvent};

use super::Failures;
use super::object::{Object, Tracepoint, Tracepoints};
use crate::model::Pid;

/// Answers come first, so that no request can be opened and never closed.
const OF_SOCKETS: &Tracepoints =
    &[("socket_write", c"sock_send_length"), ("socket_read", c"sock_recv_length")];
/// Keeps a flood from holding the lock for good.
const MOST_RECORDS_A_DRAIN: usize = 1 << 17;

#[derive(Clone)]
pub struct Traffic(Arc<Mutex<State>>);

struct State {
    object: Arc<Object>,
    /// It is made only once a watch wants requests.
    ring: Option<RingBuf<MapData>>,
    tracepoints: Vec<Tracepoint>,
    failures: Failures,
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
    pub(super) fn new(object: Arc<Object>) -> Result<Self> {
        let state = State {
            failures: Failures::new(&object)?,
            object,
            ring: None,
            tracepoints: Vec::new(),
            losses: 0,
            processes: HashMap::new(),
            answered: Vec::new(),
        };
        Ok(Self(Arc::new(Mutex::new(state))))
    }

    /// Until then no process pays anything for it. `epoll` hears when the ring is half full.
    pub fn start(&self, epoll: &Epoll, event: EpollEvent) -> Result<()> {
        let mut state = self.lock();
        if state.ring.is_none() {
            let ring = state.object.map("TRANSFERS")?;
            epoll.add(state.ring.insert(ring).as_fd(), event)?;
        }
        if state.tracepoints.is_empty() {
            state.tracepoints = state.object.attach_to_sockets(OF_SOCKETS, "system_call_end")?;
        }
        Ok(())
    }

    pub fn stop(&self) {
        let mut state = self.lock();
        state.tracepoints.clear();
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

    fn count_losses(&self) -> u64 {
        let skipped: u64 = self.tracepoints.iter().map(|tracepoint| tracepoint.program.skipped_runs()).sum();
        self.failures.count(Failure::TransfersFull) + skipped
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
