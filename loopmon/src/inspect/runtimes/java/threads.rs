//! Reads the name that a thread dump gives a HotSpot thread. The kernel keeps only 15 bytes of it.

use super::structs::Structs;
use crate::inspect::runtimes::Linker;
use crate::inspect::runtimes::peek::{self, Record};
use crate::process::{Memory, Thread};

const MOST_THREADS: u32 = 8192;
const MOST_NAME_BYTES: u32 = 512;
/// How far the references in a `Thread` and in a `String` may lie, past the shortest header.
const HEADER_BYTES: usize = 8;
const THREAD_BYTES: usize = 160;
const STRING_BYTES: usize = 32;
/// Where a `byte[]` has its length and its data: with usual, compact and uncompressed headers.
const ARRAY_LAYOUTS: [(u64, u64); 4] = [(12, 16), (8, 12), (16, 24), (16, 20)];

pub struct JavaThreads {
    /// The address of the pointer to the current `ThreadsList`, and the offsets in that.
    list: u64,
    length: u64,
    threads: u64,
    /// In a `JavaThread`.
    os_thread: u64,
    object: u64,
    /// In an `OSThread`.
    tid: u64,
    /// What turns a compressed reference into an address.
    heap_base: u64,
    shift: u32,
}

impl JavaThreads {
    pub fn find(linker: &Linker) -> Option<Self> {
        let structs = Structs::read(linker)?;
        let value = |names: &[&str]| linker.memory.word(structs.get(names)?);
        Some(Self {
            list: structs.get(&["ThreadsSMRSupport::_java_thread_list"])?,
            length: structs.get(&["ThreadsList::_length"])?,
            threads: structs.get(&["ThreadsList::_threads"])?,
            os_thread: structs.get(&["JavaThread::_osthread", "Thread::_osthread"])?,
            object: structs.get(&["JavaThread::_threadObj"])?,
            tid: structs.get(&["OSThread::_thread_id"])?,
            heap_base: value(&["CompressedOops::_narrow_oop._base", "CompressedOops::_base"])?,
            shift: value(&["CompressedOops::_narrow_oop._shift", "CompressedOops::_shift"])? as u32,
        })
    }

    /// The table does not say where Java's own objects keep their fields, and a collector may move them
    /// meanwhile. So each field is tried, and a name counts only if it agrees with the kernel's.
    pub fn name(&self, thread: Thread) -> Option<String> {
        let (memory, short) = (thread.memory().ok()?, thread.name().ok()?);
        let object = self.object_of(thread.inner_tid().ok()?, &memory)?;
        // The launcher's thread is never renamed, and newer releases shorten a name in the middle.
        let is_launchers = thread.process.name().is_ok_and(|process| process == short);
        let start = short.split("..").next().filter(|start| !start.is_empty())?;
        let agrees = |name: &String| if is_launchers { name == "main" } else { name.starts_with(start) };
        let strings = self.references(object, THREAD_BYTES, &memory);
        let arrays = strings.into_iter().flat_map(|string| self.references(string, STRING_BYTES, &memory));
        arrays
            .flat_map(|array| ARRAY_LAYOUTS.map(|layout| latin1(array, layout, &memory)))
            .flatten()
            .find(agrees)
    }

    /// Its `java.lang.Thread`.
    fn object_of(&self, tid: i32, memory: &Memory) -> Option<u64> {
        let word = |address, offset| peek::word(memory, address, offset);
        let list = word(self.list, 0)?;
        let (length, threads) = (word(list, self.length)? as u32, word(list, self.threads)?);
        let tid_of = |thread| Some(word(word(thread, self.os_thread)?, self.tid)? as i32);
        let thread = (0..length.min(MOST_THREADS))
            .map_while(|index| word(threads, 8 * u64::from(index)))
            .find(|&thread| tid_of(thread) == Some(tid))?;
        word(word(thread, self.object)?, 0)
    }

    /// Whatever in an object could be a reference, compressed or not.
    fn references(&self, object: u64, bytes: usize, memory: &Memory) -> Vec<u64> {
        let Some(fields) = Record::resident(memory, object, bytes) else { return Vec::new() };
        let narrow = (HEADER_BYTES..bytes).step_by(4).map(|at| u64::from(fields.half(at)));
        let narrow = narrow.filter(|&reference| reference != 0);
        let wide = (HEADER_BYTES..bytes).step_by(8).map(|at| fields.word(at));
        narrow
            .map(|reference| self.heap_base.wrapping_add(reference.wrapping_shl(self.shift)))
            .chain(wide)
            .collect()
    }
}

/// These addresses are guesses, so they must not bring in pages that the program never touched.
fn latin1(array: u64, (length, data): (u64, u64), memory: &Memory) -> Option<String> {
    let length = Record::resident(memory, array, data as usize)?.half(length as usize);
    let bytes = (1..=MOST_NAME_BYTES)
        .contains(&length)
        .then(|| memory.read_resident(array + data, length as usize))?;
    (!bytes.contains(&0)).then(|| bytes.into_iter().map(char::from).collect())
}
