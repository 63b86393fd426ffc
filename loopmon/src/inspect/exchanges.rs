//! How often a worker has received on a socket, or answered a new client.

use std::io;
use std::time::Duration;

use super::refusals::{Facility, Refusal};
use crate::model::{Pid, Worker};
use crate::probe;
use crate::process::own_pid;

/// As [`probe::exchanges::count`]. `None` without root, which `check` and `run` need not have.
pub fn count_exchanges(pid: Pid, worker: Worker, span: Duration) -> Option<u64> {
    probe::is_privileged().ok()?.then(|| count(pid, worker, span).map_err(Refusal::note).ok())?
}

pub(super) fn try_counting() -> Result<(), Refusal> {
    count(own_pid(), Worker::Thread(own_pid().main_thread()), Duration::ZERO).map(drop)
}

fn count(pid: Pid, worker: Worker, span: Duration) -> Result<u64, Refusal> {
    probe::exchanges::count(pid, worker, span)
        .map_err(|error| Facility::Exchanges.refused(io::Error::other(format!("{error:#}"))))
}
