//! What the kernel has counted of a process since it started.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub cpu_time: Duration,
    pub reads_and_writes: u64,
    pub page_faults: u64,
    pub resident: u64,
}
