//! Counts and logs what the probes could not do.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use aya_log_ebpf::{debug, warn};
use loopmon_common::Failure;

#[map]
static FAILURES: PerCpuArray<u64> = PerCpuArray::with_max_entries(Failure::KINDS, 0);

/// A warning means that timing was lost. `pid` is 0 where it is not known.
#[inline(never)]
pub fn fail(failure: Failure, pid: u32) {
    let Some(count) = FAILURES.get_ptr_mut(failure as u32) else { return };
    // SAFETY: the map's values live as long as the program, and this one is this CPU's own.
    let count = unsafe {
        *count += 1;
        *count
    };
    // Only at each doubling: these come in floods, and the target pays for every record.
    if count & count.wrapping_sub(1) != 0 {
        return;
    }
    // The macros take a program's context, and do not use it.
    match failure {
        Failure::OpenCallsFull => {
            warn!((), "calls of pid {} go untimed: too many calls are open at once", pid)
        }
        Failure::FinishedCallsFull => {
            warn!((), "calls of pid {} go untimed: they finish faster than loopmon reads them", pid)
        }
        Failure::TransfersFull => {
            warn!((), "requests of pid {} go untimed: they come faster than loopmon reads them", pid)
        }
        Failure::GoroutineUnread => {
            warn!((), "calls of pid {} go untimed: their goroutine cannot be read", pid)
        }
        Failure::WatchedFull => warn!((), "pid {} goes unwatched: too many processes are watched", pid),
        Failure::LifeFull => {
            warn!((), "pid {} may go untimed for a few seconds: news of its fork, exec or exit was lost", pid)
        }
        Failure::ReturnAddressUnread => debug!((), "a return address of pid {} could not be read", pid),
        Failure::HitsFull => debug!((), "a burst in pid {} ended early: the ring of hits is full", pid),
        Failure::TaskUnread => debug!((), "a task's record in the kernel could not be read"),
    }
}
