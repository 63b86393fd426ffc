//! Process and thread ids, as the agent's pid namespace numbers them.

use aya_ebpf::Global;
use aya_ebpf::helpers::{bpf_get_current_pid_tgid, bpf_get_current_task, bpf_probe_read_kernel};
use loopmon_common::{Failure, HOST_PID_NAMESPACE, KernelLayout};

use crate::failures::fail;

/// The kernel's `MAX_PID_NS_LEVEL`.
const DEEPEST_NAMESPACE: u32 = 32;

#[unsafe(no_mangle)]
// SAFETY: the layout is all integers. The agent fills it in before loading.
static LAYOUT: Global<KernelLayout> = Global::new(unsafe { core::mem::zeroed() });

#[derive(Clone, Copy)]
pub struct Ids {
    pub pid: u32,
    pub tid: u32,
}

/// `None` for a task that the agent cannot see.
#[inline(always)]
pub fn current() -> Option<Ids> {
    if LAYOUT.load().agent_namespace == HOST_PID_NAMESPACE {
        let both = bpf_get_current_pid_tgid();
        return Some(Ids { pid: (both >> 32) as u32, tid: both as u32 });
    }
    // SAFETY: the helper takes no arguments.
    of_task(unsafe { bpf_get_current_task() })
}

#[inline(always)]
pub fn of_task(task: u64) -> Option<Ids> {
    let Some(leader) = field(task, LAYOUT.load().task_group_leader) else {
        fail(Failure::TaskUnread, 0);
        return None;
    };
    let ids = Ids { pid: thread_id(leader), tid: thread_id(task) };
    (ids.pid != 0 && ids.tid != 0).then_some(ids)
}

#[inline(always)]
pub fn wait_status(exiting_task: u64) -> u32 {
    field(exiting_task, LAYOUT.load().task_exit_code).unwrap_or(u32::MAX)
}

/// 0 for a task outside the agent's namespace.
#[inline(never)]
fn thread_id(task: u64) -> u32 {
    let layout = LAYOUT.load();
    let find = || {
        let pid = field(task, layout.task_thread_pid)?;
        let deepest: u32 = field(pid, layout.pid_level)?;
        // The verifier follows every pass, and knows this limit.
        let last = if layout.agent_namespace == HOST_PID_NAMESPACE { 0 } else { DEEPEST_NAMESPACE };
        for level in 0..last + 1 {
            if level > deepest {
                break;
            }
            let upid = pid + u64::from(layout.pid_numbers + level * layout.upid_size);
            let namespace = field(upid, layout.upid_namespace)?;
            if field::<u32>(namespace, layout.namespace_inode)? == layout.agent_namespace {
                return field(upid, layout.upid_number);
            }
        }
        None
    };
    find().unwrap_or(0)
}

#[inline(always)]
pub fn field<T>(object: u64, offset: u32) -> Option<T> {
    // SAFETY: the helper checks the address, and every `T` here is an integer.
    unsafe { bpf_probe_read_kernel((object + u64::from(offset)) as *const T) }.ok()
}
