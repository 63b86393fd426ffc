//! Counts and logs what the probes could not do.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use aya_log_ebpf::debug;
use loopmon_common::{Failure, FailureCount};

#[map]
static FAILURES: PerCpuArray<FailureCount> = PerCpuArray::with_max_entries(Failure::ALL.len() as u32, 0);

/// `pid` is 0 where it is not known.
#[inline(never)]
pub fn fail(failure: Failure, pid: u32) {
    let Some(entry) = FAILURES.get_ptr_mut(failure as u32) else { return };
    // SAFETY: the map's values live as long as the program, and this one is this CPU's own.
    let entry = unsafe { &mut *entry };
    (entry.count, entry.last_pid) = (entry.count + 1, pid.into());
    // Only at each doubling: these come in floods, and the target pays for every record.
    if entry.count & entry.count.wrapping_sub(1) == 0 {
        // One message for all: each takes 400 instructions, in every program. The macro does not use its context.
        debug!((), target: "", "{} {}", failure as u32, pid);
    }
}
