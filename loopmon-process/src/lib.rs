//! Other processes, through `/proc` and pidfds. Nothing here disturbs them.

mod cgroup;
mod connections;
mod counters;
mod cpu;
mod descriptors;
mod executables;
mod limits;
mod lookup;
mod maps;
mod memory;
mod modules;
mod perf_map;
mod select;
mod thread;
mod tree;
mod vdso;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use connections::TcpSocket;
pub use cpu::{cpu_time_of, host_cpu, monotonic_now};
pub use descriptors::{Inode, Named, has_writer, lockers_of, open_files};
pub use executables::other_executable;
pub use limits::{allow_many_open_files, restore_open_file_limit};
pub use maps::{MappedFile, Mapping, Maps};
pub use memory::{Memory, PAGE};
pub use modules::{ModuleId, Modules};
use nix::fcntl::{self, AT_FDCWD, OFlag};
use nix::sys::stat::Mode;
use procfs::process::{Stat, StatFlags, Status};
use procfs::{FromBufRead, FromRead};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::PidfdFlags;
pub use select::{Selector, check_vacant};
pub use thread::{SystemCall, Thread, ThreadState, Transfers};
pub use tree::{Listed, all_processes, descendants};

use loopmon_core::model::{Identity, Pid, Tid};

/// A process can point its command line at any amount of its memory.
const LONGEST_COMMAND_LINE: u64 = 16 << 10;

/// One process, and never a later one with the same pid.
#[derive(Debug)]
pub struct Process {
    pid: Pid,
    pidfd: OwnedFd,
    directory: OwnedFd,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("there is no process with pid {0}; it may have exited, or be in another pid namespace")]
    NoSuchProcess(Pid),
    #[error("{tid} is a thread of process {pid}; give the process's pid")]
    IsThread { tid: Tid, pid: Pid },
    #[error("cannot open process {0}: {1}")]
    Other(Pid, io::Error),
}

impl Process {
    pub fn open(pid: Pid) -> Result<Self, OpenError> {
        let raw = rustix::process::Pid::from_raw(pid.0.max(0)).ok_or(OpenError::NoSuchProcess(pid))?;
        let open = || -> io::Result<Self> {
            let pidfd = rustix::process::pidfd_open(raw, PidfdFlags::empty())?;
            let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
            let directory = fcntl::open(format!("/proc/{pid}").as_str(), flags, Mode::empty())?;
            Ok(Self { pid, pidfd, directory })
        };
        match open() {
            // Still alive after both were opened, so both name the same process.
            Ok(process) if !process.has_exited() => Ok(process),
            Ok(_) => Err(OpenError::NoSuchProcess(pid)),
            Err(error) => Err(match std::fs::read(format!("/proc/{pid}/status")).map(parse_status) {
                Ok(Ok(status)) if status.tgid != pid.0 => {
                    OpenError::IsThread { tid: Tid(pid.0), pid: Pid(status.tgid) }
                }
                _ if is_gone(&error) => OpenError::NoSuchProcess(pid),
                _ => OpenError::Other(pid, error),
            }),
        }
    }

    pub fn own() -> Result<Self, OpenError> {
        Self::open(own_pid())
    }

    pub fn identity(&self) -> io::Result<Identity> {
        Ok(Identity { pid: self.pid, started: self.stat()?.starttime, realm: realm().into() })
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Readable once every thread has exited.
    pub fn pidfd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    pub fn has_exited(&self) -> bool {
        self.wait_for_exit(Duration::ZERO)
    }

    /// Returns whether it has exited.
    pub fn wait_for_exit(&self, longest: Duration) -> bool {
        let timeout = Timespec::try_from(longest).ok();
        retry_on_intr(|| poll(&mut [PollFd::new(&self.pidfd, PollFlags::IN)], timeout.as_ref())) == Ok(1)
    }

    pub fn arguments(&self) -> Vec<String> {
        let mut line = Vec::new();
        let _ =
            self.open_file("cmdline").and_then(|file| file.take(LONGEST_COMMAND_LINE).read_to_end(&mut line));
        String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect()
    }

    /// Whether its program is the very file that loopmon runs from, or the other executable beside that.
    pub fn runs_own_executable(&self) -> bool {
        let Ok(program) = Inode::at(&self.directory, "exe") else { return false };
        let mut own = [Some(Path::new("/proc/self/exe")), other_executable()].into_iter().flatten();
        own.any(|path| Inode::at(AT_FDCWD, path).is_ok_and(|own| own.id == program.id))
    }

    /// This loopmon, or a confined helper of any. A replica loops because its target does.
    pub fn is_loopmons_own(&self) -> bool {
        let helpers = [loopmon_replica::REPLICA_MODE, loopmon_symbols::READER_MODE];
        self.pid == own_pid()
            || self.runs_own_executable()
                && self.arguments().get(1).is_some_and(|mode| helpers.contains(&mode.as_str()))
    }

    /// POSIX timers. An `alarm` cannot be seen, but it matters only with a handler, which can.
    pub fn has_timers(&self) -> bool {
        self.read("timers").is_ok_and(|timers| !timers.is_empty())
    }

    pub fn ignores(&self, signal: i32) -> bool {
        self.read("status").and_then(parse_status).is_ok_and(|status| status.sigign & 1 << (signal - 1) != 0)
    }

    pub fn stat(&self) -> io::Result<Stat> {
        Stat::from_read(self.open_file("stat")?).map_err(io::Error::other)
    }

    /// The name that `ps` shows. The process chose it.
    pub fn name(&self) -> io::Result<String> {
        Ok(self.stat()?.comm)
    }

    pub fn executable(&self) -> io::Result<PathBuf> {
        self.live_thread()?.read_link("exe")
    }

    pub fn is_kernel_thread(&self) -> io::Result<bool> {
        Ok(StatFlags::from_bits_retain(self.stat()?.flags).contains(StatFlags::PF_KTHREAD))
    }

    /// Its pid in its own namespace, where that is not loopmon's.
    pub fn inner_pid(&self) -> io::Result<Option<i32>> {
        let pids = parse_status(self.read("status")?)?.nspid.unwrap_or_default();
        Ok(pids.last().copied().filter(|_| pids.len() > 1))
    }

    pub fn thread(&self, tid: Tid) -> Thread<'_> {
        Thread::new(self, tid)
    }

    pub fn threads(&self) -> io::Result<Vec<Thread<'_>>> {
        let mut threads = Vec::new();
        for entry in rustix::fs::Dir::new(self.open_file("task")?)? {
            if let Some(tid) = entry?.file_name().to_str().ok().and_then(|name| name.parse().ok()) {
                threads.push(self.thread(Tid(tid)));
            }
        }
        Ok(threads)
    }

    /// The main thread, or another if that has exited: a dead thread's files show no memory.
    pub fn live_thread(&self) -> io::Result<Thread<'_>> {
        let main = self.thread(self.pid.main_thread());
        if main.is_live() {
            return Ok(main);
        }
        self.threads()?
            .into_iter()
            .find(Thread::is_live)
            .ok_or_else(|| io::Error::from_raw_os_error(libc::ESRCH))
    }

    fn open_file(&self, path: impl AsRef<Path>) -> io::Result<File> {
        self.open_with(path, OFlag::O_RDONLY).map(File::from)
    }

    fn open_with(&self, path: impl AsRef<Path>, flags: OFlag) -> io::Result<OwnedFd> {
        Ok(fcntl::openat(&self.directory, path.as_ref(), flags | OFlag::O_CLOEXEC, Mode::empty())?)
    }

    fn read(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(2048);
        // `take` keeps the standard library from asking for a size that procfs does not know.
        self.open_file(path)?.take(u64::MAX).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

pub fn own_pid() -> Pid {
    Pid(std::process::id().cast_signed())
}

/// Where loopmon's pids mean what they do: this boot, and this pid namespace.
pub fn realm() -> &'static str {
    static REALM: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        let boot = procfs::sys::kernel::random::boot_id().unwrap_or_default();
        format!("{} {}", boot.trim(), std::fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
    });
    &REALM
}

/// The process or thread that an operation was about no longer exists.
pub fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENOENT))
}

/// `/proc` marks the path of a file that has since been removed or replaced.
pub fn without_deleted(path: &str) -> &str {
    path.strip_suffix(" (deleted)").unwrap_or(path)
}

fn parse_status(bytes: Vec<u8>) -> io::Result<Status> {
    Status::from_buf_read(String::from_utf8_lossy(&bytes).as_bytes()).map_err(io::Error::other)
}
