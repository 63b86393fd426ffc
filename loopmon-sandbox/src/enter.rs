//! The child gives up everything that it does not need.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::{Gid, Pid, Uid, getppid, getresuid, setgroups, setresgid, setresuid};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::{CHANNEL_FD, Channel};

const NOBODY: u32 = 65534;
const OPEN_FILES: u64 = 64;

/// What a [`Channel`] and an orderly exit need.
const ALWAYS_ALLOWED: [i64; 6] = [
    libc::SYS_recvmsg,
    libc::SYS_sendto,
    libc::SYS_close,
    libc::SYS_restart_syscall,
    libc::SYS_exit,
    libc::SYS_exit_group,
];

#[derive(Clone, Copy, Debug)]
pub struct Limits<'a> {
    /// Bytes of address space.
    pub memory: u64,
    pub cpu_seconds: u64,
    /// The system calls allowed besides the channel's and exit, as `libc::SYS_*`. An allocator needs
    /// its own listed. Any other call is not made and raises SIGSYS, which is fatal unless handled.
    pub syscalls: &'a [i64],
}

/// Confines this process for good. Call it once, before starting any thread, and exit if it fails.
pub fn enter(limits: &Limits<'_>) -> io::Result<Channel> {
    let parent = channel_peer()?;
    // If the host runs out of memory, this goes before any service does.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    drop_privileges()?;
    prctl::set_dumpable(false)?;
    // Changing user cleared the signal, and the parent may have died while it was clear.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    if getppid() != parent {
        return Err(io::Error::other("the process that started this one is gone"));
    }
    let filter = compile_filter(limits.syscalls).map_err(io::Error::other)?;
    for (resource, limit) in [
        (Resource::RLIMIT_AS, limits.memory),
        (Resource::RLIMIT_CPU, limits.cpu_seconds),
        (Resource::RLIMIT_NOFILE, OPEN_FILES),
        (Resource::RLIMIT_CORE, 0),
        (Resource::RLIMIT_FSIZE, 0),
        (Resource::RLIMIT_MEMLOCK, 0),
        (Resource::RLIMIT_NPROC, 0),
    ] {
        let limit = limit.min(getrlimit(resource)?.1);
        setrlimit(resource, limit, limit)?;
    }
    prctl::set_no_new_privs()?;
    seccompiler::apply_filter_all_threads(&filter).map_err(io::Error::other)?;
    // SAFETY: `channel_peer` found it to be the socket from our parent, which nothing else here owns.
    Ok(Channel(unsafe { OwnedFd::from_raw_fd(CHANNEL_FD) }))
}

/// The process that made the socket pair.
fn channel_peer() -> io::Result<Pid> {
    // SAFETY: it is borrowed for one call, which fails harmlessly if the descriptor is not open.
    let socket = unsafe { BorrowedFd::borrow_raw(CHANNEL_FD) };
    let peer = getsockopt(&socket, PeerCredentials)
        .map_err(|_| io::Error::other("this mode is internal: only loopmon itself can start it"))?;
    Ok(Pid::from_raw(peer.pid()))
}

fn drop_privileges() -> io::Result<()> {
    let users = getresuid()?;
    if [users.real, users.effective, users.saved].iter().any(|user| user.is_root()) {
        let (user, group) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
        setgroups(&[])
            .and_then(|()| setresgid(group, group, group))
            .and_then(|()| setresuid(user, user, user))
            .map_err(|errno| {
                io::Error::other(format!(
                    "cannot become nobody (that needs CAP_SETUID and CAP_SETGID): {errno}"
                ))
            })?;
    }
    // Another user can hold capabilities too, and securebits can keep root's across the change.
    const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    let mut header = [CAPABILITY_VERSION_3, 0];
    let sets = [0u32; 6];
    // SAFETY: the arrays have the layout of capset's header, and of its two triples of sets.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })?;
    Ok(())
}

fn compile_filter(syscalls: &[i64]) -> Result<BpfProgram, seccompiler::BackendError> {
    // With debug assertions, the standard library checks that a descriptor is open before closing it.
    let get_flags =
        SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, libc::F_GETFD as u64)?;
    let mut rules = BTreeMap::from([(libc::SYS_fcntl, vec![SeccompRule::new(vec![get_flags])?])]);
    rules.extend(ALWAYS_ALLOWED.iter().chain(syscalls).map(|&number| (number, Vec::new())));
    // No limit counts these. Huge pages come from a pool that was set aside for some service, and shared
    // memory keeps all its pages while any one of them is mapped.
    if let Some(mmap) = rules.get_mut(&libc::SYS_mmap) {
        let is_clear = SeccompCmpOp::MaskedEq((libc::MAP_HUGETLB | libc::MAP_SHARED) as u64);
        mmap.push(SeccompRule::new(vec![SeccompCondition::new(3, SeccompCmpArgLen::Dword, is_clear, 0)?])?);
    }
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Trap, SeccompAction::Allow, architecture)?.try_into()
}
