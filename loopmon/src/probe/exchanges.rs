//! Counts what chosen workers get done on sockets. A server that is never idle shows its progress in no other way.
//!
//! The probes for it run at every socket call on the host, so they are attached only while some worker is counted.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use aya::maps::{self, MapData};
use loopmon_common::{Exchanges, WorkerKey};

use super::Plain;
use super::object::{Object, Tracepoint, Tracepoints};
use crate::model::{Pid, Worker};
use crate::process::monotonic_now;

const OF_SOCKETS: &Tracepoints = &[("count_read", c"sock_recv_length"), ("count_write", c"sock_send_length")];

/// `check` has no other probes, so these stand alone.
static COUNTERS: Mutex<Option<Counters>> = Mutex::new(None);

struct Counters {
    object: Object,
    tracepoints: Vec<Tracepoint>,
    counts: maps::HashMap<MapData, Plain<WorkerKey>, Plain<Exchanges>>,
    wanted_until: HashMap<WorkerKey, Duration>,
}

/// Returns the worker's count, and keeps counting for `span` at least.
///
/// A count starts from the time in nanoseconds. So two readings are equal only if the worker was counted
/// throughout, and did nothing.
pub fn count(pid: Pid, worker: Worker, span: Duration) -> Result<u64> {
    let mut counters = counters();
    let counters = match &mut *counters {
        Some(counters) => counters,
        none => none.insert(Counters::new()?),
    };
    if counters.tracepoints.is_empty() {
        counters.tracepoints = counters.object.attach_to_sockets(OF_SOCKETS, "count_call")?;
    }
    let worker = match worker {
        Worker::Thread(tid) => tid.0 as u64,
        Worker::Goroutine(g) => g,
    };
    let (key, now) = (WorkerKey { pid: pid.0 as u64, worker }, monotonic_now());
    if !counters.wanted_until.contains_key(&key) {
        let first = Exchanges { count: now.as_nanos() as u64, last_client: 0 };
        counters.counts.insert(Plain(key), Plain(first), 0)?;
    }
    let until = counters.wanted_until.entry(key).or_default();
    *until = (now + span).max(*until);
    Ok(counters.counts.get(&Plain(key), 0)?.0.count)
}

/// Stops counting the workers whose span is over, and those of other processes than these.
pub fn keep_processes(is_kept: impl Fn(Pid) -> bool) {
    let Some(Counters { tracepoints, counts, wanted_until, .. }) = &mut *counters() else { return };
    let now = monotonic_now();
    for (key, _) in wanted_until.extract_if(|key, until| *until < now || !is_kept(Pid(key.pid as i32))) {
        let _ = counts.remove(&Plain(key));
    }
    if wanted_until.is_empty() {
        tracepoints.clear();
    }
}

impl Counters {
    fn new() -> Result<Self> {
        let object = Object::new()?;
        let counts = object.map("EXCHANGES")?;
        Ok(Self { object, tracepoints: Vec::new(), counts, wanted_until: HashMap::new() })
    }
}

fn counters() -> MutexGuard<'static, Option<Counters>> {
    COUNTERS.lock().unwrap_or_else(PoisonError::into_inner)
}
