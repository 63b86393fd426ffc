//! One thread's state, read without touching it.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use procfs::FromRead;
use procfs::process::{Io, Schedstat, Stat, StatFlags, Status};

use super::{Process, parse_status};
use loopmon_core::model::{RunTimes, Tid};

#[derive(Clone, Copy, Debug)]
pub struct Thread<'a> {
    pub process: &'a Process,
    pub tid: Tid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState {
    /// On a CPU, or waiting for one.
    Running,
    Sleeping,
    Uninterruptible,
    Stopped,
    /// Stopped by a debugger.
    Traced,
    Dead,
}

/// Where a thread that is not running stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SystemCall {
    /// Negative outside a system call, as in a page fault.
    pub number: i64,
    pub arguments: [u64; 6],
    pub sp: u64,
    pub pc: u64,
}

impl SystemCall {
    pub fn name(self) -> Option<&'static str> {
        usize::try_from(self.number).ok().and_then(syscalls::Sysno::new).map(|number| number.name())
    }
}

/// What `read`, `write` and their kin have moved so far. `recv` and `send` do not count.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transfers {
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub reads: u64,
    pub writes: u64,
}

impl Transfers {
    fn parse(text: &[u8]) -> io::Result<Self> {
        let io = Io::from_read(text).map_err(io::Error::other)?;
        Ok(Self { bytes_read: io.rchar, bytes_written: io.wchar, reads: io.syscr, writes: io.syscw })
    }
}

impl Process {
    pub fn transfers(&self) -> io::Result<Transfers> {
        Transfers::parse(&self.read("io")?)
    }
}

impl<'a> Thread<'a> {
    pub(super) fn new(process: &'a Process, tid: Tid) -> Self {
        Self { process, tid }
    }

    pub fn name(&self) -> io::Result<String> {
        Ok(self.stat()?.comm)
    }

    pub fn state(&self) -> io::Result<ThreadState> {
        Ok(match self.stat()?.state {
            'R' => ThreadState::Running,
            'D' => ThreadState::Uninterruptible,
            'T' => ThreadState::Stopped,
            't' => ThreadState::Traced,
            'Z' | 'X' => ThreadState::Dead,
            _ => ThreadState::Sleeping,
        })
    }

    /// It is not exiting, and has not been told to by SIGKILL.
    pub fn is_live(&self) -> bool {
        const DOOMED: u32 = StatFlags::PF_EXITING.union(StatFlags::PF_SIGNALED).bits();
        self.stat().is_ok_and(|stat| stat.flags & DOOMED == 0 && stat.signal & 1 << (libc::SIGKILL - 1) == 0)
    }

    /// Its cgroup is frozen. `/proc` shows such a thread as asleep in the call that it was making.
    pub fn is_frozen(&self) -> bool {
        let place = String::from_utf8_lossy(&self.read("wchan").unwrap_or_default()).into_owned();
        ["freez", "refrigerator", "get_signal"].iter().any(|mark| place.contains(mark))
    }

    pub fn status(&self) -> io::Result<Status> {
        parse_status(self.read("status")?)
    }

    /// How many seccomp filters it is under. The number never falls.
    pub fn seccomp_filters(&self) -> io::Result<u32> {
        let status = self.read("status")?;
        let mut lines = status.split(|&byte| byte == b'\n');
        // A kernel without seccomp has no such line.
        let Some(count) = lines.find_map(|line| line.strip_prefix(b"Seccomp_filters:")) else { return Ok(0) };
        String::from_utf8_lossy(count).trim().parse().map_err(io::Error::other)
    }

    pub fn shares_cgroups_with(&self, other: Thread) -> io::Result<bool> {
        Ok(self.read("cgroup")? == other.read("cgroup")?)
    }

    /// The first entry of its auxiliary vector is then a type and a value in one word.
    pub fn is_32_bit(&self) -> io::Result<bool> {
        Ok(self.exec_stamp()?.first_chunk().is_some_and(|&word| u64::from_ne_bytes(word) >> 32 != 0))
    }

    /// Its id in its own pid namespace, by which its program knows it.
    pub fn inner_tid(&self) -> io::Result<i32> {
        Ok(self.status()?.nspid.and_then(|ids| ids.last().copied()).unwrap_or(self.tid.0))
    }

    pub fn run_times(&self) -> io::Result<RunTimes> {
        let times = Schedstat::from_read(&self.read("schedstat")?[..]).map_err(io::Error::other)?;
        Ok(RunTimes {
            on_cpu: Duration::from_nanos(times.sum_exec_runtime),
            starved: Duration::from_nanos(times.run_delay),
            turns: times.pcount,
        })
    }

    pub fn transfers(&self) -> io::Result<Transfers> {
        Transfers::parse(&self.read("io")?)
    }

    /// By `write` and its kin, though not by `send`.
    pub fn bytes_written(&self) -> io::Result<u64> {
        Ok(self.transfers()?.bytes_written)
    }

    /// Its own page faults so far, and its process's resident pages.
    pub fn faults_and_pages(&self) -> io::Result<(u64, u64)> {
        self.stat().map(|stat| (stat.minflt + stat.majflt, stat.rss))
    }

    /// How many calls of `read`, `write` and their kin it has made.
    pub fn reads_and_writes(&self) -> io::Result<u64> {
        self.transfers().map(|so_far| so_far.reads + so_far.writes)
    }

    /// The auxiliary vector. It holds randomised addresses, so it differs after every exec.
    pub fn exec_stamp(&self) -> io::Result<Vec<u8>> {
        self.read("auxv")
    }

    /// `None` while it runs.
    pub fn system_call(&self) -> io::Result<Option<SystemCall>> {
        Ok(parse_system_call(&String::from_utf8_lossy(&self.read("syscall")?)))
    }

    /// What a descriptor refers to: a path, `socket:[inode]`, `pipe:[inode]` and so on.
    pub fn descriptor_name(&self, descriptor: i32) -> io::Result<PathBuf> {
        self.read_link(&format!("fd/{descriptor}"))
    }

    pub(super) fn stat(&self) -> io::Result<Stat> {
        Stat::from_read(&self.read("stat")?[..]).map_err(io::Error::other)
    }

    pub(super) fn path(&self, name: &str) -> String {
        format!("task/{}/{name}", self.tid)
    }

    pub(super) fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.process.read(self.path(name))
    }

    pub(super) fn read_link(&self, name: &str) -> io::Result<PathBuf> {
        Ok(nix::fcntl::readlinkat(&self.process.directory, self.path(name).as_str())?.into())
    }
}

fn parse_system_call(line: &str) -> Option<SystemCall> {
    let mut fields = line.split_whitespace();
    let number = fields.next()?.parse().ok()?;
    let words: Vec<u64> =
        fields.map(|field| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok()).collect::<Option<_>>()?;
    let (arguments, &[sp, pc]) = words.split_last_chunk()?;
    Some(SystemCall { number, arguments: arguments.try_into().unwrap_or_default(), sp, pc })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_three_forms_of_the_syscall_file() {
        assert_eq!(parse_system_call("running\n"), None);
        assert_eq!(
            parse_system_call("-1 0x7ffc0 0x401000\n"),
            Some(SystemCall { number: -1, arguments: [0; 6], sp: 0x7ffc0, pc: 0x401000 })
        );
        assert_eq!(
            parse_system_call("0 0x3 0x10 0x1 0x0 0x0 0xa 0x7ffc0 0x401000\n"),
            Some(SystemCall { number: 0, arguments: [3, 16, 1, 0, 0, 10], sp: 0x7ffc0, pc: 0x401000 })
        );
    }
}
