//! CPU time, of a process and of the host.

use std::io;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use procfs::{CurrentSI, KernelStats};

use super::Process;
use loopmon_core::model::{CpuSample, HostCpu, Pid};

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

    /// With a reading of the host that the caller has just made, or else a new one.
    pub fn cpu_sample(&self, host: Option<HostCpu>) -> CpuSample {
        // Only a rare sample is worth making sure that the pid has not passed to another process.
        let time = self.cpu_time().ok().filter(|_| host.is_some() || !self.has_exited());
        let host = host.or_else(|| host_cpu().ok()).unwrap_or_default();
        CpuSample { at: monotonic_now(), process: time.unwrap_or_default(), host }
    }
}

/// For a survey of more processes than are worth opening.
pub fn cpu_time_of(pid: Pid) -> io::Result<Duration> {
    // As the kernel's `make_process_cpuclock` has it. libc's function spends a system call on checking it.
    const SCHEDULERS_CLOCK: i32 = 2;
    Ok(clock_gettime(ClockId::from_raw(!pid.0 << 3 | SCHEDULERS_CLOCK))?.into())
}

pub fn host_cpu() -> io::Result<HostCpu> {
    let ticks = KernelStats::current().map_err(io::Error::other)?.total;
    let interrupts = ticks.irq.unwrap_or(0) + ticks.softirq.unwrap_or(0);
    Ok(HostCpu {
        busy: ticks.user + ticks.nice + ticks.system + interrupts,
        idle: ticks.idle + ticks.iowait.unwrap_or(0),
    })
}
