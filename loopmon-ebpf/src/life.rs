//! Follows watched processes through fork, exec and exit.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{HashMap, RingBuf};
use aya_ebpf::programs::RawTracePointContext;
use loopmon_common::{Failure, LifeRecord, Membership, STRANGERS};

use crate::failures::fail;
use crate::ids;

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
        Some((parent, member)) => {
            if WATCHED.insert(child.pid, Membership { anchor: child.pid, ..member }, 0).is_ok() {
                report(LifeRecord::FORKED, child.pid, parent, member);
            } else {
                fail(Failure::WatchedFull, child.pid);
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
        && let Some(member) = membership(ids.pid).or_else(|| membership(STRANGERS))
    {
        report(LifeRecord::EXECUTED, ids.pid, 0, member);
    }
    0
}

#[raw_tracepoint(tracepoint = "cgroup_attach_task")]
fn process_move(context: RawTracePointContext) -> u32 {
    if let Some(everyone) = membership(STRANGERS)
        && let Some(ids) = ids::of_task(context.arg(2))
    {
        report(LifeRecord::MOVED, ids.pid, 0, everyone);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exit")]
fn process_exit(context: RawTracePointContext) -> u32 {
    if let Some(ids) = ids::current()
        && let Some(member) = membership(ids.pid).filter(|member| member.anchor == ids.tid)
    {
        report(LifeRecord::ANCHOR_EXITED, ids.pid, ids::wait_status(context.arg(0)), member);
    }
    0
}

#[inline(always)]
pub fn membership(pid: u32) -> Option<Membership> {
    // SAFETY: the value is copied at once, and a removed one outlives the program's run.
    unsafe { WATCHED.get(pid) }.copied()
}

#[inline(always)]
fn report(kind: u32, pid: u32, detail: u32, member: Membership) {
    let wakeup = if member.is_urgent == 0 { BPF_RB_NO_WAKEUP } else { BPF_RB_FORCE_WAKEUP };
    if LIFE.output::<LifeRecord>(LifeRecord { kind, pid, detail }, wakeup.into()).is_err() {
        fail(Failure::LifeFull, pid);
    }
}
