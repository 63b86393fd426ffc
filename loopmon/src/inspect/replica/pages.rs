//! Copies a target's pages: during a pause those that the last replica used, and afterwards on demand.

use std::collections::{HashMap, HashSet, VecDeque};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use loopmon_replica::{Cpu, MOST_PAGES};

use crate::inspect::arch::RED_ZONE;
use crate::process::{Mapping, Maps, Memory, Modules, PAGE};

const PAGE_BYTES: usize = PAGE as usize;
/// The copying of known pages stops after this, whatever is left, and the search for new ones after the second.
const COPY_TIME: Duration = Duration::from_micros(2000);
const CHASE_TIME: Duration = Duration::from_micros(3000);
/// A replica asks for this many pages at once only when it sweeps through memory.
const SWEEP_PAGES: u32 = 4;
/// A page in which more words have changed has been filled anew, and what is alive on it is pointed to.
const MOST_CHANGED_WORDS: usize = 128;
/// More than fit in that time.
const MOST_COPIED: usize = 4096;
const BATCH: usize = 64;
/// A process this small is copied whole, and needs no run to learn its pages.
const SMALL_PROCESS_PAGES: usize = 192;
const SMALL_PROCESS_SPAN: u64 = 64 << 20;
const STACK_PAGES: u64 = 3;
const STACK_POINTER: usize = 4;
/// How far pointers are followed to pages that no replica has used, and how much of each object is searched.
const CHASE_DEPTH: u32 = 3;
const MOST_CHASED: usize = 128;
const OBJECT_BYTES: usize = 192;
const BREAKPOINT: u8 = 0xcc;

pub struct Pages {
    memory: Memory,
    /// The pages that can change and that replicas have used, in the order of first use.
    used: Vec<u64>,
    is_used: HashSet<u64>,
    /// Those of them that have been seen to change. They are copied first.
    changing: HashSet<u64>,
    /// Those that were only swept through, as the room for new objects is. They are copied last.
    swept: HashSet<u64>,
    /// What the next pause is to copy.
    wanted: Vec<u64>,
    now: Copy,
    before: Copy,
    /// Since the pause, a page that can change has been read from the running process.
    pub was_late: bool,
}

#[derive(Default)]
struct Copy {
    slots: HashMap<u64, usize>,
    bytes: Vec<u8>,
}

impl Copy {
    fn page(&self, page: u64) -> Option<&[u8]> {
        Some(&self.bytes[self.slots.get(&page)? * PAGE_BYTES..][..PAGE_BYTES])
    }

    fn add(&mut self, memory: &Memory, pages: &[u64]) {
        let first = self.slots.len();
        let Some(buffer) = self.bytes.get_mut(first * PAGE_BYTES..(first + pages.len()) * PAGE_BYTES) else {
            return;
        };
        let copied = memory.read_pages(pages, buffer);
        self.slots.extend(pages[..copied].iter().copied().zip(first..));
    }
}

fn can_change(mapping: &Mapping) -> bool {
    mapping.is_readable && (mapping.is_writable || mapping.is_shared)
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks_exact(8).map(bytemuck::pod_read_unaligned)
}

fn stack_pages(cpu: &Cpu) -> impl Iterator<Item = u64> {
    let first = cpu.registers[STACK_POINTER].saturating_sub(RED_ZONE) & !(PAGE - 1);
    (0..STACK_PAGES).map(move |index| first.saturating_add(index * PAGE))
}

/// `maps` is from before the pause, and a heap may have grown beyond it, or into what was only reserved.
fn may_hold_objects(page: u64, maps: &Maps) -> bool {
    const GROWTH: u64 = 256 << 20;
    let below = maps.0.partition_point(|mapping| mapping.addresses.start <= page);
    maps.0[..below].last().is_some_and(|mapping| match mapping.addresses.contains(&page) {
        true => can_change(mapping) || !mapping.is_readable && mapping.inode == 0,
        false => mapping.is_named("[heap]") && page - mapping.addresses.end < GROWTH,
    })
}

impl Pages {
    pub fn new(memory: Memory) -> Self {
        let (used, is_used, changing, swept, wanted, now, before) = Default::default();
        Self { memory, used, is_used, changing, swept, wanted, now, before, was_late: false }
    }

    pub fn bytes(&self) -> u64 {
        (self.now.bytes.capacity() + self.before.bytes.capacity()) as u64
    }

    /// Does before the pause whatever need not be done in it.
    pub fn prepare(&mut self, maps: &Maps) {
        let differs = |page: &&u64| {
            self.before.page(**page).is_some_and(|before| Some(before) != self.now.page(**page))
        };
        let changed: Vec<u64> = self.now.slots.keys().filter(differs).copied().collect();
        self.changing.extend(changed);
        std::mem::swap(&mut self.now, &mut self.before);

        self.wanted = if self.used.is_empty() { self.whole_if_small(maps) } else { self.used.clone() };
        self.wanted.sort_by_key(|page| (self.swept.contains(page), !self.changing.contains(page)));
        self.wanted.truncate(MOST_COPIED);
        // Waiting for a disk or a fault handler would hold the target.
        self.wanted.retain(|&page| self.memory.is_resident(page));
        let room = self.wanted.len() + STACK_PAGES as usize + MOST_CHASED;
        self.now.slots = HashMap::with_capacity(room);
        // Not zeros, so that the kernel has to provide the memory now.
        self.now.bytes.resize(room * PAGE_BYTES, 1);
        self.was_late = false;
    }

    fn whole_if_small(&self, maps: &Maps) -> Vec<u64> {
        let ranges =
            || maps.0.iter().filter(|mapping| can_change(mapping)).map(|mapping| mapping.addresses.clone());
        if ranges().map(|range| range.end - range.start).sum::<u64>() > SMALL_PROCESS_SPAN {
            return Vec::new();
        }
        let pages: Vec<u64> = ranges().flat_map(|range| self.memory.resident_pages(range)).collect();
        if pages.len() <= SMALL_PROCESS_PAGES { pages } else { Vec::new() }
    }

    /// The part that runs while the thread is paused.
    pub fn copy(&mut self, cpu: &Cpu, maps: &Maps) {
        let began = Instant::now();
        let stack: Vec<u64> = stack_pages(cpu).filter(|&page| self.memory.is_resident(page)).collect();
        self.now.add(&self.memory, &stack);

        let wanted = std::mem::take(&mut self.wanted);
        let (core, swept) = wanted.split_at(wanted.partition_point(|page| !self.swept.contains(page)));
        self.copy_all(core, began + COPY_TIME);
        self.chase(cpu, maps, began + CHASE_TIME);
        self.copy_all(swept, began + COPY_TIME);
    }

    fn copy_all(&mut self, pages: &[u64], deadline: Instant) {
        for batch in pages.chunks(BATCH).take_while(|_| Instant::now() < deadline) {
            let batch: Vec<u64> =
                batch.iter().copied().filter(|page| !self.now.slots.contains_key(page)).collect();
            self.now.add(&self.memory, &batch);
        }
    }

    /// A collected heap keeps its newest objects on pages that no earlier run has seen. The registers
    /// lead to them, and so do the words that have changed since the last pause.
    fn chase(&mut self, cpu: &Cpu, maps: &Maps, deadline: Instant) {
        if self.used.is_empty() {
            return;
        }
        let mut pointers: VecDeque<(u64, u32)> = cpu.registers.iter().map(|&word| (word, 0)).collect();
        for &page in self.now.slots.keys().take_while(|_| Instant::now() < deadline) {
            if let (Some(now), Some(before)) = (self.now.page(page), self.before.page(page))
                && now != before
            {
                let changed = || words(now).zip(words(before)).filter(|(now, before)| now != before);
                if stack_pages(cpu).any(|stack| stack == page) || changed().nth(MOST_CHANGED_WORDS).is_none()
                {
                    pointers.extend(changed().map(|(word, _)| (word, 0)));
                }
            }
        }
        let (mut seen, last_slot) = (HashSet::new(), self.now.slots.len() + MOST_CHASED);
        while let Some((pointer, depth)) =
            pointers.pop_front().filter(|_| self.now.slots.len() < last_slot && Instant::now() < deadline)
        {
            let page = pointer & !(PAGE - 1);
            let is_known = self.is_used.contains(&page) && !self.swept.contains(&page);
            if is_known || !may_hold_objects(page, maps) || !seen.insert(pointer) {
                continue;
            }
            if !self.now.slots.contains_key(&page) && self.memory.is_resident(page) {
                self.now.add(&self.memory, &[page]);
            }
            if let Some(bytes) = self.now.page(page).filter(|_| depth < CHASE_DEPTH) {
                let object = &bytes[(pointer % PAGE) as usize & !7..];
                pointers
                    .extend(words(&object[..object.len().min(OBJECT_BYTES)]).map(|word| (word, depth + 1)));
            }
        }
    }

    /// As many of `count` pages from `address` as one readable mapping holds.
    pub fn fetch(&mut self, address: u64, count: u32, maps: &Maps, modules: &Modules) -> Vec<u8> {
        let first = address & !(PAGE - 1);
        let Some(mapping) = maps.at(first).filter(|mapping| mapping.is_readable) else { return Vec::new() };
        let is_sweep = count >= SWEEP_PAGES;
        let count = u64::from(count.min(MOST_PAGES)).min((mapping.addresses.end - first) / PAGE) as usize;
        let pages = || (first..).step_by(PAGE_BYTES).take(count);
        // Reading ahead must not make a run late that needed only what the pause copied.
        let mut bytes = pages().map_while(|page| self.now.page(page)).collect::<Vec<_>>().concat();
        if bytes.is_empty() {
            bytes.resize(
                pages().take_while(|page| !self.now.slots.contains_key(page)).count() * PAGE_BYTES,
                0,
            );
            let length = self.memory.read_in(mapping, first, &mut bytes).unwrap_or(0);
            bytes.truncate(length - length % PAGE_BYTES);
            self.was_late |= can_change(mapping);
        }
        if can_change(mapping) {
            pages().take(bytes.len() / PAGE_BYTES).for_each(|page| self.note_use(page, is_sweep));
        } else if mapping.is_executable {
            remove_breakpoints(&mut bytes, first, modules);
        }
        bytes
    }

    /// Sweeps leave room for the pages that matter more.
    fn note_use(&mut self, page: u64, is_sweep: bool) {
        let has_room =
            if is_sweep { self.swept.len() < MOST_COPIED / 2 } else { self.used.len() < MOST_COPIED };
        if has_room && self.is_used.insert(page) {
            self.used.push(page);
            self.swept.extend(is_sweep.then_some(page));
        } else if !is_sweep {
            self.swept.remove(&page);
        }
    }
}

/// Uprobes, loopmon's own among them, are `int3` bytes in the target's copy of its code.
fn remove_breakpoints(code: &mut [u8], address: u64, modules: &Modules) {
    let Some((module, offset)) = modules.at(address) else { return };
    let mut original = code.to_vec();
    let _ = module.file.read_at(&mut original, offset.0);
    for (byte, original) in code.iter_mut().zip(original).filter(|(byte, _)| **byte == BREAKPOINT) {
        *byte = original;
    }
}
