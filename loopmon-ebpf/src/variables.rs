//! Samples the marked variables of one thread, for one burst.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_RB_NO_WAKEUP};
use aya_ebpf::macros::{map, uprobe};
use aya_ebpf::maps::{Array, HashMap, RingBuf};
use aya_ebpf::programs::ProbeContext;
use loopmon_common::{BURST_SLOTS, BurstControl, Failure, MAX_BURST_HITS, MarkerHit, burst_slot};

use crate::calls::now;
use crate::failures::fail;
use crate::ids;
use crate::registers::{Registers, site};

#[map]
static BURSTS: Array<BurstControl> = Array::with_max_entries(BURST_SLOTS, 0);

/// By marker. The agent adds an entry for each marker that it arms.
#[map]
static LAST_HITS: HashMap<u32, MarkerHit> = HashMap::with_max_entries(4096, BPF_F_NO_PREALLOC);

#[map]
static HITS: RingBuf = RingBuf::with_byte_size(4 << 20, 0);

#[uprobe]
fn variable_hit(context: ProbeContext) -> u32 {
    record(&context);
    0
}

#[inline(always)]
fn record(context: &ProbeContext) -> Option<()> {
    let site = site(context);
    // SAFETY: map values outlive the program's run, and only the sampled thread writes this one.
    let burst = unsafe { &mut *BURSTS.get_ptr_mut(burst_slot(site.id()))? };
    let ids = ids::current()?;
    if ids.tid != burst.tid {
        return None;
    }
    // SAFETY: as above.
    let hit = unsafe { &mut *LAST_HITS.get_ptr_mut(site.id())? };
    let registers = Registers::of(context);
    hit.marker = site.id();
    hit.time = now();
    hit.stack_pointer = registers.stack_pointer();
    hit.variable = registers.get(site.operand(0));
    hit.bound = registers.get(site.operand(1));
    if burst.is_open == 0 {
        return None;
    }
    hit.count += 1;
    burst.total_hits += 1;
    // A gap would look like a jump of the variable, so a full ring ends the burst.
    let is_full = HITS.output::<MarkerHit>(&*hit, BPF_RB_NO_WAKEUP.into()).is_err();
    if is_full {
        fail(Failure::HitsFull, ids.pid);
    }
    if is_full || hit.count >= burst.enough_hits || burst.total_hits >= MAX_BURST_HITS {
        burst.is_open = 0;
    }
    Some(())
}
