//! What a sleeping thread's system call waits for.

use rustix::fs::{FileType, OFlags};
use syscalls::Sysno;

use crate::model::{Pid, Tid};
use crate::process::{Named, SystemCall, Thread};

/// Of one `poll` or `select`.
const MOST_DESCRIPTORS: usize = 1024;

pub enum Awaited {
    Socket(u64),
    /// `writes` is true of the waiter's end.
    Pipe {
        name: Named,
        writes: bool,
    },
    Child(Pid),
    /// With how it is waited for.
    Thread(Tid, &'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Holder {
    pub pid: Pid,
    pub tid: Option<Tid>,
}

impl Awaited {
    pub fn descriptor(thread: Thread, number: i32) -> Option<Self> {
        match thread.named(number)? {
            Named::Socket(inode) => Some(Self::Socket(inode)),
            Named::Pidfd => thread.process_behind(number).map(Self::Child),
            Named::Path(_) if thread.inode(number).ok()?.kind != FileType::Fifo => None,
            name => Some(Self::Pipe { name, writes: thread.opening(number)?.flags.contains(OFlags::WRONLY) }),
        }
    }
}

pub fn of(thread: Thread) -> Vec<Awaited> {
    let Ok(Some(call)) = thread.system_call() else { return Vec::new() };
    let name = usize::try_from(call.number).ok().and_then(Sysno::new).map_or("", |name| name.name());
    let [first, second, ..] = call.arguments;
    let child = |inner: u64| {
        let is_meant = |pid: &Pid| inner as i32 <= 0 || inner_pid(*pid) == Some(inner as i32);
        thread.process.children().into_iter().filter(is_meant).map(Awaited::Child).collect()
    };
    let descriptors = match name {
        "read" | "readv" | "recvfrom" | "recvmsg" | "recvmmsg" | "write" | "writev" | "sendto"
        | "sendmsg" | "sendfile" | "connect" => vec![first as i32],
        "poll" | "ppoll" => {
            let entries = read(
                thread,
                first,
                (second as u32 as usize).min(MOST_DESCRIPTORS) * size_of::<libc::pollfd>(),
            );
            entries
                .as_chunks::<8>()
                .0
                .iter()
                .map(|&[a, b, c, d, ..]| i32::from_ne_bytes([a, b, c, d]))
                .collect()
        }
        "select" | "pselect6" => {
            let count = (first as u32 as usize).min(MOST_DESCRIPTORS);
            let sets = [second, call.arguments[2]].map(|set| read(thread, set, count.div_ceil(8)));
            let is_set = |&number: &usize| {
                sets.iter().any(|set| set.get(number / 8).is_some_and(|byte| byte >> (number % 8) & 1 == 1))
            };
            (0..count).filter(is_set).map(|number| number as i32).collect()
        }
        "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => {
            let entries = thread.epoll_entries(first as i32).unwrap_or_default();
            entries.iter().map(|entry| entry.descriptor).collect()
        }
        "wait4" => return child(first),
        "waitid" if first as u32 == libc::P_PIDFD => vec![second as i32],
        "waitid" => return child(if first as u32 == libc::P_PID { second } else { 0 }),
        "futex" => return other_thread(thread, call).into_iter().collect(),
        _ => Vec::new(),
    };
    descriptors.into_iter().filter_map(|number| Awaited::descriptor(thread, number)).collect()
}

/// A join waits for a word that holds the other thread's id. glibc's mutex holds 2 while it is contended,
/// and its owner two words further on.
fn other_thread(thread: Thread, call: SystemCall) -> Option<Awaited> {
    const CONTENDED: i32 = 2;
    let (word, expected) = (call.arguments[0], call.arguments[2] as i32);
    let (inner, how) = match expected {
        CONTENDED => (
            i32::from_ne_bytes(read(thread, word.checked_add(8)?, 4).try_into().ok()?),
            "a lock that it holds",
        ),
        // The kernel's own wake-up at a thread's exit is not private.
        _ if call.arguments[1] as i32 & libc::FUTEX_PRIVATE_FLAG == 0 => (expected, "the end of a thread"),
        _ => return None,
    };
    let threads = (inner > 0).then(|| thread.process.threads().ok())??;
    threads
        .iter()
        .find(|other| other.inner_tid().is_ok_and(|tid| tid == inner))
        .map(|other| Awaited::Thread(other.tid, how))
}

fn inner_pid(pid: Pid) -> Option<i32> {
    Some(crate::process::Process::open(pid).ok()?.inner_pid().ok()?.unwrap_or(pid.0))
}

fn read(thread: Thread, address: u64, length: usize) -> Vec<u8> {
    thread.memory().map(|memory| memory.read_resident(address, length)).unwrap_or_default()
}
