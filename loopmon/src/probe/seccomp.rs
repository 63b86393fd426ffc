//! Asks the kernel whether a process's seccomp filters allow `restart_syscall`.
//!
//! ptrace hands out a filter only once its thread is stopped, which is the very thing in question, and never
//! to a tracer that has a filter itself. But the kernel keeps a bitmap of the calls that all of a thread's
//! filters allow whatever their arguments, and a task iterator can read that.

use anyhow::{Result, ensure};

use super::btf::TaskLayout;
use super::task_iterator::*;
use crate::process::Thread;

const RESTART: u32 = libc::SYS_restart_syscall as u32;
const RECORD_BYTES: usize = 8;

static ALLOWED_CALLS: TaskIterator = TaskIterator::new(assemble, RECORD_BYTES as i32);

/// Whether every thread of this thread's process may make the call. None of them is disturbed.
pub fn filters_allow_restart(thread: Thread) -> Result<bool> {
    let of_process = ALLOWED_CALLS.visit(0, thread.process.pid().0)?;
    ensure!(!of_process.is_empty(), "the kernel listed none of its threads");
    // The walk of a process ends early if the thread that it stands on exits.
    let of_thread = ALLOWED_CALLS.visit(thread.tid.0, 0)?;
    Ok(of_process.iter().chain(&of_thread).step_by(RECORD_BYTES).all(|byte| byte & 1 << (RESTART % 8) != 0))
}

/// Records the byte of a thread's bitmap that holds the call's bit, or all ones if it has no filter.
fn assemble(layout: &TaskLayout) -> Result<Vec<Instruction>> {
    let filter = i16::try_from(layout.seccomp_filter)?;
    let byte = i16::try_from(layout.filter_allowed_calls + RESTART / 8)?;
    Ok(vec![
        op(SET, 3, 0, 0, 0xff),            // r3 = every call
        op(LOAD_WORD, 2, TASK, filter, 0), // r2 = task->seccomp.filter
        op(SKIP_IF_EQUAL, 2, 0, 1, 0),     // It has no filter.
        op(LOAD_BYTE, 3, 2, byte, 0),      // r3 = filter->cache.allow_native[byte]
        op(STORE_WORD, FRAME, 3, -8, 0),
    ])
}
