//! What the tracker is asked, and how its own jobs report to it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use loopmon_core::{Settings, Tracked};
use nix::sys::eventfd::{EfdFlags, EventFd};
use tokio::sync::oneshot::Sender as Reply;

use super::catalogue::Scan;
use super::deadlocks::Searched;
use crate::agent::Prepared;
use crate::model::{Pid, Status, Tid, Totals, WatchId, WatchSpec, Worker};
use crate::process::Process;

/// [`crate::agent::Remote`] describes those that have a reply.
pub enum Request {
    StartWatch {
        prepared: Box<Prepared>,
        launched: Option<Pid>,
        reply: Reply<WatchId>,
    },
    Attach(Box<Prepared>, Reply<Result<WatchId>>),
    Detach(WatchId, Reply<Result<WatchSpec>>),
    Restore {
        attached: Vec<(WatchId, Prepared)>,
        last_id: WatchId,
        reply: Reply<()>,
    },
    Configure {
        settings: Settings,
        watches: Vec<Prepared>,
        retention: Duration,
        reply: Reply<()>,
    },
    ProcessesOf(WatchId, Reply<Vec<Arc<Process>>>),
    Status(Reply<(Status, Totals)>),
    TellCalls,
    /// It is dropped if the process has since left its watch.
    Note(Arc<Process>, Note),
    /// This thread waits on a loop.
    Caller(Pid, Tid),
    /// What a timed call costs.
    Calibrated(Duration),
    Finish,
}

/// News of one watched process.
pub enum Note {
    Track(Vec<Tracked>),
    DoNotLearn(Worker),
    /// A look found the worker waiting on this server, which was at work.
    WaitsOn(Worker, Process),
    Scanned(Scan),
    Searched(Searched),
    /// The busiest goroutine, if any, of a process that has been CPU-bound since then.
    FoundGoroutine {
        found: Option<(u64, Tid)>,
        since: Duration,
    },
}

pub struct Mailbox {
    requests: mpsc::Receiver<Request>,
    sender: Sender,
}

#[derive(Clone)]
pub struct Sender {
    requests: mpsc::Sender<Request>,
    doorbell: Arc<EventFd>,
}

impl Mailbox {
    pub fn new() -> io::Result<Self> {
        let (sender, requests) = mpsc::channel();
        let doorbell = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
        Ok(Self { requests, sender: Sender { requests: sender, doorbell } })
    }

    pub fn sender(&self) -> Sender {
        self.sender.clone()
    }

    /// Runs a job on a thread of its own, and posts its result.
    pub fn spawn(&self, name: &str, job: impl FnOnce() -> Request + Send + 'static) -> io::Result<()> {
        let sender = self.sender.clone();
        std::thread::Builder::new().name(name.into()).spawn(move || sender.send(job())).map(drop)
    }

    /// For a tracker that has nothing else to wait for.
    pub fn next_within(&self, time: Duration) -> Option<Request> {
        self.requests.recv_timeout(time).ok()
    }

    pub fn next(&self) -> Option<Request> {
        // Silenced first, so that a request which comes after this rings again.
        let _ = self.sender.doorbell.read();
        self.requests.try_recv().ok()
    }
}

impl AsFd for Mailbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.sender.doorbell.as_fd()
    }
}

impl Sender {
    pub fn send(&self, request: Request) {
        // Nobody listens once the tracker has ended.
        let _ = self.requests.send(request);
        let _ = self.doorbell.write(1);
    }
}
