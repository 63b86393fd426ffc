//! Limits: how much more memory a process can take, and how many files loopmon may open.

use std::io;
use std::path::Path;
use std::sync::OnceLock;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use procfs::process::{LimitValue, Limits, StatM};
use procfs::{FromBufRead, FromRead};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::Process;
use loopmon_core::model::MemoryUse;

/// The soft and hard limits that loopmon was given, once it has raised them.
static GIVEN_OPEN_FILES: OnceLock<(u64, u64)> = OnceLock::new();

impl Process {
    pub fn memory_use(&self) -> io::Result<MemoryUse> {
        let sizes = self.sizes()?;
        let limits = Limits::from_buf_read(&self.read("limits")?[..]).map_err(io::Error::other)?;
        let own_room = match limits.max_address_space.soft_limit {
            LimitValue::Value(limit) => Some(limit.saturating_sub(sizes.size * procfs::page_size())),
            LimitValue::Unlimited => None,
        };
        let host = System::new_with_specifics(
            RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
        );
        // Nothing at all is what it reports when it could not read the figure.
        let host_room = Some(host.available_memory()).filter(|&bytes| bytes > 0);
        let cgroup_room = cgroup_room(&String::from_utf8_lossy(&self.read("cgroup")?));
        Ok(MemoryUse {
            resident: sizes.resident * procfs::page_size(),
            room: [own_room, host_room, cgroup_room].into_iter().flatten().min().unwrap_or(u64::MAX),
        })
    }

    fn sizes(&self) -> io::Result<StatM> {
        StatM::from_read(&self.live_thread()?.read("statm")?[..]).map_err(io::Error::other)
    }
}

/// Only anonymous memory counts as used, since the kernel reclaims page cache before it kills.
fn cgroup_room(memberships: &str) -> Option<u64> {
    let rooms = super::cgroup::hierarchies(memberships).filter_map(|(controllers, path)| {
        let (mount, limit_file, used_key) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max", "anon "),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "),
            _ => return None,
        };
        let room = |group: &Path| {
            let read = |name| std::fs::read_to_string(Path::new(mount).join(group).join(name)).ok();
            let limit: u64 = read(limit_file)?.trim().parse().ok()?;
            let used =
                read("memory.stat")?.lines().find_map(|line| line.strip_prefix(used_key)?.parse().ok())?;
            Some(limit.saturating_sub(used))
        };
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(room).min()
    });
    rooms.min()
}

/// Each process takes two descriptors, and each file of its code and each probe one more.
pub fn allow_many_open_files() -> io::Result<()> {
    let limits = getrlimit(Resource::RLIMIT_NOFILE)?;
    let &(_, most) = GIVEN_OPEN_FILES.get_or_init(|| limits);
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most, most)?)
}

/// For a child, between fork and exec: a program that uses `select` relies on the lower limit.
pub fn restore_open_file_limit() -> io::Result<()> {
    GIVEN_OPEN_FILES.get().map_or(Ok(()), |&(soft, hard)| Ok(setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?))
}
