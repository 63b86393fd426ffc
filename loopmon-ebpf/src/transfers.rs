//! Records what watched servers read from the connections that they accepted, and what they write to them.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::{bpf_probe_read_user, generated};
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::RingBuf;
use aya_ebpf::programs::RawTracePointContext;
use loopmon_common::{Failure, TRANSFERS_BYTES, TransferRecord};

use crate::calls::now;
use crate::failures::fail;
use crate::ids::{self, Ids};
use crate::life::membership;
use crate::sockets::{self, Socket};
use crate::system_call::{Buffers, SystemCall};

const MOST_BUFFERS: u64 = 8;
/// A record's size must be known when it is compiled, so there are three.
const SMALL: usize = 128;
const MEDIUM: usize = 768;
const LARGE: usize = 4096;

#[map]
static TRANSFERS: RingBuf = RingBuf::with_byte_size(TRANSFERS_BYTES, 0);

#[repr(C)]
struct Entry<const BYTES: usize> {
    record: TransferRecord,
    bytes: [u8; BYTES],
}

#[raw_tracepoint(tracepoint = "sock_recv_length")]
fn socket_read(context: RawTracePointContext) -> u32 {
    on_socket(&context, false);
    0
}

#[raw_tracepoint(tracepoint = "sock_send_length")]
fn socket_write(context: RawTracePointContext) -> u32 {
    on_socket(&context, true);
    0
}

/// Before Linux 6.3 sockets have no such tracepoints, so every system call's end is looked at.
#[raw_tracepoint(tracepoint = "sys_exit")]
fn system_call_end(context: RawTracePointContext) -> u32 {
    on_any_call(&context);
    0
}

#[inline(always)]
fn on_socket(context: &RawTracePointContext, is_write: bool) -> Option<()> {
    let length = context.arg::<u64>(1) as i32;
    let (ids, call) = (watched(length)?, SystemCall::current()?);
    // An answer that is sent in some other way, as by `splice`, still ends its request.
    let (_, buffers) = call.kind().or(is_write.then_some((true, Buffers::None)))?;
    record(Socket(context.arg(0)), ids, &call, (is_write, buffers), length as u32)
}

#[inline(always)]
fn on_any_call(context: &RawTracePointContext) -> Option<()> {
    let length = context.arg::<u64>(1) as i32;
    let (ids, call) = (watched(length)?, SystemCall::current()?);
    let kind = call.kind()?;
    record(Socket::of(&call)?, ids, &call, kind, length as u32)
}

/// This is all that any other process pays for.
#[inline(always)]
fn watched(length: i32) -> Option<Ids> {
    (length > 0).then_some(())?;
    ids::current().filter(|ids| membership(ids.pid).is_some_and(|member| member.times_requests != 0))
}

#[inline(always)]
fn record(
    socket: Socket,
    ids: Ids,
    call: &SystemCall,
    (is_write, buffers): (bool, Buffers),
    length: u32,
) -> Option<()> {
    let mut record = TransferRecord {
        port: socket.accepted_on()?,
        connection: socket.inode()?,
        at: now(),
        cpu: sockets::cpu_time()?,
        goroutine: call.goroutine,
        pid: ids.pid,
        tid: ids.tid,
        descriptor: call.arguments[0] as i32,
        length,
        copied: 0,
        is_write: is_write.into(),
    };
    let address = call.arguments[1];
    match buffers {
        Buffers::One => emit(&mut record, address),
        Buffers::None => emit(&mut record, 0),
        Buffers::Many => emit_each(&mut record, address),
        Buffers::Message => emit_each(&mut record, user(address + 16).unwrap_or(0)),
    }
    Some(())
}

#[inline(never)]
fn emit_each(record: &mut TransferRecord, vectors: u64) {
    let mut left = record.length;
    for index in 0..MOST_BUFFERS {
        let Some([address, length]) = user::<[u64; 2]>(vectors + 16 * index) else { break };
        record.length = length.min(left.into()) as u32;
        left -= record.length;
        if record.length > 0 {
            emit(record, address);
        }
        if left == 0 {
            return;
        }
    }
    record.length = left;
    emit(record, 0);
}

#[inline(never)]
fn emit(record: &mut TransferRecord, address: u64) {
    match record.length as usize {
        length if length <= SMALL || address == 0 => submit::<SMALL>(record, address),
        // The start of a long answer is enough, and there are many of them.
        length if length <= MEDIUM || length > LARGE && record.is_write != 0 => {
            submit::<MEDIUM>(record, address)
        }
        _ => submit::<LARGE>(record, address),
    }
}

#[inline(always)]
fn submit<const BYTES: usize>(record: &mut TransferRecord, address: u64) {
    let Some(mut slot) = TRANSFERS.reserve::<Entry<BYTES>>(0) else {
        return fail(Failure::TransfersFull, record.pid);
    };
    // SAFETY: it is a plain field. Reading it anew keeps the limit where the verifier can see it.
    let copied = u64::from(unsafe { (&raw const record.length).read_volatile() }).min(BYTES as u64) as u32;
    let entry = slot.as_mut_ptr();
    // SAFETY: the slot is this program's own, and the helper checks the address.
    unsafe {
        let failure = generated::bpf_probe_read_user((&raw mut (*entry).bytes).cast(), copied, address as _);
        (&raw mut (*entry).record)
            .write(TransferRecord { copied: if failure == 0 { copied } else { 0 }, ..*record });
    }
    // The agent drains on a timer, and is woken only by the few records that fill the ring to a half.
    let past_half = TRANSFERS.query(BPF_RB_AVAIL_DATA.into()).wrapping_sub(u64::from(TRANSFERS_BYTES / 2));
    slot.submit(if past_half < 2 * LARGE as u64 { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }.into());
}

#[inline(always)]
fn user<T>(address: u64) -> Option<T> {
    // SAFETY: the helper checks the address, and every `T` here is made of integers.
    unsafe { bpf_probe_read_user(address as *const T) }.ok()
}
