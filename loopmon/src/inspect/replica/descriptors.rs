//! How a target's descriptors stand, learned without changing them and without lending it root.
//!
//! One is borrowed with `pidfd_getfd`, which gives the target's own access and no more, and only for the
//! length of a question: while it is held, the target's `close` frees neither a socket nor a `flock`.
//! A socket or pipe is never read, since even a peek consumes a pending error.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::time::Instant;

use loopmon_replica::{CallResult, Descriptor, DescriptorKind, FILE_PIECE, ReadyEvent, ServedCall};
use nix::sys::socket::{SockType, getsockopt, sockopt};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;
use rustix::process::{PidfdGetfdFlags, pidfd_getfd};

use crate::inspect::refusals::Facility;
use crate::model::DescriptorFacts;
use crate::process::{Inode, Thread, has_writer};

const MOST_FILES: usize = 16;
const NULL_DEVICE: (u32, u32) = (1, 3);
const TERMINAL_MASTER: (u32, u32) = (5, 2);
/// On the others a read can act, block, or answer according to who reads.
const ORDINARY_FILE_SYSTEMS: [&str; 10] =
    ["ext2", "ext3", "ext4", "xfs", "btrfs", "tmpfs", "overlay", "f2fs", "zfs", "squashfs"];
/// Polling is not always a mere question: it consumes the event of `/proc/mounts`, of a pressure trigger or
/// of a perf buffer, also through an epoll set that holds one. So only what is known to be safe is polled.
const POLLABLE_OBJECTS: [&str; 5] = ["[eventfd]", "[timerfd]", "[signalfd]", "[pidfd]", "inotify"];
const UNKNOWN: Descriptor = Descriptor { kind: DescriptorKind::Other, ready: None };

pub struct Descriptors<'a> {
    thread: Thread<'a>,
    /// The regular files that replicas have asked about, with their positions at the last pause.
    files: HashMap<i32, (Inode, u64)>,
    /// The kernel moves a socket into the network class of whoever borrows it.
    may_borrow_sockets: bool,
    /// Since the pause, a position has been read from the running process.
    pub was_late: bool,
}

impl<'a> Descriptors<'a> {
    pub fn new(thread: Thread<'a>) -> Self {
        let may_borrow_sockets = thread.shares_network_class();
        Self { thread, files: HashMap::new(), may_borrow_sockets, was_late: false }
    }

    /// The part that runs while the thread is paused.
    pub fn note_positions(&mut self) {
        self.was_late = false;
        self.files.retain(|&number, (_, position)| {
            self.thread.opening(number).map(|opening| *position = opening.position).is_some()
        });
    }

    /// `None` if the number has passed to another file.
    fn borrow(&self, number: i32, expected: &Inode) -> Option<File> {
        let is_expected = |inode: io::Result<Inode>| inode.is_ok_and(|inode| inode.id == expected.id);
        let file = match pidfd_getfd(self.thread.process.pidfd(), number, PidfdGetfdFlags::empty()) {
            Ok(file) => file,
            // The descriptor was closed, or its process has exited.
            Err(Errno::BADF | Errno::SRCH) => return None,
            Err(error) => {
                Facility::Descriptors.refused(error).note();
                return None;
            }
        };
        is_expected(Inode::of(&file)).then(|| file.into())
    }

    fn borrow_to_poll(&self, number: i32, inode: &Inode) -> Option<File> {
        let is_safe = match inode.kind {
            FileType::Fifo => true,
            FileType::Socket => self.may_borrow_sockets,
            FileType::CharacterDevice => inode.device == NULL_DEVICE || is_terminal(inode.device),
            _ => POLLABLE_OBJECTS
                .contains(&self.thread.describe_descriptor(number)?.strip_prefix("anon_inode:")?),
        };
        is_safe.then(|| self.borrow(number, inode))?
    }

    pub fn describe(&mut self, number: i32) -> Descriptor {
        let inode = match self.thread.inode(number) {
            Ok(inode) => inode,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Descriptor { kind: DescriptorKind::Closed, ready: Some(libc::POLLNVAL) };
            }
            Err(_) => return UNKNOWN,
        };
        if let Some(file) = self.borrow_to_poll(number, &inode) {
            let ready = readiness(&file);
            let kind = stream_kind(&file, &inode, ready).unwrap_or(DescriptorKind::Other);
            return Descriptor { kind, ready: Some(ready.bits().cast_signed()) };
        }
        self.position(number, inode).map_or(UNKNOWN, |position| Descriptor {
            kind: DescriptorKind::File { position, size: inode.size },
            ready: Some(libc::POLLIN | libc::POLLOUT),
        })
    }

    /// `None` for anything but a regular file that may be read for the target.
    fn position(&mut self, number: i32, inode: Inode) -> Option<u64> {
        (inode.kind == FileType::RegularFile).then_some(())?;
        let opening = self.thread.opening(number).filter(|opening| is_readable(opening.flags))?;
        if let Some((_, position)) = self.files.get(&number).filter(|(known, _)| known.id == inode.id) {
            return Some(*position);
        }
        self.files.remove(&number);
        let is_ordinary = ORDINARY_FILE_SYSTEMS.contains(&&*self.thread.file_system(opening.mount)?);
        (is_ordinary && self.files.len() < MOST_FILES).then_some(())?;
        self.was_late = true;
        self.files.insert(number, (inode, opening.position));
        Some(opening.position)
    }

    pub fn is_file(&self, number: i32) -> bool {
        self.files.contains_key(&number)
    }

    /// At an offset, so that the target's own position stays where it is. A failure must not pass for the
    /// end of the file.
    pub fn read(&self, number: i32, offset: u64) -> io::Result<Vec<u8>> {
        let file = self.files.get(&number).and_then(|(inode, _)| self.borrow(number, inode));
        let mut bytes = vec![0; FILE_PIECE];
        let length = file.ok_or(ErrorKind::InvalidInput)?.read_at(&mut bytes, offset)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    /// Worked out from the set's listing, since a real `epoll_wait` would take the target's events.
    pub fn ready_events(&self, epoll: i32) -> Option<Vec<ReadyEvent>> {
        let mut events = Vec::new();
        for entry in self.thread.epoll_entries(epoll)? {
            let file = self.borrow_to_poll(entry.descriptor, &self.thread.inode(entry.descriptor).ok()?)?;
            let ready = u32::from(readiness(&file).bits()) & entry.events;
            let is_edge_triggered = entry.events & libc::EPOLLET as u32 != 0;
            if ready != 0 && !is_edge_triggered {
                events.push(ReadyEvent { events: ready, ..entry });
            }
        }
        Some(events)
    }

    pub fn facts(&self, calls: &[ServedCall], deadline: Instant) -> Vec<DescriptorFacts> {
        let mut numbers: Vec<i32> =
            calls.iter().take(MOST_FILES).filter_map(|call| call.descriptor).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let facts = |number: i32| {
            let name = self.thread.describe_descriptor(number)?;
            let has =
                |result| calls.iter().any(|call| (call.descriptor, call.result) == (Some(number), result));
            let may_grow = self.thread.inode(number).is_ok_and(|file| match file.kind {
                FileType::Fifo => name.starts_with('/'),
                FileType::CharacterDevice if file.device == TERMINAL_MASTER => true,
                _ => {
                    (has(CallResult::EndOfFile) || has(CallResult::FileData))
                        && has_writer(&file, self.thread.process.pid(), deadline)
                }
            });
            Some(DescriptorFacts { number, name, may_grow })
        };
        numbers.into_iter().filter_map(facts).collect()
    }
}

/// A console, a serial line or a pseudo-terminal.
fn is_terminal((major, minor): (u32, u32)) -> bool {
    matches!((major, minor), (4 | 136..=143, _) | (5, 0..=2))
}

/// Direct reads need aligned buffers, and go to the disk.
fn is_readable(flags: OFlags) -> bool {
    flags & OFlags::ACCMODE != OFlags::WRONLY && !flags.intersects(OFlags::PATH | OFlags::DIRECT)
}

/// `None` where only the live thread can tell what a read gives.
fn stream_kind(file: &File, inode: &Inode, ready: PollFlags) -> Option<DescriptorKind> {
    let flags = rustix::fs::fcntl_getfl(file).ok()?;
    if !is_readable(flags) || ready.contains(PollFlags::ERR) {
        return None;
    }
    if inode.device == NULL_DEVICE {
        return Some(DescriptorKind::Ended);
    }
    let is_pipe = inode.kind == FileType::Fifo;
    let is_stream = is_pipe || getsockopt(file, sockopt::SockType) == Ok(SockType::Stream);
    let is_shut = ready.intersects(if is_pipe { PollFlags::HUP } else { PollFlags::RDHUP });
    Some(match is_stream.then(|| rustix::io::ioctl_fionread(file)) {
        Some(Ok(0)) if is_shut => DescriptorKind::Ended,
        Some(Ok(1..)) => DescriptorKind::HasData,
        _ if ready.intersects(PollFlags::IN | PollFlags::HUP) => return None,
        _ => DescriptorKind::Empty { blocks: !flags.contains(OFlags::NONBLOCK) },
    })
}

fn readiness(file: &File) -> PollFlags {
    let mut polled = [PollFd::new(file, PollFlags::IN | PollFlags::OUT | PollFlags::PRI | PollFlags::RDHUP)];
    let _ = poll(&mut polled, Some(&Timespec::default()));
    polled[0].revents()
}
