//! Who can end a wait on a pipe, a socket, a file lock or a child.

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Instant;

use nix::sys::socket::{getsockopt, sockopt};
use rustix::process::{PidfdGetfdFlags, pidfd_getfd};

use crate::inspect::waits::{Survey, awaited_children, polled_descriptors};
use crate::model::{Pid, WaitKind, Waiter, Waker};
use crate::process::{Named, Process, SystemCall, Thread};

/// An event loop has more, and nearly always one that the outside can stir.
const MOST_POLLED: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Read,
    Write,
    Poll,
    Lock,
    Child,
    /// Only a signal ends it.
    Pause,
}

impl Call {
    /// `None` for any call that time or the outside can end, as far as its arguments show.
    pub fn of(call: SystemCall) -> Option<Self> {
        let [_, second, third, _, fifth, _] = call.arguments;
        Some(match call.name()? {
            "read" | "readv" | "recvfrom" | "recvmsg" => Self::Read,
            "write" | "writev" | "sendto" | "sendmsg" => Self::Write,
            "poll" if (third as i32) < 0 => Self::Poll,
            "ppoll" if third == 0 => Self::Poll,
            "select" | "pselect6" if fifth == 0 => Self::Poll,
            "flock" => Self::Lock,
            "fcntl" if [libc::F_SETLKW, libc::F_OFD_SETLKW].contains(&(second as i32)) => Self::Lock,
            "wait4" | "waitid" => Self::Child,
            "pause" | "rt_sigsuspend" => Self::Pause,
            "rt_sigtimedwait" if third == 0 => Self::Pause,
            _ => return None,
        })
    }
}

pub struct Ends {
    survey: LazyCell<Arc<Survey>>,
    deadline: Instant,
}

impl Ends {
    /// A verdict needs a fresh survey, since a process that has started since the last may hold an end.
    pub fn new(is_fresh: bool, deadline: Instant) -> Self {
        let take: fn() -> Arc<Survey> = if is_fresh { || Survey::take().into() } else { Survey::recent };
        Self { survey: LazyCell::new(take), deadline }
    }

    /// `None` where anyone else could end it.
    pub fn waiter(&self, thread: Thread, call: SystemCall) -> Option<Waiter> {
        let (number, kind) = (call.arguments[0] as i32, Call::of(call)?);
        let (kind, object, pids) = match kind {
            Call::Pause => return Some(Waiter::new(WaitKind::Signal, "", Vec::new())),
            Call::Child => {
                (WaitKind::Completion, "the exit of a child".into(), awaited_children(thread, call)?)
            }
            Call::Lock => {
                let Named::Path(path) = thread.named(number)? else { return None };
                (
                    WaitKind::Completion,
                    format!("the lock on {}", path.display()),
                    self.lockers(thread, number)?,
                )
            }
            Call::Read | Call::Write => {
                let (what, pids) = self.other_end(thread, number, Some(kind))?;
                match kind {
                    Call::Read => (
                        WaitKind::Condition,
                        format!("data from an empty {what} (descriptor {number})"),
                        pids,
                    ),
                    _ => (WaitKind::Completion, format!("room in a full {what} (descriptor {number})"), pids),
                }
            }
            Call::Poll => {
                let mut numbers = polled_descriptors(thread, call, MOST_POLLED)?;
                numbers.retain(|&number| number >= 0);
                let ends = numbers.iter().map(|&number| Some(self.other_end(thread, number, None)?.1));
                let pids = ends.collect::<Option<Vec<_>>>()?.concat();
                (WaitKind::Condition, format!("news on its descriptors {numbers:?}"), pids)
            }
        };
        let mut wakers: Vec<_> = pids.into_iter().map(Waker::Process).collect();
        wakers.sort();
        wakers.dedup();
        (!wakers.is_empty()).then(|| Waiter::new(kind, object, wakers))
    }

    /// Anyone may open a named pipe later, so only nameless ones count.
    fn other_end(&self, thread: Thread, number: i32, call: Option<Call>) -> Option<(&'static str, Vec<Pid>)> {
        let (what, peer) = match thread.named(number)? {
            name @ Named::Pipe(_) => {
                let writes = thread.opening(number)?.flags.contains(rustix::fs::OFlags::WRONLY);
                ("pipe", self.survey.pipe_peer(&name, writes))
            }
            Named::Socket(inode)
                if call.is_none_or(|call| has_timeout(thread, number, call) == Some(false)) =>
            {
                ("socket", self.survey.socket_peer(thread, inode, self.deadline))
            }
            _ => return None,
        };
        let pids: Vec<Pid> = peer.holders.iter().map(|holder| holder.pid).collect();
        // A process that loopmon may not read can have inherited the end.
        let heirs =
            pids.iter().chain([&thread.process.pid()]).flat_map(|&pid| hidden_children(pid)).collect();
        (self.survey.is_whole && !pids.is_empty()).then(|| (what, [pids, heirs].concat()))
    }

    /// Every process with a lock on the file. A POSIX lock never waits for one of its own process.
    fn lockers(&self, thread: Thread, number: i32) -> Option<Vec<Pid>> {
        let (file, name) = (thread.inode(number).ok()?, thread.named(number)?);
        let holds = |pid: &Pid| {
            let process = Process::open(*pid).ok()?;
            let (other, is_own) = (process.live_thread().ok()?, *pid == thread.process.pid());
            let mut same = other.descriptors().ok()?.filter(|&at| {
                other.named(at).as_ref() == Some(&name) && other.inode(at).is_ok_and(|at| at.id == file.id)
            });
            Some(same.any(|at| other.locks(at).iter().any(|lock| !is_own || at != number && lock != "POSIX")))
        };
        let openers =
            [false, true].into_iter().flat_map(|writes| self.survey.pipe_peer(&name, writes).holders);
        let mut pids: Vec<Pid> = openers.map(|holder| holder.pid).collect();
        pids.retain(|pid| holds(pid) != Some(false));
        // The list of all locks also has those of processes that know the file by another path.
        pids.extend(crate::process::lockers_of(&file).into_iter().filter(|&pid| pid != thread.process.pid()));
        self.survey.is_whole.then_some(pids)
    }
}

fn hidden_children(pid: Pid) -> Vec<Pid> {
    let is_hidden = |child: &Pid| {
        Process::open(*child)
            .is_ok_and(|child| child.live_thread().is_ok_and(|thread| thread.descriptors().is_err()))
    };
    let children = Process::open(pid).map(|process| process.children()).unwrap_or_default();
    children.into_iter().filter(is_hidden).collect()
}

/// A socket's timeout is no argument of the call. The kernel moves a socket into the network class of whoever
/// borrows it, so one in another class is not asked.
fn has_timeout(thread: Thread, number: i32, call: Call) -> Option<bool> {
    thread.shares_network_class().then_some(())?;
    let socket = pidfd_getfd(thread.process.pidfd(), number, PidfdGetfdFlags::empty()).ok()?;
    let time = match call {
        Call::Read => getsockopt(&socket, sockopt::ReceiveTimeout),
        _ => getsockopt(&socket, sockopt::SendTimeout),
    };
    time.ok().map(|time| time.tv_sec() != 0 || time.tv_usec() != 0)
}
