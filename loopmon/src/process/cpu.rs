//! CPU time, of a process and of the host.

use std::io;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use procfs::{CurrentSI, KernelStats};

use super::Process;
use crate::model::Pid;

/// The clock that the probes use. It stands still while the machine is suspended.
pub fn monotonic_now() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock").into()
}

impl Process {
    /// As it reads it, which a time namespace can offset.
    pub fn monotonic_clock(&self) -> Duration {
        let offsets = String::from_utf8_lossy(&self.read("timens_offsets").unwrap_or_default()).into_owned();
        let seconds =
            offsets.strip_prefix("monotonic").and_then(|rest| rest.split_whitespace().next()?.parse().ok());
        let now = monotonic_now();
        Duration::new(now.as_secs().saturating_add_signed(seconds.unwrap_or(0)), now.subsec_nanos())
    }

    /// Of all its threads, past ones too.
    pub fn cpu_time(&self) -> io::Result<Duration> {
        cpu_time_of(self.pid)
    }
}

/// For a survey of more processes than are worth opening.
pub fn cpu_time_of(pid: Pid) -> io::Result<Duration> {
    // As the kernel's `make_process_cpuclock` has it. libc's function spends a system call on checking it.
    const SCHEDULERS_CLOCK: i32 = 2;
    Ok(clock_gettime(ClockId::from_raw(!pid.0 << 3 | SCHEDULERS_CLOCK))?.into())
}

/// Clock ticks since boot, over all cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HostCpu {
    pub busy: u64,
    pub idle: u64,
}

impl HostCpu {
    pub fn read() -> io::Result<Self> {
        let ticks = KernelStats::current().map_err(io::Error::other)?.total;
        let interrupts = ticks.irq.unwrap_or(0) + ticks.softirq.unwrap_or(0);
        Ok(Self {
            busy: ticks.user + ticks.nice + ticks.system + interrupts,
            idle: ticks.idle + ticks.iowait.unwrap_or(0),
        })
    }

    pub fn percent_since(self, earlier: Self) -> Option<f64> {
        let busy = self.busy.saturating_sub(earlier.busy);
        let all = busy + self.idle.saturating_sub(earlier.idle);
        (all > 0).then(|| 100.0 * busy as f64 / all as f64)
    }
}
