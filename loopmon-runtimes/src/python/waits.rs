//! What CPython's sleeping threads wait for, and who holds it.
//!
//! An `RLock` records its owner. A `Lock` does not, but a `with` block keeps the lock's `__exit__` on its
//! frame's value stack, which shows who is inside.

use std::collections::HashMap;

use loopmon_core::model::{Link, WaitKind};

use super::frames::{Frame, object_in};
use super::objects::Heap;
use super::{Python, TID_OFFSETS, attributes};
use crate::{Awaited, Memory, Sleeper};

const LOCK: &str = "_thread.lock";
const RLOCK: &str = "_thread.RLock";
/// The C frames from the lock's method to the system call.
const MOST_STACK_WORDS: u64 = 96;

struct Thread<'a> {
    tid: i32,
    /// Innermost first.
    frames: Vec<Frame<'a>>,
}

pub(super) fn of(python: &Python, sleepers: &[Sleeper], memory: &Memory) -> Vec<(i32, Awaited)> {
    let heap = &python.heap(memory);
    let untimed: HashMap<i32, &Sleeper> = sleepers
        .iter()
        .filter(|sleeper| !sleeper.has_timeout)
        .map(|sleeper| (sleeper.tid, sleeper))
        .collect();
    // Only the sleepers' ids are known. An owner that is not among them can run, and is given as 0.
    let thread = |state: u64| {
        let pthread = memory.word(state, python.layout.thread_id)?;
        let mut ids = TID_OFFSETS.iter().filter_map(|&at| memory.get::<i32>(pthread, at));
        let frames = python.frames(state, memory).filter(|&frame| !python.is_marker(frame, memory));
        let frames: Vec<_> = frames.filter_map(|frame| Frame::at(heap, frame)).collect();
        let tid = ids.find(|tid| untimed.contains_key(tid)).unwrap_or(0);
        (!frames.is_empty()).then_some((pthread, Thread { tid, frames }))
    };
    let threads: HashMap<u64, Thread> = python.states(memory).filter_map(thread).collect();
    let mut inside = HashMap::<u64, Vec<i32>>::new();
    for thread in threads.values() {
        entered_locks(heap, thread).for_each(|lock| inside.entry(lock).or_default().push(thread.tid));
    }
    let answer = |thread: &Thread| {
        let sleeper = untimed.get(&thread.tid)?;
        let of_lock = || {
            let lock = awaited_lock(heap, &thread.frames[0], sleeper)?;
            Some(match heap.is(lock, RLOCK) {
                true => {
                    let owner = threads.get(&heap.field(lock, 8)?).map(|owner| owner.tid);
                    Awaited::new(WaitKind::Lock, format!("the RLock at {lock:#x}"), owner)
                }
                false => {
                    // To acquire again a lock that one holds is a way to wait for another thread's release.
                    let is_signal = calls_acquire(heap, &thread.frames[0]);
                    let owners = inside.get(&lock).into_iter().flatten().copied();
                    let owners = owners.filter(|&owner| owner != thread.tid || !is_signal);
                    Awaited::new(WaitKind::Lock, format!("the Lock at {lock:#x}"), owners)
                }
            })
        };
        Some((thread.tid, in_threading(heap, thread, sleeper, &threads).or_else(of_lock)?))
    };
    threads.values().filter_map(answer).collect()
}

/// The name of its function, if that is in the module `threading`.
fn function_of_threading(frame: &Frame) -> Option<String> {
    frame.place().filter(|(_, file)| file.ends_with("/threading.py")).map(|(function, _)| function)
}

/// These are built on locks, which nobody holds as such.
fn in_threading(
    heap: &Heap,
    thread: &Thread,
    sleeper: &Sleeper,
    all: &HashMap<u64, Thread>,
) -> Option<Awaited> {
    let caller = thread.frames.get(1).and_then(Frame::place).unwrap_or_default();
    let (kind, object) = match (function_of_threading(&thread.frames[0])?.as_str(), caller.0.as_str()) {
        ("join" | "_wait_for_tstate_lock", _) => {
            let (_, joined) = thread.frames[0].variables().into_iter().find(|(name, _)| name == "self")?;
            let ident = attributes::of(heap, joined).into_iter().find(|(name, _)| name == "_ident");
            let pthread = ident.and_then(|(_, ident)| u64::try_from(heap.integer(ident)?).ok());
            let owner = pthread.and_then(|pthread| all.get(&pthread)).map(|owner| owner.tid);
            return Some(Awaited::new(WaitKind::Completion, Link::THREAD_END, owner));
        }
        ("_shutdown", _) => (WaitKind::Completion, "the end of the other threads"),
        ("wait", "wait") if sleeper.may_be_main && is_called_by_program(thread) => (WaitKind::Signal, ""),
        ("wait", "wait") => (WaitKind::Condition, "an Event"),
        ("wait", "get") => (WaitKind::Condition, "an item in a queue"),
        ("wait", "put") => (WaitKind::Condition, "room in a queue"),
        ("wait", "result") => (WaitKind::Condition, "the result of a Future"),
        ("wait", "acquire") => (WaitKind::Condition, "a Semaphore"),
        ("wait", _) => (WaitKind::Condition, "a Condition"),
        _ => return None,
    };
    Some(Awaited::new(kind, object, None))
}

/// `Event().wait()` is how a program sleeps for good. The standard library waits so only for a result.
fn is_called_by_program(thread: &Thread) -> bool {
    let file = thread.frames.get(2).and_then(Frame::place).map(|(_, file)| file);
    !loopmon_core::model::Frame { file, ..Default::default() }.is_standard_library()
}

/// The object itself, or the one whose method it is, if that is a lock.
fn lock_in(heap: &Heap, slot: u64) -> Option<u64> {
    let object = object_in(slot)?;
    let object =
        if heap.class_of(object)?.builtin.starts_with("builtin_") { heap.field(object, 8)? } else { object };
    (heap.is(object, LOCK) || heap.is(object, RLOCK)).then_some(object)
}

/// As opposed to entering a `with` block.
fn calls_acquire(heap: &Heap, frame: &Frame) -> bool {
    let name = |method: u64| match heap.class_of(method)?.builtin.starts_with("builtin_") {
        true => heap.memory.c_string(heap.memory.word(heap.field(method, 0)?, 0)?, 16),
        false => heap.name(heap.field(Some(method).filter(|&it| heap.is(it, "method_descriptor"))?, 8)?),
    };
    frame
        .all_slots()
        .unwrap_or_default()
        .into_iter()
        .filter_map(object_in)
        .filter_map(name)
        .any(|name| name == "acquire")
}

/// A lock has a semaphore, or since 3.13 a mutex whose address a waiter keeps on its stack.
fn awaited_lock(heap: &Heap, frame: &Frame, sleeper: &Sleeper) -> Option<u64> {
    let stack = heap.memory.words_from(sleeper.sp, MOST_STACK_WORDS);
    let is_parked = sleeper.futex.wrapping_sub(sleeper.sp) < 8 * MOST_STACK_WORDS;
    // The semaphore on which it is parked lies just after the address.
    let parked_for = is_parked.then(|| heap.memory.word(sleeper.futex, 8_u64.wrapping_neg())).flatten();
    let candidates = frame.all_slots().unwrap_or_default().into_iter().chain(stack);
    let direct = parked_for.and_then(|mutex| lock_in(heap, mutex.checked_sub(heap.layout.header)?));
    direct.or_else(|| {
        candidates
            .filter_map(|slot| lock_in(heap, slot))
            .find(|&lock| heap.field(lock, 0) == Some(sleeper.futex))
    })
}

/// A thread that waits on a `Condition` has let go of a lock, though it stays within the block.
fn entered_locks<'a>(heap: &'a Heap, thread: &'a Thread) -> impl Iterator<Item = u64> {
    let is_waiting =
        thread.frames.iter().take(3).filter_map(function_of_threading).any(|name| name == "wait");
    let is_exit = |method: u64| {
        let name = || heap.memory.c_string(heap.memory.word(heap.field(method, 0)?, 0)?, 16);
        heap.is(method, "method_descriptor") || name().is_some_and(|name| name == "__exit__")
    };
    let of_frame = move |frame: &Frame| {
        let slots: Vec<u64> =
            frame.guarded_slots().unwrap_or_default().into_iter().filter_map(object_in).collect();
        // Since 3.14 the method and the lock have a slot each.
        let lock = |at: usize| lock_in(heap, slots[at]).or_else(|| lock_in(heap, *slots.get(at + 1)?));
        (0..slots.len()).filter(|&at| is_exit(slots[at])).filter_map(lock).collect::<Vec<_>>()
    };
    let released = is_waiting.then(|| released_lock(heap, thread)).flatten();
    let is_unsure = is_waiting && released.is_none();
    thread.frames.iter().flat_map(of_frame).filter(move |&lock| !is_unsure && Some(lock) != released)
}

fn released_lock(heap: &Heap, thread: &Thread) -> Option<u64> {
    let wait =
        thread.frames.iter().find(|frame| function_of_threading(frame).is_some_and(|name| name == "wait"))?;
    let (_, condition) = wait.variables().into_iter().find(|(name, _)| name == "self")?;
    attributes::of(heap, condition).into_iter().find(|(name, _)| name == "_lock").map(|(_, lock)| lock)
}
