//! Times calls. Exits are uprobes on return instructions: a uretprobe rewrites the return address,
//! which crashes Go, C++ exceptions and Rust panics.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::{bpf_ktime_get_ns, bpf_probe_read_user};
use aya_ebpf::macros::{map, uprobe};
use aya_ebpf::maps::{HashMap, RingBuf};
use aya_ebpf::programs::ProbeContext;
use loopmon_common::{
    CallKey, FINISHED_CALLS_BYTES, Failure, FinishedCall, MAX_ARGUMENTS, OpenCall, Pairing, Site,
};

use crate::failures::fail;
use crate::ids;
use crate::registers::{Registers, site};

/// Not an LRU map: the oldest call is the one that matters.
#[map]
static OPEN_CALLS: HashMap<CallKey, OpenCall> = HashMap::with_max_entries(16_384, BPF_F_NO_PREALLOC);

#[map]
static FINISHED_CALLS: RingBuf = RingBuf::with_byte_size(FINISHED_CALLS_BYTES, 0);

/// The offset of `stack.hi` in Go's `g`, which cgo's ABI fixes.
const GOROUTINE_STACK_TOP: u64 = 8;

#[uprobe]
fn call_edge(context: ProbeContext) -> u32 {
    let _ = if site(&context).is_exit() { finish(&context) } else { open(&context) };
    0
}

#[inline(always)]
fn open(context: &ProbeContext) -> Option<()> {
    let ids = ids::current()?;
    let (site, registers) = (site(context), Registers::of(context));
    let key = key(ids.pid, site, &registers)?;
    let return_address = registers
        .link()
        .or_else(|| user_word(frame_top(site, &registers), Failure::ReturnAddressUnread, ids.pid));
    let mut call = OpenCall {
        started: now(),
        site: site.0,
        return_address: return_address.unwrap_or(0),
        arguments: [0; MAX_ARGUMENTS],
        tid: ids.tid.into(),
    };
    for (index, argument) in call.arguments.iter_mut().enumerate() {
        *argument = registers.get(site.operand(index));
    }
    if OPEN_CALLS.insert(key, call, 0).is_err() {
        // An entry that an exception left behind must not pass for this call's.
        let _ = OPEN_CALLS.remove(key);
        fail(Failure::OpenCallsFull, ids.pid);
    }
    Some(())
}

#[inline(always)]
fn finish(context: &ProbeContext) -> Option<()> {
    let returned = now();
    let ids = ids::current()?;
    let key = key(ids.pid, site(context), &Registers::of(context))?;
    // SAFETY: only this frame's thread updates the entry, and a removed value outlives the program's run.
    let started = unsafe { OPEN_CALLS.get(key) }?.started;
    let _ = OPEN_CALLS.remove(key);

    let worker = if key.goroutine == 0 { ids.tid.into() } else { key.goroutine };
    let call = FinishedCall { pid: ids.pid, function: key.function, worker, started, returned };
    if FINISHED_CALLS.output::<FinishedCall>(call, wakeup().into()).is_err() {
        fail(Failure::FinishedCallsFull, ids.pid);
    }
    Some(())
}

/// The agent drains on a timer, and is woken only by the few records that fill the ring to a half.
#[inline(always)]
fn wakeup() -> u32 {
    let past_half =
        FINISHED_CALLS.query(BPF_RB_AVAIL_DATA.into()).wrapping_sub(u64::from(FINISHED_CALLS_BYTES / 2));
    if past_half < 256 { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }
}

#[inline(always)]
fn key(pid: u32, site: Site, registers: &Registers) -> Option<CallKey> {
    let (frame, goroutine) = match site.pairing() {
        Pairing::StackPointer => (frame_top(site, registers), 0),
        Pairing::Guard => (registers.get(site.guard()), 0),
        Pairing::Goroutine => {
            let top = user_word(registers.goroutine() + GOROUTINE_STACK_TOP, Failure::GoroutineUnread, pid)?;
            (top.wrapping_sub(frame_top(site, registers)), registers.goroutine())
        }
    };
    Some(CallKey { pid, function: site.id(), frame, goroutine })
}

/// The stack pointer as it was when the function was called.
#[inline(always)]
fn frame_top(site: Site, registers: &Registers) -> u64 {
    registers.stack_pointer() + if site.pairing() == Pairing::Guard { 0 } else { site.depth() }
}

#[inline(always)]
fn user_word(address: u64, failure: Failure, pid: u32) -> Option<u64> {
    // SAFETY: the helper checks the address.
    unsafe { bpf_probe_read_user(address as *const u64) }.inspect_err(|_| fail(failure, pid)).ok()
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}
