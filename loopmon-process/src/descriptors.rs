//! What `/proc` says of open files. None of it asks the file's driver or server, which could act or block.

use std::fs::DirEntry;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use loopmon_replica::ReadyEvent;
use rustix::fs::{AtFlags, CWD, FileType, OFlags, StatxFlags, statx};

use super::Thread;
use loopmon_core::model::Pid;

/// The listing of an epoll set holds up the process's own `epoll_wait`, so it has to be short.
const MOST_DESCRIPTORS_WITH_EPOLL: usize = 1024;

/// A file system's device, and a file's number there.
pub type InodeId = (u32, u32, u64);

/// What the kernel remembers of a file.
#[derive(Clone, Copy, Debug)]
pub struct Inode {
    pub id: InodeId,
    pub kind: FileType,
    /// The major and minor number, if it is a device.
    pub device: (u32, u32),
    pub size: u64,
}

impl Inode {
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Self::at(file, "")
    }

    pub(super) fn at(folder: impl AsFd, path: impl AsRef<Path>) -> io::Result<Self> {
        // A plain `stat` would wait for a stalled NFS or FUSE server.
        let flags = AtFlags::STATX_DONT_SYNC | AtFlags::EMPTY_PATH;
        let file =
            statx(folder, path.as_ref(), flags, StatxFlags::TYPE | StatxFlags::INO | StatxFlags::SIZE)?;
        Ok(Self {
            id: (file.stx_dev_major, file.stx_dev_minor, file.stx_ino),
            kind: FileType::from_raw_mode(file.stx_mode.into()),
            device: (file.stx_rdev_major, file.stx_rdev_minor),
            size: file.stx_size,
        })
    }
}

/// What the name of a descriptor's link tells. Reading that never reaches a file system.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Named {
    Socket(u64),
    Pipe(u64),
    Pidfd,
    /// Of any kind of file.
    Path(PathBuf),
}

impl Named {
    fn parse(name: PathBuf) -> Option<Self> {
        if name.is_absolute() {
            return Some(Self::Path(name));
        }
        match name.to_str()?.strip_suffix(']')?.split_once(":[")? {
            ("socket", inode) => inode.parse().ok().map(Self::Socket),
            ("pipe", inode) => inode.parse().ok().map(Self::Pipe),
            ("anon_inode", "pidfd") | ("pidfd", _) => Some(Self::Pidfd),
            _ => None,
        }
    }
}

/// How a descriptor has its file open.
pub struct Opening {
    pub position: u64,
    pub flags: OFlags,
    pub mount: u32,
}

impl Thread<'_> {
    /// For people: a path, or what kind of thing it is.
    pub fn describe_descriptor(&self, number: i32) -> Option<String> {
        Some(self.descriptor_name(number).ok()?.to_string_lossy().into_owned())
    }

    pub fn named(&self, number: i32) -> Option<Named> {
        Named::parse(self.descriptor_name(number).ok()?)
    }

    pub fn inode(&self, number: i32) -> io::Result<Inode> {
        Inode::at(&self.process.directory, self.path(&format!("fd/{number}")))
    }

    /// Unlike `lseek`, this does not wait for another thread's read or write to end.
    pub fn opening(&self, number: i32) -> Option<Opening> {
        let text = self.read_text(&format!("fdinfo/{number}")).ok()?;
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        Some(Opening {
            position: field("pos:")?.parse().ok()?,
            flags: OFlags::from_bits_retain(u32::from_str_radix(field("flags:")?, 8).ok()?),
            mount: field("mnt_id:")?.parse().ok()?,
        })
    }

    /// The class of each lock that it holds through a descriptor: `FLOCK`, `POSIX` or `OFDLCK`.
    pub fn locks(&self, number: i32) -> Vec<String> {
        let text = self.read_text(&format!("fdinfo/{number}")).unwrap_or_default();
        text.lines()
            .filter_map(|line| Some(line.strip_prefix("lock:")?.split_whitespace().nth(1)?.into()))
            .collect()
    }

    /// The descriptor must be a pidfd.
    pub fn process_behind(&self, number: i32) -> Option<Pid> {
        let text = self.read_text(&format!("fdinfo/{number}")).ok()?;
        text.lines().find_map(|line| line.strip_prefix("Pid:"))?.trim().parse().ok().map(Pid)
    }

    /// The type of a mount's file system, as `ext4`.
    pub fn file_system(&self, mount: u32) -> Option<String> {
        let find = |table: String| {
            let line = table.lines().find(|line| line.split(' ').next() == Some(&mount.to_string()))?;
            Some(line.split_once(" - ")?.1.split(' ').next()?.to_owned())
        };
        // Its own table lacks the mounts outside its root.
        self.read_text("mountinfo").ok().and_then(find).or_else(|| find(own_text("mountinfo")))
    }

    /// Whether it and loopmon are in the same `net_cls` and `net_prio` groups, which only cgroup v1 has.
    pub fn shares_network_class(&self) -> bool {
        self.read_text("cgroup")
            .is_ok_and(|groups| network_groups(&groups).eq(network_groups(&own_text("cgroup"))))
    }

    /// What an epoll set watches, with the events that it asks for. `None` if the list may be long.
    pub fn epoll_entries(&self, epoll: i32) -> Option<Vec<ReadyEvent>> {
        self.descriptors().ok()?.nth(MOST_DESCRIPTORS_WITH_EPOLL).is_none().then_some(())?;
        let entry = |line: &str| {
            let ["tfd:", descriptor, "events:", events, "data:", data, ..] =
                line.split_whitespace().collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let (events, data) = (u32::from_str_radix(events, 16).ok()?, u64::from_str_radix(data, 16).ok()?);
            Some(ReadyEvent { descriptor: descriptor.parse().ok()?, events, data })
        };
        let entries: Vec<_> =
            self.read_text(&format!("fdinfo/{epoll}")).ok()?.lines().filter_map(entry).collect();
        Some(entries).filter(|entries| entries.len() <= MOST_DESCRIPTORS_WITH_EPOLL)
    }

    pub fn descriptors(&self) -> io::Result<impl Iterator<Item = i32> + use<>> {
        let folder = rustix::fs::Dir::new(self.process.open_file(self.path("fd"))?)?;
        Ok(folder.flatten().filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok()))
    }

    /// Whether its process has an io_uring.
    pub fn has_ring(&self) -> bool {
        let Ok(numbers) = self.descriptors() else { return true };
        numbers
            .filter_map(|number| self.descriptor_name(number).ok())
            .any(|name| name.as_os_str() == "anon_inode:[io_uring]")
    }

    fn read_text(&self, name: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.read(name)?).into_owned())
    }
}

fn own_text(name: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/proc/self/{name}")).unwrap_or_default()).into_owned()
}

fn network_groups(groups: &str) -> impl Iterator<Item = &str> {
    groups
        .lines()
        .filter(|line| line.split(':').nth(1).is_some_and(|controllers| controllers.contains("net_")))
}

/// One descriptor of some process.
pub struct OpenFile {
    pub pid: Pid,
    link: DirEntry,
}

impl OpenFile {
    pub fn named(&self) -> Option<Named> {
        Named::parse(std::fs::read_link(self.link.path()).ok()?)
    }

    fn inode(&self) -> io::Result<Inode> {
        Inode::at(CWD, self.link.path())
    }

    /// A link's own mode is the descriptor's access.
    pub fn is_writable(&self) -> bool {
        const OWNER_MAY_WRITE: u32 = 0o200;
        self.link.metadata().is_ok_and(|link| link.mode() & OWNER_MAY_WRITE != 0)
    }
}

/// Of every process but loopmon.
pub fn open_files() -> impl Iterator<Item = OpenFile> {
    let pids = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = pids.filter_map(|process| process.file_name().to_str()?.parse().ok().map(Pid));
    pids.filter(|&pid| pid != super::own_pid()).flat_map(|pid| {
        std::fs::read_dir(format!("/proc/{pid}/fd"))
            .into_iter()
            .flatten()
            .flatten()
            .map(move |link| OpenFile { pid, link })
    })
}

/// Those that took the locks which are held on a file. The pid is -1 where the kernel does not say.
pub fn lockers_of(file: &Inode) -> Vec<Pid> {
    let table = std::fs::read_to_string("/proc/locks").unwrap_or_default();
    let locker = |line: &str| {
        // A waiter's line has an arrow as well. Some file systems give another device here than to `stat`.
        let [_, _, _, _, pid, place, _, _] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        (place.rsplit(':').next()?.parse() == Ok(file.id.2)).then(|| pid.parse().ok().map(Pid))?
    };
    table.lines().filter_map(locker).collect()
}

/// Whether a process other than `reader` has a file open to write. If time runs out, one may have.
pub fn has_writer(file: &Inode, reader: Pid, deadline: Instant) -> bool {
    open_files().filter(|other| other.pid != reader).any(|other| {
        Instant::now() > deadline
            || other.is_writable() && other.inode().is_ok_and(|other| other.id == file.id)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_links_name_tells_its_kind() {
        for (name, kind) in [
            ("socket:[7]", Some(Named::Socket(7))),
            ("pipe:[8]", Some(Named::Pipe(8))),
            ("anon_inode:[pidfd]", Some(Named::Pidfd)),
            ("anon_inode:[eventpoll]", None),
            ("/tmp/socket:[7]", Some(Named::Path("/tmp/socket:[7]".into()))),
        ] {
            assert_eq!(Named::parse(name.into()), kind);
        }
    }

    #[test]
    fn only_the_network_controllers_count_toward_a_network_class() {
        let groups = "5:net_cls,net_prio:/web\n4:memory:/net_hogs\n0::/net_cls\n";
        assert_eq!(network_groups(groups).collect::<Vec<_>>(), ["5:net_cls,net_prio:/web"]);
    }
}
