//! What `/proc` says of open files.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use loopmon_replica::ReadyEvent;

use super::Thread;
use crate::model::Pid;

impl Thread<'_> {
    /// For people: a path, or what kind of thing it is.
    pub fn describe_descriptor(&self, number: i32) -> Option<String> {
        Some(self.descriptor_name(number).ok()?.to_string_lossy().into_owned())
    }

    /// What an epoll set watches, with the events that it asks for.
    pub fn epoll_entries(&self, epoll: i32) -> io::Result<Vec<ReadyEvent>> {
        let entry = |line: &str| {
            let ["tfd:", descriptor, "events:", events, "data:", data, ..] =
                line.split_whitespace().collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let (events, data) = (u32::from_str_radix(events, 16).ok()?, u64::from_str_radix(data, 16).ok()?);
            Some(ReadyEvent { descriptor: descriptor.parse().ok()?, events, data })
        };
        Ok(String::from_utf8_lossy(&self.read(&format!("fdinfo/{epoll}"))?)
            .lines()
            .filter_map(entry)
            .collect())
    }

    /// Whether its process has an io_uring.
    pub fn has_ring(&self) -> bool {
        let Ok(folder) =
            self.process.open_file(self.path("fd")).and_then(|folder| Ok(rustix::fs::Dir::new(folder)?))
        else {
            return true;
        };
        let numbers = folder.flatten().filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok());
        numbers
            .filter_map(|number| self.descriptor_name(number).ok())
            .any(|name| name.as_os_str() == "anon_inode:[io_uring]")
    }
}

/// Whether a process other than `reader` has a file open to write. If time runs out, one may have.
pub fn has_writer(file: &Metadata, reader: Pid, deadline: Instant) -> bool {
    const OWNER_MAY_WRITE: u32 = 0o200;
    let others = std::fs::read_dir("/proc").into_iter().flatten().flatten().filter(|process| {
        let pid = process.file_name().to_str().and_then(|name| name.parse::<i32>().ok());
        pid.is_some_and(|pid| pid != reader.0 && pid.cast_unsigned() != std::process::id())
    });
    // A link's own mode is the descriptor's access.
    others
        .flat_map(|process| std::fs::read_dir(process.path().join("fd")).into_iter().flatten().flatten())
        .any(|link| {
            let is_this_file = || {
                std::fs::metadata(link.path())
                    .is_ok_and(|other| (other.dev(), other.ino()) == (file.dev(), file.ino()))
            };
            Instant::now() > deadline
                || link.metadata().is_ok_and(|link| link.mode() & OWNER_MAY_WRITE != 0) && is_this_file()
        })
}
