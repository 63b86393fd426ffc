//! What the kernel has counted of a process or a thread since it started.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub cpu_time: Duration,
    pub reads_and_writes: u64,
    pub page_faults: u64,
    pub resident: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunTimes {
    pub on_cpu: Duration,
    /// Ready to run, with no CPU to run on.
    pub starved: Duration,
    /// How often it was given a CPU.
    pub turns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryUse {
    pub resident: u64,
    /// Bytes left under the nearest limit: its own, a cgroup's or the host's.
    pub room: u64,
}
