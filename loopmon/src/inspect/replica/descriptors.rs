//! How a target's descriptors stand, learned without changing them and without lending it root.
//!
//! Each is borrowed with `pidfd_getfd`, which gives the target's own access and no more. A socket or pipe
//! is never read: even a peek consumes a pending error.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::time::Instant;

use loopmon_replica::{CallResult, Descriptor, DescriptorKind, FILE_PIECE, ReadyEvent, ServedCall};
use nix::sys::socket::{SockType, getsockopt, sockopt};
use nix::sys::statfs::{self, fstatfs};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::process::{PidfdGetfdFlags, pidfd_getfd};

use crate::model::DescriptorFacts;
use crate::process::{Thread, has_writer};

const MOST_FILES: usize = 16;
const MOST_EPOLL_ENTRIES: usize = 1024;
const NULL_DEVICE: (u32, u32) = (1, 3);

pub struct Descriptors<'a> {
    thread: Thread<'a>,
    /// The regular files that replicas have asked about, with their positions at the last pause.
    files: HashMap<i32, (File, u64)>,
    /// Since the pause, a position has been read from the running process.
    pub was_late: bool,
}

impl<'a> Descriptors<'a> {
    pub fn new(thread: Thread<'a>) -> Self {
        Self { thread, files: HashMap::new(), was_late: false }
    }

    /// The part that runs while the thread is paused.
    pub fn note_positions(&mut self) {
        self.was_late = false;
        for (file, position) in self.files.values_mut() {
            *position = rustix::fs::tell(&*file).unwrap_or(*position);
        }
    }

    /// A borrowed descriptor keeps its socket open, so only a file's is kept for longer than a question.
    fn borrow(&self, number: i32) -> rustix::io::Result<File> {
        pidfd_getfd(self.thread.process.pidfd(), number, PidfdGetfdFlags::empty()).map(File::from)
    }

    pub fn describe(&mut self, number: i32) -> Descriptor {
        let file = match self.borrow(number) {
            Ok(file) => file,
            Err(rustix::io::Errno::BADF) => {
                return Descriptor { kind: DescriptorKind::Closed, ready: libc::POLLNVAL };
            }
            // Saying that it is ready makes the replica read it, which it then cannot.
            Err(_) => return Descriptor { kind: DescriptorKind::Other, ready: !libc::POLLNVAL },
        };
        let ready = readiness(&file);
        Descriptor {
            kind: self.kind(number, file, ready).unwrap_or(DescriptorKind::Other),
            ready: ready.bits() as i16,
        }
    }

    fn kind(&mut self, number: i32, file: File, ready: PollFlags) -> Option<DescriptorKind> {
        let (flags, metadata) = (rustix::fs::fcntl_getfl(&file).ok()?, file.metadata().ok()?);
        let kind = metadata.file_type();
        if flags & OFlags::ACCMODE == OFlags::WRONLY
            || flags.contains(OFlags::PATH)
            || ready.contains(PollFlags::ERR)
        {
            return None;
        }
        if kind.is_file() {
            return self
                .position(number, file)
                .map(|position| DescriptorKind::File { position, size: metadata.len() });
        }
        if kind.is_char_device()
            && (libc::major(metadata.rdev()), libc::minor(metadata.rdev())) == NULL_DEVICE
        {
            return Some(DescriptorKind::Ended);
        }
        let is_stream = kind.is_fifo() || getsockopt(&file, sockopt::SockType) == Ok(SockType::Stream);
        let is_shut = ready.intersects(if kind.is_fifo() { PollFlags::HUP } else { PollFlags::RDHUP });
        Some(match rustix::io::ioctl_fionread(&file).ok().filter(|_| is_stream) {
            Some(0) if is_shut => DescriptorKind::Ended,
            Some(1..) => DescriptorKind::HasData,
            _ if ready.intersects(PollFlags::IN | PollFlags::HUP) => return None,
            _ => DescriptorKind::Empty { blocks: !flags.contains(OFlags::NONBLOCK) },
        })
    }

    /// `None` for a file that must not be read: on these file systems a read acts, blocks, or answers
    /// according to who reads.
    fn position(&mut self, number: i32, file: File) -> Option<u64> {
        let ordinary = [
            statfs::EXT4_SUPER_MAGIC,
            statfs::XFS_SUPER_MAGIC,
            statfs::BTRFS_SUPER_MAGIC,
            statfs::TMPFS_MAGIC,
            statfs::OVERLAYFS_SUPER_MAGIC,
            statfs::F2FS_SUPER_MAGIC,
            statfs::FsType(ZFS),
            statfs::FsType(SQUASHFS),
        ];
        const ZFS: i64 = 0x2fc1_2fc1;
        const SQUASHFS: i64 = 0x7371_7368;
        ordinary.contains(&fstatfs(&file).ok()?.filesystem_type()).then_some(())?;
        let identity = |file: &File| file.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
        if let Some((_, position)) =
            self.files.get(&number).filter(|(known, _)| identity(known) == identity(&file))
        {
            return Some(*position);
        }
        let position = rustix::fs::tell(&file).ok().filter(|_| self.files.len() < MOST_FILES)?;
        self.was_late = true;
        self.files.insert(number, (file, position));
        Some(position)
    }

    pub fn is_file(&self, number: i32) -> bool {
        self.files.contains_key(&number)
    }

    /// At an offset, so that the target's own position stays where it is.
    pub fn read(&self, number: i32, offset: u64) -> Vec<u8> {
        let mut bytes = vec![0; FILE_PIECE];
        let length = self.files.get(&number).and_then(|(file, _)| file.read_at(&mut bytes, offset).ok());
        bytes.truncate(length.unwrap_or(0));
        bytes
    }

    /// Worked out from the set's listing, since a real `epoll_wait` would take the target's events.
    pub fn ready_events(&self, epoll: i32) -> Option<Vec<ReadyEvent>> {
        let entries =
            self.thread.epoll_entries(epoll).ok().filter(|entries| entries.len() <= MOST_EPOLL_ENTRIES)?;
        let mut events = Vec::new();
        for entry in entries {
            let ready = u32::from(readiness(&self.borrow(entry.descriptor).ok()?).bits()) & entry.events;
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
            let metadata = self.borrow(number).ok().and_then(|file| file.metadata().ok());
            let may_grow = metadata.is_some_and(|file| match file.file_type().is_fifo() {
                true => name.starts_with('/'),
                false => {
                    (has(CallResult::EndOfFile) || has(CallResult::FileData))
                        && has_writer(&file, self.thread.process.pid(), deadline)
                }
            });
            Some(DescriptorFacts { number, name, may_grow })
        };
        numbers.into_iter().filter_map(facts).collect()
    }
}

fn readiness(file: &File) -> PollFlags {
    let mut polled = [PollFd::new(file, PollFlags::IN | PollFlags::OUT | PollFlags::PRI | PollFlags::RDHUP)];
    let _ = poll(&mut polled, Some(&Timespec::default()));
    polled[0].revents()
}
