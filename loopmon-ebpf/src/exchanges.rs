//! Counts a worker's exchanges: each time that it receives on a socket, or answers another client than the last.
//! The kernel's own count of a thread's input leaves out `recv` and its kin.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::RawTracePointContext;
use loopmon_common::{Exchanges, WorkerKey};

use crate::ids;
use crate::sockets::Socket;
use crate::system_call::{PEEK, SystemCall};

/// The agent adds an entry for each worker that it wants counted.
#[map]
static EXCHANGES: HashMap<WorkerKey, Exchanges> = HashMap::with_max_entries(16_384, BPF_F_NO_PREALLOC);

#[raw_tracepoint(tracepoint = "sock_recv_length")]
fn count_read(context: RawTracePointContext) -> u32 {
    if context.arg::<u64>(2) & PEEK == 0
        && let Some(exchanges) = counted(&context)
    {
        exchanges.count += 1;
    }
    0
}

#[raw_tracepoint(tracepoint = "sock_send_length")]
fn count_write(context: RawTracePointContext) -> u32 {
    if let Some(exchanges) = counted(&context) {
        note_answer(exchanges, Socket(context.arg(0)));
    }
    0
}

/// Before Linux 6.3 sockets have no such tracepoints, so every system call's end is looked at.
#[raw_tracepoint(tracepoint = "sys_exit")]
fn count_call(context: RawTracePointContext) -> u32 {
    on_any_call(&context);
    0
}

#[inline(always)]
fn on_any_call(context: &RawTracePointContext) -> Option<()> {
    let call = has_moved_bytes(context).then(SystemCall::current)??;
    let ((is_write, _), exchanges) = (call.kind()?, counted(context)?);
    let socket = Socket::of(&call)?;
    if is_write {
        return note_answer(exchanges, socket);
    }
    exchanges.count += 1;
    Some(())
}

#[inline(always)]
fn has_moved_bytes(context: &RawTracePointContext) -> bool {
    context.arg::<u64>(1) as i32 > 0
}

/// The current worker's entry, if it has one and the call has moved bytes.
#[inline(always)]
fn counted(context: &RawTracePointContext) -> Option<&'static mut Exchanges> {
    has_moved_bytes(context).then_some(())?;
    let ids = ids::current()?;
    let find = |worker| EXCHANGES.get_ptr_mut(WorkerKey { pid: ids.pid.into(), worker });
    let entry = find(ids.tid.into()).or_else(|| find(SystemCall::current()?.goroutine))?;
    // SAFETY: only this worker writes the entry, and a removed value outlives the program's run.
    Some(unsafe { &mut *entry })
}

/// An endless loop may write to its own client on each pass, so only a change of client counts.
#[inline(always)]
fn note_answer(exchanges: &mut Exchanges, socket: Socket) -> Option<()> {
    socket.accepted_on()?;
    let client = socket.inode()?;
    let last = core::mem::replace(&mut exchanges.last_client, client);
    exchanges.count += u64::from(last != 0 && last != client);
    Some(())
}
