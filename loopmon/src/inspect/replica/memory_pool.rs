//! Keeps all the replicas together within the inspection budget's memory.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use loopmon_core::schedule::Budget;

/// The rest of the budget is for what replicas take between two readings, and for the looks' other needs.
const POOLED_PART: f64 = 0.8;

#[derive(Debug)]
pub struct MemoryPool {
    limit: AtomicU64,
    /// Bytes, by the replica's pid.
    in_use: Mutex<HashMap<u32, u64>>,
}

/// One replica's part, until it is dropped.
pub struct Claim<'a> {
    pool: &'a MemoryPool,
    replica: u32,
}

impl Default for MemoryPool {
    fn default() -> Self {
        Self { limit: Budget::default().memory.into(), in_use: Mutex::default() }
    }
}

impl MemoryPool {
    /// glibc would keep each look's copies in that thread's arena, where the pool no longer counts them.
    pub fn return_freed_copies() {
        #[cfg(target_env = "gnu")]
        // SAFETY: it takes no pointer.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        }
    }

    pub fn set_limit(&self, bytes: u64) {
        self.limit.store(bytes, Ordering::Relaxed);
    }

    pub fn claim(&self, replica: u32) -> Claim<'_> {
        Claim { pool: self, replica }
    }
}

impl Claim<'_> {
    /// Returns whether the replica may go on. When the pool is full the largest must stop, since a loop seldom
    /// needs much, and work on a large table does.
    pub fn grow_to(&self, bytes: u64) -> bool {
        let mut in_use = self.pool.in_use.lock().expect("nothing panics under this lock");
        in_use.insert(self.replica, bytes);
        let room = (self.pool.limit.load(Ordering::Relaxed) as f64 * POOLED_PART) as u64;
        in_use.values().sum::<u64>() <= room || in_use.values().any(|&other| other > bytes.saturating_mul(2))
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.pool.in_use.lock().expect("nothing panics under this lock").remove(&self.replica);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_pool_stops_its_large_replicas_and_not_its_small_ones() {
        let pool = MemoryPool::default();
        pool.set_limit(1000);
        let (small, large) = (pool.claim(1), pool.claim(2));
        assert!(large.grow_to(700) && small.grow_to(100));
        assert!(small.grow_to(200));
        assert!(!large.grow_to(700));
        drop(large);
        assert!(small.grow_to(800) && !small.grow_to(801));
    }
}
