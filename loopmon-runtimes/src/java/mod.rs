//! HotSpot, the JVM of OpenJDK.

mod bytecode;
mod classes;
mod code_cache;
mod heap;
mod methods;
mod stream;
mod structs;
mod threads;
mod virtual_threads;
mod waits;
mod x86_64;

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use self::classes::Classes;
use self::heap::Heap;
use self::methods::Methods;
use self::structs::Structs;
use self::threads::Threads;
pub use self::waits::JAVA_MONITOR;
use self::x86_64::Unwinder;
use crate::code::Code;
use crate::{Awaited, Calls, Cancellation, Linker, Memory, Reader, Sleeper, Still};

/// The tables leave out the layout of an interpreted frame and the encodings, so a later release may differ.
const KNOWN_RELEASES: RangeInclusive<u32> = 8..=25;
/// How much of each stretch of Java frames is read during the pause.
const HELD_BYTES: u64 = 32 << 10;

struct HotSpot {
    release: u32,
    structs: Structs,
    threads: Threads,
    classes: Classes,
    methods: Methods,
    /// Without it, only the names of threads are read.
    unwinder: Option<Unwinder>,
    /// Few looks need it.
    heap: OnceLock<Heap>,
}

pub(crate) fn find(linker: &Linker, memory: &Memory) -> Option<Box<dyn Reader>> {
    let structs = Structs::read(linker, memory)?;
    let release = structs.release(memory)?;
    let has_known_frames = cfg!(target_arch = "x86_64") && KNOWN_RELEASES.contains(&release);
    Some(Box::new(HotSpot {
        release,
        threads: Threads::new(&structs, memory)?,
        classes: Classes::new(&structs, release)?,
        methods: Methods::new(&structs, release)?,
        unwinder: if has_known_frames { Some(Unwinder::new(&structs, release, memory)?) } else { None },
        heap: OnceLock::new(),
        structs,
    }))
}

/// The threads that have Java frames, by their ids in the JVM's pid namespace.
pub fn java_threads(linker: &Linker, memory: &Memory) -> Option<HashSet<i32>> {
    let threads = Threads::new(&Structs::read(linker, memory)?, memory)?;
    let in_java = threads.all(memory)?.into_iter().filter(|&thread| threads.has_java_frames(thread, memory));
    Some(in_java.filter_map(|thread| threads.tid(thread, memory)).collect())
}

impl HotSpot {
    /// The record may have passed to another thread since it was found.
    fn has_calls(&self, thread: u64, still: &Still, memory: &Memory) -> bool {
        self.threads.tid(thread, memory) == Some(still.tid) && self.threads.has_java_frames(thread, memory)
    }

    fn heap(&self, memory: &Memory) -> Option<&Heap> {
        self.heap.get().or_else(|| {
            let heap = Heap::new(&self.structs, self.release, memory)?;
            Some(self.heap.get_or_init(|| heap))
        })
    }
}

impl Reader for HotSpot {
    fn cancellation(&self, tid: i32, memory: &Memory) -> Result<Cancellation, String> {
        let thread = self.thread_state(tid, memory).filter(|_| KNOWN_RELEASES.contains(&self.release));
        thread.map(|thread| Cancellation::JavaAgent { thread }).ok_or(crate::cancel::UNSURE.into())
    }

    fn describe(&self) -> String {
        format!("HotSpot {}", self.release)
    }

    fn module(&self) -> &str {
        structs::LIBRARY
    }

    fn thread_state(&self, tid: i32, memory: &Memory) -> Option<u64> {
        let is_wanted = |thread: &u64| self.threads.tid(*thread, memory) == Some(tid);
        let thread = self.threads.all(memory)?.into_iter().find(is_wanted)?;
        if self.threads.carries_virtual_thread(thread, memory) {
            // This learns where the fields are, for which the pause has no time.
            virtual_threads::chunks(self, thread, memory);
        }
        Some(thread)
    }

    fn hold(&self, thread: u64, still: &Still, memory: &Memory) {
        let (Some(_), Some(stack)) = (&self.unwinder, self.threads.stack(thread, memory)) else { return };
        let hold = |start: u64, end: u64| {
            // A frame's return address and saved frame pointer lie just below its stack pointer.
            let start = start.saturating_sub(16);
            memory.bytes(start, end.saturating_sub(start).min(HELD_BYTES) as usize);
        };
        if !self.has_calls(thread, still, memory) {
            return;
        }
        // Native frames with large buffers can put the Java frames beyond the copy of the stack.
        hold(self.threads.last_anchor(thread, memory).map_or(still.sp, |anchor| anchor.sp), stack.end);
        if self.heap.get().is_some() && self.threads.carries_virtual_thread(thread, memory) {
            let chunks = virtual_threads::chunks(self, thread, memory).unwrap_or_default();
            chunks.into_iter().for_each(|chunk| hold(chunk.start, chunk.end));
        }
    }

    fn calls(&self, thread: u64, still: &Still, memory: &Memory) -> Calls {
        let unwinder = self.unwinder.as_ref().filter(|_| self.has_calls(thread, still, memory));
        unwinder.and_then(|unwinder| unwinder.calls(self, thread, still, memory)).unwrap_or_default()
    }

    fn code(&self, method: u64, memory: &Memory, _: &Linker) -> Option<Code> {
        self.methods.code(method, &self.classes, memory)
    }

    fn waits(&self, sleepers: &[Sleeper], memory: &Memory, _: &Linker) -> Vec<(i32, Awaited)> {
        let is_known = KNOWN_RELEASES.contains(&self.release);
        is_known.then(|| waits::of(self, sleepers, memory)).flatten().unwrap_or_default()
    }

    /// A collector may move the name meanwhile, so it counts only if it agrees with the kernel's.
    fn thread_name(&self, thread: u64, short: &str, memory: &Memory) -> Option<String> {
        let (heap, classes) = (self.heap(memory)?, &self.classes);
        let object = heap.root(self.threads.root(thread, memory)?, memory)?;
        let field = heap.field(object, ("java/lang/Thread", "name"), classes, memory)?;
        let name = heap.text(heap.reference(field, memory)?, classes, memory)?;
        // Newer releases shorten a name in the middle, and the kernel can cut it within a character.
        let start = short.split("..").next()?.trim_end_matches(char::REPLACEMENT_CHARACTER);
        // The launcher's thread is never renamed.
        (name == "main" || !start.is_empty() && name.starts_with(start)).then_some(name)
    }
}
