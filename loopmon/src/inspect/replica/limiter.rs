//! Holds one replica to the inspection budget while its look waits for it.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use loopmon_sandbox::Confined;
use nix::poll::{PollFd, PollFlags, poll};
use procfs::FromRead;
use procfs::process::StatM;

use super::memory_pool::{Claim, MemoryPool};
use crate::model::Pid;
use crate::process::cpu_time_of;

/// A replica can take about a megabyte in each.
const MILLISECONDS_A_READING: u8 = 5;
/// Beside one thread of the host's own, a replica then gets a quarter of their core.
const YIELDING_NICENESS: i32 = 5;

#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub memory: &'a MemoryPool,
    /// The CPU time after which it gives way to the host's own work.
    pub yields_after: Option<Duration>,
}

pub struct Limiter<'a> {
    replica: &'a Confined,
    claim: Claim<'a>,
    /// The bytes of the copies that the agent holds for it.
    copied: u64,
    yields_after: Option<Duration>,
    next_reading: Instant,
}

impl<'a> Limiter<'a> {
    pub fn new(Limits { memory, yields_after }: Limits<'a>, replica: &'a Confined, copied: u64) -> Self {
        Self {
            replica,
            claim: memory.claim(replica.pid()),
            copied,
            yields_after,
            next_reading: Instant::now(),
        }
    }

    /// Until the replica has something to say, or the deadline. Fails with `OutOfMemory` if it must stop.
    pub fn await_message(&mut self, deadline: Instant) -> io::Result<()> {
        while Instant::now() < deadline {
            if Instant::now() >= self.next_reading {
                self.next_reading = Instant::now() + Duration::from_millis(MILLISECONDS_A_READING.into());
                self.enforce()?;
            }
            let socket = PollFd::new(self.replica.socket().as_fd(), PollFlags::POLLIN);
            if poll(&mut [socket], MILLISECONDS_A_READING).is_ok_and(|ready| ready > 0) {
                break;
            }
        }
        Ok(())
    }

    /// The replica is not reaped yet, so its pid is still its own.
    fn enforce(&mut self) -> io::Result<()> {
        let pid = self.replica.pid();
        let is_reached =
            |after: &mut Duration| cpu_time_of(Pid(pid.cast_signed())).is_ok_and(|used| used >= *after);
        // SAFETY: the call takes no pointers.
        let lower_priority = || unsafe { libc::setpriority(libc::PRIO_PROCESS, pid, YIELDING_NICENESS) } == 0;
        if self.yields_after.take_if(is_reached).is_some() && !lower_priority() {
            tracing::debug!("a replica keeps its priority: {}", io::Error::last_os_error());
        }
        let sizes = StatM::from_file(format!("/proc/{pid}/statm")).map_err(io::Error::other)?;
        // The rest is loopmon's own executable, which all the replicas share.
        let own = sizes.resident.saturating_sub(sizes.shared) * procfs::page_size();
        if self.claim.grow_to(own + self.copied) { Ok(()) } else { Err(ErrorKind::OutOfMemory.into()) }
    }
}
