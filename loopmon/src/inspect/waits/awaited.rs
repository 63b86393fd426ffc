//! What a sleeping thread's system call waits for.

use rustix::fs::{FileType, OFlags};

use crate::model::{Link, Pid, Tid};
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
    let [first, second, ..] = call.arguments;
    let descriptors = match call.name().unwrap_or_default() {
        "read" | "readv" | "recvfrom" | "recvmsg" | "recvmmsg" | "write" | "writev" | "sendto"
        | "sendmsg" | "sendfile" | "connect" => vec![first as i32],
        "poll" | "ppoll" | "select" | "pselect6" => {
            polled_descriptors(thread, call, MOST_DESCRIPTORS).unwrap_or_default()
        }
        "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => {
            let entries = thread.epoll_entries(first as i32).unwrap_or_default();
            entries.iter().map(|entry| entry.descriptor).collect()
        }
        "waitid" if first as u32 == libc::P_PIDFD => vec![second as i32],
        "wait4" | "waitid" => {
            return awaited_children(thread, call).into_iter().flatten().map(Awaited::Child).collect();
        }
        "futex" => return other_thread(thread, call).into_iter().collect(),
        _ => Vec::new(),
    };
    descriptors.into_iter().filter_map(|number| Awaited::descriptor(thread, number)).collect()
}

/// Those of a `poll` or a `select`. `None` if there are more than `most`.
pub fn polled_descriptors(thread: Thread, call: SystemCall, most: usize) -> Option<Vec<i32>> {
    let [first, second, third, fourth, ..] = call.arguments;
    let numbers: Vec<i32> = if call.name()?.ends_with("poll") {
        let count = Some(second as u32 as usize).filter(|&count| count <= most)?;
        let entries = read(thread, first, count * size_of::<libc::pollfd>());
        entries.as_chunks::<8>().0.iter().map(|&[a, b, c, d, ..]| i32::from_ne_bytes([a, b, c, d])).collect()
    } else {
        let count = Some(first as u32 as usize).filter(|&count| count <= MOST_DESCRIPTORS)?;
        let sets = [second, third, fourth].map(|set| read(thread, set, count.div_ceil(8)));
        let is_set = |&number: &usize| {
            sets.iter().any(|set| set.get(number / 8).is_some_and(|byte| byte >> (number % 8) & 1 == 1))
        };
        (0..count).filter(is_set).map(|number| number as i32).collect()
    };
    Some(numbers).filter(|numbers| numbers.len() <= most)
}

/// The children of which any one can end a `wait4` or a `waitid`.
pub fn awaited_children(thread: Thread, call: SystemCall) -> Option<Vec<Pid>> {
    let [first, second, ..] = call.arguments;
    let inner = match call.name()? {
        "wait4" => first as i32,
        _ if first as u32 == libc::P_PIDFD => return Some(vec![thread.process_behind(second as i32)?]),
        _ if first as u32 == libc::P_PID => second as i32,
        _ => 0,
    };
    Some(
        thread
            .process
            .children()
            .into_iter()
            .filter(|&pid| inner <= 0 || inner_pid(pid) == Some(inner))
            .collect(),
    )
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
        _ if call.arguments[1] as i32 & libc::FUTEX_PRIVATE_FLAG == 0 => (expected, Link::THREAD_END),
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
