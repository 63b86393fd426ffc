//! Finds the executor globals, of which a thread-safe build has one set for each thread.

use std::iter::successors;
use std::sync::Arc;

use loopmon_core::model::Tid;
use loopmon_symbols::Module;

use crate::scripting::is_thread;
use crate::scripting::statics;
use crate::{Linker, Memory};

/// `symtable_cache_limit` points to the end of the array before it, and so to itself.
const SELF_POINTER: u64 = 288;
/// In `tsrm_tls_entry`, which a thread's globals follow.
const ENTRY_THREAD: u64 = 16;
const ENTRY_NEXT: u64 = 24;
const MOST_THREADS: usize = 2048;

pub enum Globals {
    /// The main thread's.
    Single { tid: i32, address: u64 },
    /// `tables` are the hash tables of entries, and whatever else points to one.
    PerThread { tables: Vec<u64>, offset: u64 },
}

impl Globals {
    pub fn find(linker: &Linker, module: &Arc<Module>, memory: &Memory) -> Option<Self> {
        match linker.addresses(module, &["executor_globals", "executor_globals_offset"])[..] {
            [Some(address), _] => {
                let process = linker.thread.process;
                Some(Self::Single { tid: process.thread(Tid(process.pid().0)).inner_tid().ok()?, address })
            }
            [_, Some(offset)] => {
                let offset = memory.word(offset, 0).filter(|&offset| offset < 1 << 20)?;
                let zeroed = statics::words(&statics::zeroed(linker, module)?, memory);
                let mut tables = statics::allocations(&zeroed, linker);
                tables.retain(|&table| entries(table, memory).next().is_some());
                Some(Self::PerThread { tables, offset })
            }
            _ => None,
        }
    }

    pub fn of(&self, thread: i32, memory: &Memory) -> Option<u64> {
        let address = match self {
            Self::Single { tid, address } => (*tid == thread).then_some(*address)?,
            Self::PerThread { tables, offset } => {
                let is_its = |&entry: &u64| {
                    memory.word(entry, ENTRY_THREAD).is_some_and(|id| is_thread(id, thread, memory))
                };
                tables.iter().flat_map(|&table| entries(table, memory)).find(is_its)? + offset
            }
        };
        (memory.word(address, SELF_POINTER)? == address + SELF_POINTER).then_some(address)
    }

    /// As many as a pause can afford to look through.
    pub fn all(&self, memory: &Memory) -> Vec<u64> {
        const MOST: usize = 32;
        match self {
            Self::Single { address, .. } => vec![*address],
            Self::PerThread { tables, offset } => {
                let entries = tables.iter().flat_map(|&table| entries(table, memory));
                entries.take(MOST).map(|entry| entry.wrapping_add(*offset)).collect()
            }
        }
    }
}

/// The table's size is not known, so it ends at the first slot that is neither empty nor an entry.
fn entries(table: u64, memory: &Memory) -> impl Iterator<Item = u64> {
    let is_entry = |&entry: &u64| {
        let has_thread =
            |id| memory.word(id, 0).is_some_and(|own| own == id || !cfg!(target_arch = "x86_64"));
        entry % 16 == 0
            && memory.get::<u32>(entry, 8).is_some_and(|count| (1..1024).contains(&count))
            && memory.word(entry, ENTRY_THREAD).is_some_and(has_thread)
    };
    (0..MOST_THREADS as u64)
        .map_while(move |slot| memory.word(table, 8 * slot))
        .filter(|&first| first != 0)
        .take_while(is_entry)
        .flat_map(|first| successors(Some(first), |&entry| memory.pointer(entry, ENTRY_NEXT)))
        .take(MOST_THREADS)
}
