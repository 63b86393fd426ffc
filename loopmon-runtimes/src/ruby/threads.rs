//! The VM's threads, in every ractor, and the fibers that wait for the one that runs.

use std::iter::successors;

use super::layout::Layout;
use crate::Memory;
use crate::scripting::is_thread;

/// In `rb_vm_t`.
const RACTORS: u64 = 8;
const MAIN_RACTOR: u64 = 32;
const MAIN_THREAD: u64 = 40;
/// In `rb_thread_t`, which begins with its links in its ractor's list.
const RACTOR: u64 = 24;
const VM: u64 = 32;
/// In `rb_execution_context_t`.
const FIBER: u64 = 40;
const THREAD: u64 = 48;

const MOST_RACTORS: usize = 1024;
const MOST_THREADS: usize = 8192;

pub fn is_vm(vm: u64, memory: &Memory) -> bool {
    let owners = |[ractor, thread]: [u64; 2]| Some(memory.get(thread, RACTOR) == Some([ractor, vm]));
    memory
        .get(vm, MAIN_RACTOR)
        .filter(|[ractor, thread]: &[u64; 2]| (ractor | thread) % 8 == 0)
        .and_then(owners)
        == Some(true)
}

/// The members of a circular list, by the addresses of their links.
fn members(head: u64, memory: &Memory) -> impl Iterator<Item = u64> {
    successors(memory.pointer(head, 0), |&link| memory.pointer(link, 0)).take_while(move |&link| link != head)
}

/// By its `pthread_t`, since the id that Ruby records can be stale after a fork.
pub fn find(vm: u64, tid: i32, layout: &Layout, memory: &Memory) -> Option<u64> {
    // A main ractor and a main thread are the first in their lists, which tells where any ractor has its links.
    let main_ractor = memory.pointer(vm, MAIN_RACTOR)?;
    let link_to_list = memory
        .pointer(memory.pointer(vm, MAIN_THREAD)?, 8)?
        .checked_sub(main_ractor)?
        .wrapping_sub(memory.pointer(vm, RACTORS)?.checked_sub(main_ractor)?);
    let pthread =
        |thread| layout.to_pthread.iter().try_fold(thread, |from, &offset| memory.pointer(from, offset));
    members(vm + RACTORS, memory)
        .take(MOST_RACTORS)
        .flat_map(|link| members(link.wrapping_add(link_to_list), memory))
        .take(MOST_THREADS)
        .filter(|&thread| memory.word(thread, VM) == Some(vm))
        .find(|&thread| pthread(thread).is_some_and(|pthread| is_thread(pthread, tid, memory)))
}

/// The context of the fiber that resumed this one. A fiber holds its context, and some way after it `prev`, and
/// then `resuming_fiber`, which in `prev` points back.
pub fn resumer(context: u64, memory: &Memory) -> Option<u64> {
    const WHERE_PREV_MAY_BE: std::ops::Range<u64> = 368..720;
    let [fiber, thread] = memory.get::<[u64; 2]>(context, FIBER)?;
    let within = context.checked_sub(fiber).filter(|&within| within < 256)?;
    WHERE_PREV_MAY_BE.step_by(8).find_map(|offset| {
        let prev = memory.pointer(context, offset).filter(|&prev| prev % 16 == 0 && prev != fiber)?;
        let is_resumer =
            memory.word(prev, within + offset + 8)? == fiber && memory.word(prev, within + THREAD)? == thread;
        is_resumer.then(|| prev + within)
    })
}
