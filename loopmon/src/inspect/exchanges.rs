//! How often a worker has received on a socket, or answered a new client.

use std::io;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use super::refusals::{Facility, Refusal};
use crate::model::{Pid, Tid, Worker};
use crate::probe;
use crate::process::own_pid;

/// As [`probe::exchanges::count`]. `None` without root, which `check` and `run` need not have.
pub fn count_exchanges(pid: Pid, worker: Worker, span: Duration) -> Option<u64> {
    probe::is_privileged().ok()?.then(|| count(pid, worker, span).map_err(Refusal::note).ok())?
}

/// Receives a byte itself, which must be counted.
pub(super) fn try_counting() -> Result<(), Refusal> {
    let count = || count(own_pid(), Worker::Thread(Tid(nix::unistd::gettid().as_raw())), Duration::ZERO);
    let exchange =
        || UnixDatagram::pair().and_then(|(from, to)| from.send(&[0]).and_then(|_| to.recv(&mut [0])));
    let before = count()?;
    exchange().map_err(|error| Facility::Exchanges.refused(error))?;
    let missed = || Facility::Exchanges.refused(io::Error::other("the probes saw nothing of a trial"));
    (count()? != before).then_some(()).ok_or_else(missed)
}

fn count(pid: Pid, worker: Worker, span: Duration) -> Result<u64, Refusal> {
    probe::exchanges::count(pid, worker, span)
        .map_err(|error| Facility::Exchanges.refused(io::Error::other(format!("{error:#}"))))
}
