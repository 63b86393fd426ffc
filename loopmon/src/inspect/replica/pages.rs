//! Copies a target's pages: during a pause those that the last replica used, and afterwards on demand.

use std::collections::{HashMap, HashSet, VecDeque};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use loopmon_replica::{Cpu, MOST_PAGES};

use crate::process::{Mapping, Maps, Memory, Modules, PAGE};

const PAGE_BYTES: usize = PAGE as usize;
/// The copying stops after this, whatever is left.
const COPY_TIME: Duration = Duration::from_micros(2000);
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

impl Pages {
    pub fn new(memory: Memory) -> Self {
        let (used, is_used, changing, wanted, now, before) = Default::default();
        Self { memory, used, is_used, changing, wanted, now, before, was_late: false }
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
        self.wanted.sort_by_key(|page| !self.changing.contains(page));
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
        let deadline = Instant::now() + COPY_TIME;
        let sp = cpu.registers[STACK_POINTER];
        let stack =
            (0..STACK_PAGES).map(|index| (sp.saturating_sub(128) & !(PAGE - 1)).saturating_add(index * PAGE));
        let stack: Vec<u64> = stack.filter(|&page| self.memory.is_resident(page)).collect();
        self.now.add(&self.memory, &stack);

        let wanted = std::mem::take(&mut self.wanted);
        let (changing, rest) = wanted.split_at(wanted.partition_point(|page| self.changing.contains(page)));
        self.copy_all(changing, deadline);
        self.copy_all(rest, deadline - COPY_TIME / 4);
        self.chase(cpu, maps, deadline);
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
        let words =
            |bytes: &[u8]| bytes.chunks_exact(8).map(bytemuck::pod_read_unaligned::<u64>).collect::<Vec<_>>();
        if self.used.is_empty() {
            return;
        }
        let mut pointers: VecDeque<(u64, u32)> = cpu.registers.iter().map(|&word| (word, 0)).collect();
        for &page in self.now.slots.keys().take_while(|_| Instant::now() < deadline) {
            if let (Some(now), Some(before)) = (self.now.page(page), self.before.page(page))
                && now != before
            {
                pointers.extend(
                    words(now)
                        .into_iter()
                        .zip(words(before))
                        .filter(|(now, before)| now != before)
                        .map(|(word, _)| (word, 0)),
                );
            }
        }
        let (mut seen, last_slot) = (HashSet::new(), self.now.slots.len() + MOST_CHASED);
        while let Some((pointer, depth)) =
            pointers.pop_front().filter(|_| self.now.slots.len() < last_slot && Instant::now() < deadline)
        {
            let page = pointer & !(PAGE - 1);
            if self.is_used.contains(&page) || !maps.at(page).is_some_and(can_change) || !seen.insert(pointer)
            {
                continue;
            }
            if !self.now.slots.contains_key(&page) && self.memory.is_resident(page) {
                self.now.add(&self.memory, &[page]);
            }
            if let Some(bytes) = self.now.page(page).filter(|_| depth < CHASE_DEPTH) {
                let object = &bytes[(pointer % PAGE) as usize & !7..];
                pointers.extend(
                    words(&object[..object.len().min(OBJECT_BYTES)])
                        .into_iter()
                        .map(|word| (word, depth + 1)),
                );
            }
        }
    }

    /// As many of `count` pages from `address` as one readable mapping holds.
    pub fn fetch(&mut self, address: u64, count: u32, maps: &Maps, modules: &Modules) -> Vec<u8> {
        let first = address & !(PAGE - 1);
        let Some(mapping) = maps.at(first).filter(|mapping| mapping.is_readable) else { return Vec::new() };
        let count = u64::from(count.min(MOST_PAGES)).min((mapping.addresses.end - first) / PAGE) as usize;
        let pages = || (first..).step_by(PAGE_BYTES).take(count);
        let mut bytes = Vec::with_capacity(count * PAGE_BYTES);
        // Reading ahead must not make a run late that needed only what the pause copied.
        for (page, copy) in pages().map_while(|page| Some((page, self.now.page(page)?))).collect::<Vec<_>>() {
            bytes.extend_from_slice(copy);
            self.used.extend(self.is_used.insert(page).then_some(page));
        }
        if !bytes.is_empty() {
            return bytes;
        }
        bytes.resize(pages().take_while(|page| !self.now.slots.contains_key(page)).count() * PAGE_BYTES, 0);
        let length = self.memory.read(first, &mut bytes).unwrap_or(0);
        bytes.truncate(length - length % PAGE_BYTES);
        if can_change(mapping) {
            self.was_late = true;
            let new = pages()
                .take(bytes.len() / PAGE_BYTES)
                .filter(|&page| self.is_used.len() < MOST_COPIED && self.is_used.insert(page));
            self.used.extend(new);
        } else if mapping.is_executable {
            remove_breakpoints(&mut bytes, first, modules);
        }
        bytes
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
