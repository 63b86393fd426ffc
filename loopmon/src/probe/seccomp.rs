//! Asks the kernel whether a process's seccomp filters allow `restart_syscall`.
//!
//! ptrace hands out a filter only once its thread is stopped, which is the very thing in question, and never
//! to a tracer that has a filter itself. But the kernel keeps a bitmap of the calls that all of a thread's
//! filters allow whatever their arguments, and a task iterator can read that.
//!
//! The iterator is assembled here, and is not among the probes, because `check` needs none of those or of
//! their maps. The verifier checks each of its loads against the kernel's types.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use aya_obj::generated::bpf_attach_type::BPF_TRACE_ITER;
use aya_obj::generated::bpf_cmd;
use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_TRACING;

use super::btf::{self, SeccompLayout};
use super::load::is_privileged;
use super::syscall::bpf;
use crate::process::Thread;

const RESTART: u32 = libc::SYS_restart_syscall as u32;

/// Whether every thread of this thread's process may make the call. None of them is disturbed.
pub fn filters_allow_restart(thread: Thread) -> Result<bool> {
    let program = program()?;
    let of_process = visit(program, 0, thread.process.pid().0)?;
    ensure!(!of_process.is_empty(), "the kernel listed none of its threads");
    // The walk of a process ends early if the thread that it stands on exits.
    let of_thread = visit(program, thread.tid.0, 0)?;
    Ok(of_process.iter().chain(&of_thread).all(|byte| byte & 1 << (RESTART % 8) != 0))
}

/// A failure is not kept, since it may be for want of memory or descriptors.
fn program() -> Result<&'static OwnedFd> {
    static PROGRAM: OnceLock<OwnedFd> = OnceLock::new();
    if let Some(program) = PROGRAM.get() {
        return Ok(program);
    }
    ensure!(is_privileged()?, "it may not load eBPF programs");
    let layout = btf::seccomp_layout()?;
    btf::return_memory();
    let code = assemble(&layout)?;
    let program = bpf(bpf_cmd::BPF_PROG_LOAD, |attributes| {
        // SAFETY: every member of the union is integers, and it starts zeroed.
        let load = unsafe { &mut attributes.__bindgen_anon_3 };
        load.prog_type = BPF_PROG_TYPE_TRACING as u32;
        (load.expected_attach_type, load.attach_btf_id) = (BPF_TRACE_ITER as u32, layout.task_iterator);
        (load.insns, load.insn_cnt) = (code.as_ptr() as u64, code.len() as u32);
        load.license = c"Dual MIT/GPL".as_ptr() as u64;
    });
    let program = program.context("the kernel refused loopmon's eBPF iterator")?;
    Ok(PROGRAM.get_or_init(|| program))
}

/// Returns a byte for each thread. One of the two ids is 0.
fn visit(program: &OwnedFd, tid: i32, pid: i32) -> io::Result<Vec<u8>> {
    // The `task` member of the kernel's `bpf_iter_link_info`.
    let scope = [tid, pid, 0];
    let link = bpf(bpf_cmd::BPF_LINK_CREATE, |attributes| {
        // SAFETY: every member of the union is integers, and it starts zeroed.
        let link = unsafe { &mut attributes.link_create };
        link.__bindgen_anon_1.prog_fd = program.as_raw_fd().cast_unsigned();
        link.attach_type = BPF_TRACE_ITER as u32;
        // SAFETY: as above.
        let iterator = unsafe { &mut link.__bindgen_anon_3.__bindgen_anon_1 };
        (iterator.iter_info, iterator.iter_info_len) = (scope.as_ptr() as u64, size_of_val(&scope) as u32);
    })?;
    let output = bpf(bpf_cmd::BPF_ITER_CREATE, |attributes| {
        attributes.iter_create.link_fd = link.as_raw_fd().cast_unsigned();
    })?;
    let mut bytes = Vec::new();
    File::from(output).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The kernel's `bpf_insn`, as both supported processors lay it out.
#[repr(C)]
struct Instruction {
    operation: u8,
    /// The source in the high half, and the destination in the low.
    registers: u8,
    offset: i16,
    value: i32,
}

/// Writes the byte of each thread's bitmap that holds the call's bit, or all ones if it has no filter.
fn assemble(layout: &SeccompLayout) -> Result<[Instruction; 15]> {
    const LOAD_WORD: u8 = 0x79;
    const LOAD_BYTE: u8 = 0x71;
    const STORE_WORD: u8 = 0x7b;
    const SET: u8 = 0xb7;
    const COPY: u8 = 0xbf;
    const ADD: u8 = 0x07;
    const SKIP_IF_EQUAL: u8 = 0x15;
    const CALL: u8 = 0x85;
    const EXIT: u8 = 0x95;
    const FRAME: u8 = 10;
    const BPF_SEQ_WRITE: i32 = 127;

    let filter = i16::try_from(layout.task_filter)?;
    let byte = i16::try_from(layout.filter_allowed_calls + RESTART / 8)?;
    let op = |operation, to: u8, from: u8, offset, value| Instruction {
        operation,
        registers: from << 4 | to,
        offset,
        value,
    };
    Ok([
        op(LOAD_WORD, 2, 1, 8, 0),       // r2 = context->task
        op(SKIP_IF_EQUAL, 2, 0, 11, 0),  // The last visit has no task.
        op(SET, 3, 0, 0, 0xff),          // r3 = every call
        op(LOAD_WORD, 2, 2, filter, 0),  // r2 = task->seccomp.filter
        op(SKIP_IF_EQUAL, 2, 0, 1, 0),   // It has no filter.
        op(LOAD_BYTE, 3, 2, byte, 0),    // r3 = filter->cache.allow_native[byte]
        op(STORE_WORD, FRAME, 3, -8, 0), // The helper writes from memory.
        op(LOAD_WORD, 1, 1, 0, 0),       // r1 = context->meta
        op(LOAD_WORD, 1, 1, 0, 0),       // r1 = meta->seq
        op(COPY, 2, FRAME, 0, 0),
        op(ADD, 2, 0, 0, -8),
        op(SET, 3, 0, 0, 1),
        op(CALL, 0, 0, 0, BPF_SEQ_WRITE),
        op(SET, 0, 0, 0, 0),
        op(EXIT, 0, 0, 0, 0),
    ])
}
