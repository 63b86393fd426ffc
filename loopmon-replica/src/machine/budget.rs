//! The replica's allowance of CPU time. Wall time would make what it finds depend on the host's load.

use std::time::{Duration, Instant};

pub struct Budget {
    /// What the CPU clock will read when it is spent.
    end: Duration,
    /// It cannot be spent before this, which is far cheaper to check.
    earliest: Instant,
}

impl Budget {
    pub fn new(allowance: Duration) -> Self {
        Self { end: cpu_time() + allowance, earliest: Instant::now() + allowance }
    }

    pub fn is_spent(&mut self) -> bool {
        if Instant::now() < self.earliest {
            return false;
        }
        let left = self.end.saturating_sub(cpu_time());
        self.earliest = Instant::now() + left;
        left.is_zero()
    }
}

fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes one `timespec` there.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
