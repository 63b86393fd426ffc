//! HotSpot's records of the threads that can run Java.

use std::ops::Range;

use super::structs::Structs;
use crate::Memory;

const MOST_THREADS: u32 = 1 << 15;

pub struct Threads {
    list: List,
    /// In a `JavaThread`.
    os_thread: u64,
    state: u64,
    anchor: u64,
    stack_base: u64,
    stack_size: u64,
    deoptimising: u64,
    object: u64,
    mounted: Option<u64>,
    /// Whether `object` leads to a handle, and not straight to the object.
    has_handle: bool,
    /// In an `OSThread`.
    tid: u64,
    /// In a `JavaFrameAnchor`: its `pc`, `sp` and `fp`.
    anchor_fields: [u64; 3],
    in_java: i32,
}

#[derive(Clone, Copy)]
enum List {
    Array { current: u64, length: u64, threads: u64 },
    Linked { first: u64, next: u64 },
}

/// Where a thread left Java code for the JVM's or a library's. `pc` and `fp` may be zero.
#[derive(Clone, Copy)]
pub struct Anchor {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
}

impl Threads {
    pub fn new(structs: &Structs, memory: &Memory) -> Option<Self> {
        let field = |name| structs.field(&[name]);
        let list = match field("Threads::_thread_list") {
            Some(first) => List::Linked { first, next: field("JavaThread::_next")? },
            None => List::Array {
                current: field("ThreadsSMRSupport::_java_thread_list")?,
                length: field("ThreadsList::_length")?,
                threads: field("ThreadsList::_threads")?,
            },
        };
        Some(Self {
            list,
            os_thread: structs.field(&["JavaThread::_osthread", "Thread::_osthread"])?,
            state: field("JavaThread::_thread_state")?,
            anchor: field("JavaThread::_anchor")?,
            stack_base: structs.field(&["JavaThread::_stack_base", "Thread::_stack_base"])?,
            stack_size: structs.field(&["JavaThread::_stack_size", "Thread::_stack_size"])?,
            deoptimising: field("JavaThread::_vframe_array_head")?,
            object: field("JavaThread::_threadObj")?,
            mounted: field("JavaThread::_vthread"),
            has_handle: structs.type_of("JavaThread::_threadObj", memory)? == "OopHandle",
            tid: field("OSThread::_thread_id")?,
            anchor_fields: [
                field("JavaFrameAnchor::_last_Java_pc")?,
                field("JavaFrameAnchor::_last_Java_sp")?,
                field("JavaFrameAnchor::_last_Java_fp")?,
            ],
            in_java: structs.constant(&["_thread_in_Java"])?,
        })
    }

    pub fn all(&self, memory: &Memory) -> Option<Vec<u64>> {
        Some(match self.list {
            List::Array { current, length, threads } => {
                let list = memory.word(current, 0)?;
                let (length, threads) = (memory.get::<u32>(list, length)?, memory.word(list, threads)?);
                let indices = 0..u64::from(length.min(MOST_THREADS));
                indices.map_while(|index| memory.word(threads, 8 * index)).collect()
            }
            List::Linked { first, next } => {
                std::iter::successors(memory.pointer(first, 0), |&thread| memory.pointer(thread, next))
                    .take(MOST_THREADS as usize)
                    .collect()
            }
        })
    }

    pub fn tid(&self, thread: u64, memory: &Memory) -> Option<i32> {
        memory.get(memory.word(thread, self.os_thread)?, self.tid)
    }

    /// A compiler's thread is in the list too, but never has a Java frame.
    pub fn has_java_frames(&self, thread: u64, memory: &Memory) -> bool {
        // The state after it is that of a thread on its way out of Java code.
        let runs_java = memory.get::<i32>(thread, self.state).is_some_and(|state| state & !1 == self.in_java);
        runs_java || self.last_anchor(thread, memory).is_some()
    }

    /// `None` while it runs Java code, or a native function that cannot block.
    pub fn last_anchor(&self, thread: u64, memory: &Memory) -> Option<Anchor> {
        self.anchor_at(thread.checked_add(self.anchor)?, memory).filter(|anchor| anchor.sp != 0)
    }

    pub fn anchor_at(&self, address: u64, memory: &Memory) -> Option<Anchor> {
        let [pc, sp, fp] = self.anchor_fields.map(|offset| memory.word(address, offset));
        Some(Anchor { pc: pc?, sp: sp?, fp: fp? })
    }

    /// `None` while the JVM rebuilds compiled frames as interpreted ones.
    pub fn stack(&self, thread: u64, memory: &Memory) -> Option<Range<u64>> {
        let base = memory.word(thread, self.stack_base).filter(|&base| base < 1 << 56)?;
        let limit = base.checked_sub(memory.word(thread, self.stack_size)?).filter(|&limit| limit >= 4096)?;
        (memory.word(thread, self.deoptimising)? == 0).then_some(limit..base)
    }

    /// The address of the reference to its `java.lang.Thread`.
    pub fn root(&self, thread: u64, memory: &Memory) -> Option<u64> {
        if self.has_handle { memory.pointer(thread, self.object) } else { thread.checked_add(self.object) }
    }

    pub fn carries_virtual_thread(&self, thread: u64, memory: &Memory) -> bool {
        let object = |offset| memory.word(memory.word(thread, offset)?, 0);
        self.mounted.is_some_and(|mounted| object(mounted) != object(self.object))
    }
}
