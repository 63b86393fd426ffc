//! Small eBPF programs that read the kernel's record of a thread, without touching the thread.
//!
//! They are assembled here, and are not among the probes, because `check` needs none of those or of their
//! maps. The verifier checks each of their loads against the kernel's types.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use aya_obj::generated::bpf_attach_type::BPF_TRACE_ITER;
use aya_obj::generated::bpf_cmd;
use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_TRACING;

use super::btf::{self, TaskLayout};
use super::load::is_privileged;
use super::syscall::{bpf, load_program};

pub const LOAD_WORD: u8 = 0x79;
pub const LOAD_BYTE: u8 = 0x71;
pub const STORE_WORD: u8 = 0x7b;
pub const SET: u8 = 0xb7;
pub const COPY: u8 = 0xbf;
pub const SKIP_IF_EQUAL: u8 = 0x15;
pub const CALL: u8 = 0x85;
const ADD: u8 = 0x07;
const EXIT: u8 = 0x95;

/// The registers that hold the visited thread's `task_struct`, and the end of the program's stack.
pub const TASK: u8 = 7;
pub const FRAME: u8 = 10;

/// The kernel's `bpf_insn`, as both supported processors lay it out.
#[repr(C)]
pub struct Instruction {
    operation: u8,
    /// The source in the high half, and the destination in the low.
    registers: u8,
    offset: i16,
    value: i32,
}

pub fn op(operation: u8, to: u8, from: u8, offset: i16, value: i32) -> Instruction {
    Instruction { operation, registers: from << 4 | to, offset, value }
}

pub struct TaskIterator {
    /// It leaves one thread's record at the end of the stack.
    assemble: fn(&TaskLayout) -> Result<Vec<Instruction>>,
    record_bytes: i32,
    program: OnceLock<OwnedFd>,
}

impl TaskIterator {
    pub const fn new(assemble: fn(&TaskLayout) -> Result<Vec<Instruction>>, record_bytes: i32) -> Self {
        Self { assemble, record_bytes, program: OnceLock::new() }
    }

    /// Returns the record of one thread, or of each thread of a process. One of the two ids is 0.
    pub fn visit(&self, tid: i32, pid: i32) -> Result<Vec<u8>> {
        Ok(visit(self.program()?, tid, pid)?)
    }

    /// A failure is not kept, since it may be for want of memory or descriptors.
    fn program(&self) -> Result<&OwnedFd> {
        if let Some(program) = self.program.get() {
            return Ok(program);
        }
        ensure!(is_privileged()?, "it may not load eBPF programs");
        let layout = btf::task_layout()?;
        let code = self.wrap((self.assemble)(&layout)?)?;
        let program = load_program(&code, c"Dual MIT/GPL", |load| {
            load.prog_type = BPF_PROG_TYPE_TRACING as u32;
            (load.expected_attach_type, load.attach_btf_id) = (BPF_TRACE_ITER as u32, layout.iterator);
        });
        let program = program.context("the kernel refused loopmon's eBPF iterator")?;
        Ok(self.program.get_or_init(|| program))
    }

    fn wrap(&self, body: Vec<Instruction>) -> Result<Vec<Instruction>> {
        const CONTEXT: u8 = 6;
        const BPF_SEQ_WRITE: i32 = 127;
        let write = [
            op(LOAD_WORD, 1, CONTEXT, 0, 0), // r1 = context->meta
            op(LOAD_WORD, 1, 1, 0, 0),       // r1 = meta->seq
            op(COPY, 2, FRAME, 0, 0),
            op(ADD, 2, 0, 0, -self.record_bytes),
            op(SET, 3, 0, 0, self.record_bytes),
            op(CALL, 0, 0, 0, BPF_SEQ_WRITE),
        ];
        let start = [
            op(COPY, CONTEXT, 1, 0, 0),
            op(LOAD_WORD, TASK, CONTEXT, 8, 0),
            // The last visit has no task.
            op(SKIP_IF_EQUAL, TASK, 0, i16::try_from(body.len() + write.len())?, 0),
        ];
        Ok(start
            .into_iter()
            .chain(body)
            .chain(write)
            .chain([op(SET, 0, 0, 0, 0), op(EXIT, 0, 0, 0, 0)])
            .collect())
    }
}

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
