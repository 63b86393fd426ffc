//! Finds the goroutines that nothing can wake.
//!
//! Memory is marked as a collector would, from the global variables and the goroutines that can run. One that
//! waits on a channel or a wait group which stays unmarked can never be woken, and one whose object is marked
//! can run in its turn. That is the argument of Go's proposal 74609. A mutex is nearly always within reach, so
//! it counts as lost when a goroutine that is stuck has taken it, and none that can run could be holding it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use loopmon_core::model::WaitKind;

use super::code::Functions;
use super::heap::Heap;
use super::holders::{Call, Holders, Reach};
use super::record::{Record, Status};
use super::{List, wait_reason};
use crate::{Linker, Memory, Pages};

const MAIN: u64 = 1;
const MOST_STACK_BYTES: u64 = 1 << 20;
/// A goroutine's saved frame pointer is one of these words of its record, depending on the version.
const FRAME_POINTERS: [u64; 2] = [104, 96];
/// A waiter's entry in a queue, a `sudog`, starts with its goroutine, its neighbours and its semaphore.
const ENTRY_WORDS: std::ops::RangeInclusive<usize> = 8..=16;
const SEMAPHORE: usize = 3;
const CLOSURE_WORDS: std::ops::RangeInclusive<usize> = 2..=8;
/// The calls that the runtime and the package `sync` put on top of a waiter's own.
const INNERMOST_CALLS: usize = 5;

pub struct Lost {
    pub g: u64,
    pub kind: WaitKind,
    pub object: String,
    /// The goroutines of which one has taken the mutex.
    pub holders: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    /// On a channel or a condition, whose queue leads to its entry.
    Queued,
    Semaphore(u64),
    Mutex(u64),
}

struct Goroutine {
    record: Record,
    stack: Vec<u64>,
    reason: String,
}

struct Marker<'a> {
    heap: &'a Heap,
    memory: &'a Memory,
    all: &'a HashMap<u64, Goroutine>,
    /// Those for which no way to wake them has been found so far.
    waiting: HashMap<u64, Wait>,
    marked: HashSet<u64>,
    pending: Vec<u64>,
    /// Those that can run, and have not been asked about mutexes yet.
    unasked: Vec<u64>,
    functions: &'a Functions<'a>,
    /// The same for the closures that are within reach, as a timer's is.
    closures: Vec<Vec<u64>>,
}

/// Whether the runtime's reason for a wait is one that only another goroutine can end.
pub fn is_for_another(list: List, status: Status, memory: &Memory) -> Option<String> {
    let Status::Waiting(number) = status else { return None };
    let reason = wait_reason(memory, list.reasons, number)?;
    (["chan ", "sync.", "semacquire"].iter().any(|start| reason.starts_with(start)) || reason == "select")
        .then_some(reason)
}

/// A healthy program can leak goroutines, so those on channels count only where `main` or a mutex is lost with them.
pub fn lost(linker: &Linker, list: List, pages: &Arc<dyn Pages>) -> Option<Vec<Lost>> {
    let (memory, functions) = (&Memory::new(pages.clone()), &Functions::new(linker));
    let read = |(g, record): (u64, Record)| {
        // Where a running goroutine stands is not known, so it could be holding anything.
        let length = record.stack.end.checked_sub(record.sp).filter(|_| record.status != Status::Running)?;
        let bytes = memory.bytes(record.sp, (length <= MOST_STACK_BYTES).then_some(length as usize)?)?;
        let stack = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
        let reason = is_for_another(list, record.status, memory).unwrap_or_default();
        Some((g, Goroutine { record, stack, reason }))
    };
    let all: HashMap<u64, Goroutine> = list.records(memory)?.into_iter().map(read).collect::<Option<_>>()?;
    let main = all.iter().find(|(_, goroutine)| goroutine.record.id == MAIN).map(|(&g, _)| g)?;
    let waiting: HashMap<u64, Wait> =
        all.iter().filter_map(|(&g, of)| Some((g, of.wait(g, functions, memory)?))).collect();
    if !waiting.contains_key(&main) && mutexes(&waiting).is_empty() {
        return Some(Vec::new());
    }

    let (heap, records) =
        (&Heap::read(linker, list.list, &Memory::new(pages.clone()))?, &all.keys().copied().collect());
    let holders = Holders { functions, heap, memory, records };
    let (marked, pending, unasked, closures) = Default::default();
    let mut marker = Marker {
        heap,
        memory: &Memory::new(pages.clone()),
        all: &all,
        waiting,
        marked,
        pending,
        unasked,
        functions,
        closures,
    };
    let running: Vec<u64> = all.keys().copied().filter(|g| !marker.waiting.contains_key(g)).collect();
    running.into_iter().for_each(|g| marker.wake(g));
    marker
        .pending
        .extend(heap.data.iter().flat_map(|part| linker.words(part.start, (part.end - part.start) as usize)));

    let mut taken = HashMap::<u64, Reach>::new();
    loop {
        marker.mark(main);
        let (before, wanted) = (marker.waiting.len(), mutexes(&marker.waiting));
        if wanted.is_empty() {
            break;
        }
        let possible = |g: u64| holders.possible(all[&g].record.pc, &all[&g].stack);
        let mut possible: Vec<Reach> =
            std::mem::take(&mut marker.unasked).into_iter().map(possible).collect();
        possible.extend(marker.closures.drain(..).map(|closure| holders.releasable(&closure)));
        for &g in marker.waiting.keys() {
            taken.entry(g).or_insert_with(|| holders.likely(&all[&g].calls(g, memory)));
        }
        for mutex in wanted {
            let is_taken = marker.waiting.keys().any(|g| taken[g].has(mutex, heap));
            if marker.is_marked(mutex) && (!is_taken || possible.iter().any(|reach| reach.has(mutex, heap))) {
                marker.wake_where(|_, wait| wait == Wait::Mutex(mutex));
            }
        }
        if marker.waiting.len() == before {
            break;
        }
    }
    // `main` may wait for good on purpose, while other goroutines do the work.
    let is_live = |g: &u64| !marker.waiting.contains_key(g);
    let serves = |of: &Goroutine| {
        let Status::Waiting(number) = of.record.status else { return false };
        wait_reason(memory, list.reasons, number).is_some_and(|reason| reason == "IO wait")
    };
    let works = |(g, of): (&u64, &Goroutine)| {
        let mut names = of.calls(*g, memory).into_iter().filter_map(|call| functions.name(call.pc));
        is_live(g) && (serves(of) || marker.waiting.len() == 1 && names.any(|name| !name.is_library()))
    };
    let is_main_lost = !is_live(&main) && !all.iter().any(works);
    Some(describe(&marker, &taken, is_main_lost))
}

fn mutexes(waiting: &HashMap<u64, Wait>) -> HashSet<u64> {
    waiting.values().filter_map(|wait| if let Wait::Mutex(at) = wait { Some(*at) } else { None }).collect()
}

fn describe(marker: &Marker, taken: &HashMap<u64, Reach>, is_main_lost: bool) -> Vec<Lost> {
    let holders_of = |mutex: u64| -> Vec<u64> {
        let has = |g: &&u64| taken.get(g).is_some_and(|reach| reach.has(mutex, marker.heap));
        let (queued, others): (Vec<u64>, Vec<u64>) =
            marker.waiting.keys().filter(has).partition(|g| marker.waiting[g] == Wait::Mutex(mutex));
        let mut holders = if others.is_empty() { queued } else { others };
        holders.sort_by_key(|g| marker.all[g].record.id);
        holders
    };
    let holders: HashMap<u64, Vec<u64>> =
        mutexes(&marker.waiting).into_iter().map(|mutex| (mutex, holders_of(mutex))).collect();
    let holding: HashSet<u64> = holders.values().flatten().copied().collect();
    let lost = |(&g, &wait): (&u64, &Wait)| {
        let (kind, object, holders) = match (wait, marker.all[&g].reason.as_str()) {
            (Wait::Mutex(at), _) if !holders[&at].is_empty() || is_main_lost => {
                (WaitKind::Lock, format!("the mutex near {at:#x}"), holders[&at].clone())
            }
            _ if !is_main_lost && !holding.contains(&g) => return None,
            (Wait::Semaphore(_), _) => (WaitKind::Completion, "a wait group".into(), Vec::new()),
            (_, "sync.Cond.Wait") => (WaitKind::Condition, "a condition".into(), Vec::new()),
            (_, reason) => (WaitKind::Condition, format!("a channel ({reason})"), Vec::new()),
        };
        Some(Lost { g, kind, object, holders })
    };
    marker.waiting.iter().filter_map(lost).collect()
}

impl Goroutine {
    fn wait(&self, g: u64, functions: &Functions, memory: &Memory) -> Option<Wait> {
        match self.reason.as_str() {
            "" => return None,
            "select" | "sync.Cond.Wait" => return Some(Wait::Queued),
            reason if reason.starts_with("chan ") => return Some(Wait::Queued),
            _ => {}
        }
        let calls = self.calls(g, memory);
        let innermost = || calls.iter().take(INNERMOST_CALLS);
        let entry = |&word: &u64| {
            memory.get::<[u64; 4]>(word, 0).filter(|entry| entry[0] == g && entry[SEMAPHORE] != 0)
        };
        let is_own = |word: &&u64| !self.record.stack.contains(word);
        let semaphore = innermost().flat_map(|call| call.words).filter(is_own).find_map(entry)?[SEMAPHORE];
        let is_mutex = innermost().filter_map(|call| functions.name(call.pc)).any(|name| name.takes_mutex());
        Some(if is_mutex { Wait::Mutex(semaphore) } else { Wait::Semaphore(semaphore) })
    }

    /// Innermost first, by the chain of frame pointers. A call's arguments are kept in its caller's frame, so
    /// each call is given both.
    fn calls(&self, g: u64, memory: &Memory) -> Vec<Call<'_>> {
        let index = |pointer: u64| {
            Some(pointer.checked_sub(self.record.sp)? as usize / 8)
                .filter(|index| index + 1 < self.stack.len())
        };
        let first = FRAME_POINTERS.iter().find_map(|&at| index(memory.word(g, at)?));
        let outward = |&at: &usize| index(self.stack[at]).filter(|&next| next > at);
        let ends: Vec<usize> = std::iter::successors(first, outward).collect();
        let call = |depth: usize| {
            let (start, pc) = match depth {
                0 => (0, self.record.pc),
                _ => (ends[depth - 1], self.stack[ends[depth - 1] + 1]),
            };
            Call { pc, words: &self.stack[start..ends.get(depth + 1).copied().unwrap_or(self.stack.len())] }
        };
        (0..ends.len()).map(call).collect()
    }
}

impl Marker<'_> {
    fn wake(&mut self, g: u64) {
        self.waiting.remove(&g);
        self.marked.remove(&g);
        self.pending.extend(self.all[&g].stack.iter().chain([&g]));
        self.unasked.push(g);
    }

    fn wake_where(&mut self, is_woken: impl Fn(&Self, Wait) -> bool) {
        let woken = self.waiting.iter().filter(|(_, wait)| is_woken(self, **wait)).map(|(&g, _)| g);
        woken.collect::<Vec<_>>().into_iter().for_each(|g| self.wake(g));
    }

    fn is_marked(&self, address: u64) -> bool {
        self.heap.object_at(address).is_none_or(|object| self.marked.contains(&object.start))
    }

    /// Until nothing more is within reach, or nothing is left to find out.
    fn mark(&mut self, main: u64) {
        let has_mutexes = !mutexes(&self.waiting).is_empty();
        while !self.pending.is_empty() {
            while let Some(address) = self.pending.pop() {
                if !has_mutexes && !self.waiting.contains_key(&main) {
                    return;
                }
                if self.visit(address).is_none() {
                    // The heap is too large to walk, so everything in it counts as within reach.
                    self.wake_where(|_, wait| !matches!(wait, Wait::Mutex(_)));
                    let objects = mutexes(&self.waiting).into_iter().filter_map(|at| self.heap.object_at(at));
                    self.marked.extend(objects.map(|object| object.start));
                    return self.pending.clear();
                }
            }
            self.wake_where(|marker, wait| matches!(wait, Wait::Semaphore(at) if marker.is_marked(at)));
        }
    }

    /// `None` if it could not be read.
    fn visit(&mut self, address: u64) -> Option<()> {
        let object = self.heap.object_at(address).filter(|object| self.marked.insert(object.start));
        let Some(object) = object.filter(|object| !self.waiting.contains_key(&object.start)) else {
            return Some(());
        };
        let words = object.words(u64::MAX, self.memory)?;
        if CLOSURE_WORDS.contains(&words.len()) && self.functions.is_code(words[0]) {
            self.closures.push(words.clone());
        }
        let waiter = words.first().filter(|_| ENTRY_WORDS.contains(&words.len()));
        match waiter.and_then(|g| Some((*g, *self.waiting.get(g)?))) {
            Some((g, Wait::Queued)) => self.wake(g),
            // A global table has every semaphore's entries, which says nothing of who can reach the semaphore.
            Some(_) => return Some(()),
            None => {}
        }
        self.pending.extend(words.into_iter().filter(|&word| self.heap.object_at(word).is_some()));
        Some(())
    }
}
