//! Reads the registers that the kernel saved when a sleeping thread entered it, on x86-64.

use anyhow::{Context, Result};
use libc::user_regs_struct;

use super::btf::TaskLayout;
use super::task_iterator::*;
use crate::process::Thread;

/// `user_regs_struct` begins as the kernel's `pt_regs` does, and has the thread pointer next.
const SAVED_WORDS: i16 = 21;
const RECORD_BYTES: i16 = 8 * (SAVED_WORDS + 1);

static REGISTERS: TaskIterator = TaskIterator::new(assemble, RECORD_BYTES as i32);

/// They mean something only if the thread sleeps throughout.
pub fn saved_registers(thread: Thread) -> Result<user_regs_struct> {
    let record = REGISTERS.visit(thread.tid.0, 0)?;
    let mut bytes = [0; size_of::<user_regs_struct>()];
    bytes[..RECORD_BYTES as usize]
        .copy_from_slice(record.get(..RECORD_BYTES as usize).context("it has exited")?);
    // SAFETY: the structure is nothing but integers.
    let mut registers = unsafe { std::mem::transmute::<[u8; _], user_regs_struct>(bytes) };
    // Where the processor has FRED, the rest of the word holds other state.
    registers.cs &= 0xffff;
    Ok(registers)
}

fn assemble(layout: &TaskLayout) -> Result<Vec<Instruction>> {
    const BPF_TASK_PT_REGS: i32 = 175;
    let thread_pointer = i16::try_from(layout.thread_pointer)?;
    let mut code = vec![op(COPY, 1, TASK, 0, 0), op(CALL, 0, 0, 0, BPF_TASK_PT_REGS)];
    for offset in (0..SAVED_WORDS).map(|word| 8 * word) {
        code.extend([op(LOAD_WORD, 3, 0, offset, 0), op(STORE_WORD, FRAME, 3, offset - RECORD_BYTES, 0)]);
    }
    code.extend([op(LOAD_WORD, 3, TASK, thread_pointer, 0), op(STORE_WORD, FRAME, 3, -8, 0)]);
    Ok(code)
}
