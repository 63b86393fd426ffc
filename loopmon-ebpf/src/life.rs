//! Follows watched processes through fork, exec and exit.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{HashMap, RingBuf};
use aya_ebpf::programs::RawTracePointContext;
use loopmon_common::{LifeRecord, Membership, dropped};

use crate::{count_drop, ids};

#[map]
static WATCHED: HashMap<u32, Membership> = HashMap::with_max_entries(65_536, BPF_F_NO_PREALLOC);

#[map]
static LIFE: RingBuf = RingBuf::with_byte_size(128 << 10, 0);

#[raw_tracepoint(tracepoint = "sched_process_fork")]
fn process_fork(context: RawTracePointContext) -> u32 {
    // The tracepoint fires for new threads too.
    let Some(child) = ids::of_task(context.arg(1)).filter(|child| child.pid == child.tid) else {
        return 0;
    };
    match ids::current().and_then(|parent| Some((parent.pid, membership(parent.pid)?))) {
        Some((parent, Membership { watch, .. })) => {
            if WATCHED.insert(child.pid, Membership { watch, anchor: child.pid }, 0).is_ok() {
                report(LifeRecord::FORKED, child.pid, parent);
            } else {
                count_drop(dropped::LIFE_RECORDS);
            }
        }
        // A stranger may reuse a watched pid before the agent has heard of the exit.
        None => {
            let _ = WATCHED.remove(child.pid);
        }
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exec")]
fn process_exec(_: RawTracePointContext) -> u32 {
    if let Some(ids) = ids::current()
        && membership(ids.pid).is_some()
    {
        report(LifeRecord::EXECUTED, ids.pid, 0);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exit")]
fn process_exit(context: RawTracePointContext) -> u32 {
    if let Some(ids) = ids::current()
        && membership(ids.pid).is_some_and(|member| member.anchor == ids.tid)
    {
        report(LifeRecord::ANCHOR_EXITED, ids.pid, ids::wait_status(context.arg(0)));
    }
    0
}

#[inline(always)]
fn membership(pid: u32) -> Option<Membership> {
    // SAFETY: the value is copied at once, and a removed one outlives the program's run.
    unsafe { WATCHED.get(pid) }.copied()
}

#[inline(always)]
fn report(kind: u32, pid: u32, detail: u32) {
    if LIFE.output::<LifeRecord>(LifeRecord { kind, pid, detail }, 0).is_err() {
        count_drop(dropped::LIFE_RECORDS);
    }
}
