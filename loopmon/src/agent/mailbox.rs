//! How jobs on other threads report to the event loop.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use nix::sys::eventfd::{EfdFlags, EventFd};

use super::Agent;
use super::catalogue::Scan;
use super::hooks::HookEnd;
use super::look::{Finding, Presence};
use crate::model::Tid;
use crate::process::Process;

pub enum Message {
    Stop,
    Call(Box<dyn FnOnce(&mut Agent) + Send>),
    /// What a timed call costs.
    Calibrated(Duration),
    HookEnded(HookEnd),
    Scanned(Arc<Process>, Scan),
    /// Early news of a look: which overdue calls are really on the stack.
    Located(Presence),
    Looked(Box<Finding>),
    /// The busiest goroutine, if any, of a process that has been CPU-bound since then.
    FoundGoroutine {
        process: Arc<Process>,
        found: Option<(u64, Tid)>,
        since: Duration,
    },
}

impl Message {
    pub fn process(&self) -> Option<&Arc<Process>> {
        match self {
            Self::Stop | Self::Call(_) | Self::Calibrated(_) | Self::HookEnded(_) => None,
            Self::Scanned(process, _) | Self::FoundGoroutine { process, .. } => Some(process),
            Self::Located(presence) => Some(&presence.look.process),
            Self::Looked(finding) => Some(&finding.look.process),
        }
    }
}

pub struct Mailbox {
    messages: mpsc::Receiver<Message>,
    sender: Sender,
}

#[derive(Clone)]
pub struct Sender {
    messages: mpsc::Sender<Message>,
    doorbell: Arc<EventFd>,
}

impl Mailbox {
    pub fn new() -> io::Result<Self> {
        let (sender, messages) = mpsc::channel();
        let doorbell = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
        Ok(Self { messages, sender: Sender { messages: sender, doorbell } })
    }

    pub fn sender(&self) -> Sender {
        self.sender.clone()
    }

    /// Runs a job on a thread of its own, and posts its result.
    pub fn spawn(&self, name: &str, job: impl FnOnce(&Sender) -> Message + Send + 'static) -> io::Result<()> {
        let sender = self.sender.clone();
        std::thread::Builder::new().name(name.into()).spawn(move || sender.send(job(&sender))).map(drop)
    }

    pub fn next(&self) -> Option<Message> {
        // Silenced first, so that a message which comes after this rings again.
        let _ = self.sender.doorbell.read();
        self.messages.try_recv().ok()
    }
}

impl AsFd for Mailbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.sender.doorbell.as_fd()
    }
}

impl Sender {
    pub fn send(&self, message: Message) {
        // Nobody listens once the loop has ended.
        let _ = self.messages.send(message);
        let _ = self.doorbell.write(1);
    }
}
