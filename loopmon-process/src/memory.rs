//! Reads a process's memory. There is no way here to write it.
//!
//! It goes through `/proc/PID/mem`, which stays with one program through an exec or the reuse of an id.
//! `process_vm_readv` pins what it reads, which gives the target its own copy of each page that it shared
//! with a parent or child, and it waits for as long as a `userfaultfd` handler likes.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use super::{Mapping, Maps, Thread};

pub const PAGE: u64 = 4096;

/// See the kernel's `Documentation/admin-guide/mm/pagemap.rst`.
const PAGE_IS_PRESENT: u64 = 1 << 63;

#[derive(Debug)]
pub struct Memory {
    contents: File,
    page_map: File,
    maps_file: File,
    /// As they were when a page was first found not to be resident.
    maps: OnceLock<Maps>,
}

impl Thread<'_> {
    pub fn memory(&self) -> io::Result<Memory> {
        let open = |name| self.process.open_file(self.path(name));
        Ok(Memory {
            contents: open("mem")?,
            page_map: open("pagemap")?,
            maps_file: open("maps")?,
            maps: OnceLock::new(),
        })
    }
}

impl Memory {
    /// Returns how many bytes could be read. It waits for pages that are on a disk.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_where(address, buffer, |page| self.maps().at(page).is_some_and(may_bring_in))
    }

    /// As [`Self::read`], within one mapping that the caller knows to be current.
    pub fn read_in(&self, mapping: &Mapping, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_where(address, buffer, |page| mapping.addresses.contains(&page) && may_bring_in(mapping))
    }

    /// Stops at the first page that is neither resident nor allowed. Even one outside every mapping
    /// matters: a read there would grow the stack above it.
    fn read_where(&self, address: u64, buffer: &mut [u8], allows: impl Fn(u64) -> bool) -> io::Result<usize> {
        let mut pages = self.residency(address..address.saturating_add(buffer.len() as u64));
        let refused = pages.find(|&(page, is_resident)| !is_resident && !allows(page));
        let length = refused.map_or(buffer.len(), |(page, _)| page.saturating_sub(address) as usize);
        self.contents.read_at(&mut buffer[..length], address)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read(address, &mut bytes).ok()? == bytes.len()).then(|| u64::from_ne_bytes(bytes))
    }

    /// It never waits, so it can be used during a pause.
    pub fn resident_word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read_where(address, &mut bytes, |_| false).ok()? == bytes.len())
            .then(|| u64::from_ne_bytes(bytes))
    }

    /// The word at each address, up to the first that cannot be read.
    pub fn words_at(&self, addresses: &[u64]) -> Vec<u64> {
        addresses.iter().map_while(|&address| self.word(address)).collect()
    }

    /// Never waits for a disk or a fault handler, so it can be used during a pause. Pages that are not
    /// resident read as zeros.
    pub fn read_resident(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let end = address.saturating_add(length as u64);
        let pages: Vec<u64> = self.resident_pages(address..end).collect();
        for run in runs(&pages) {
            let (from, to) = (run.start.max(address), run.end.min(end));
            let part = &mut bytes[(from - address) as usize..(to - address) as usize];
            let _ = self.contents.read_at(part, from);
        }
        bytes
    }

    /// Whole pages, which the caller has found to be resident. Returns how many of them could be read.
    pub fn read_pages(&self, pages: &[u64], buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        for run in runs(pages) {
            let part = &mut buffer[filled..][..(run.end - run.start) as usize];
            let length = self.contents.read_at(part, run.start).unwrap_or(0);
            filled += length;
            if length < part.len() {
                break;
            }
        }
        filled / PAGE as usize
    }

    pub fn is_resident(&self, page: u64) -> bool {
        self.resident_pages(page..page.saturating_add(1)).next().is_some()
    }

    pub fn resident_pages(&self, range: Range<u64>) -> impl Iterator<Item = u64> + use<> {
        self.residency(range).filter_map(|(page, is_resident)| is_resident.then_some(page))
    }

    /// Each page that the range touches. A device's memory is never reported as resident.
    fn residency(&self, range: Range<u64>) -> impl Iterator<Item = (u64, bool)> + use<> {
        // The kernel's pages can be larger on aarch64.
        let size = procfs::page_size();
        let first = range.start / size;
        let mut entries = vec![0_u64; (range.end.div_ceil(size) - first) as usize];
        let _ = self.page_map.read_at(bytemuck::cast_slice_mut(&mut entries), first * 8);
        let is_resident = move |page| entries[(page / size - first) as usize] & PAGE_IS_PRESENT != 0;
        (range.start / PAGE..range.end.div_ceil(PAGE))
            .map(move |page| (page * PAGE, is_resident(page * PAGE)))
    }

    fn maps(&self) -> &Maps {
        self.maps.get_or_init(|| {
            let mut text = Vec::new();
            let _ = (&self.maps_file).read_to_end(&mut text);
            Maps::parse(&text)
        })
    }
}

/// The addresses of each stretch of consecutive pages.
fn runs(pages: &[u64]) -> impl Iterator<Item = Range<u64>> {
    pages.chunk_by(|a, b| a + PAGE == *b).map(|run| run[0]..run[run.len() - 1] + PAGE)
}

/// Whether a page that is not resident can be read at no lasting cost. Reading a hole in shared memory
/// or among huge pages fills it, and reading a device can act.
fn may_bring_in(mapping: &Mapping) -> bool {
    const SPECIAL: [&str; 3] = ["/dev/", "/anon_hugepage", "anon_inode:"];
    let name = mapping.name.as_os_str().as_encoded_bytes();
    let is_special = SPECIAL.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
    let is_on_disk = mapping.device.0 != 0;
    let is_program = !mapping.is_shared && name.starts_with(b"/dev/shm/");
    let is_filled = is_program || mapping.is_private_heap();
    mapping.is_readable && (is_filled || !is_special && (is_on_disk || !mapping.is_shared))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Process;
    use loopmon_core::model::Pid;

    #[test]
    fn only_private_memory_and_files_on_disk_are_brought_in() {
        for (mapping, expected) in [
            ("rw-p 0 00:00 0 [heap]", true),
            ("r-xp 0 00:2a 7 /usr/bin/in-a-container", true),
            ("r-xp 0 00:1c 7 /dev/shm/program", true),
            ("rw-s 0 fe:01 7 /var/lib/data.mdb", true),
            ("rw-s 0 00:01 7 /memfd:java_heap (deleted)", true),
            ("rw-s 0 00:1c 7 /dev/shm/java_heap.1", false),
            ("---p 0 00:00 0 ", false),
            ("rw-s 0 00:01 7 /memfd:ring (deleted)", false),
            ("rw-s 0 00:1c 7 /dev/shm/ring", false),
            ("rw-s 0 00:17 7 /sys/devices/pci0000:00/resource0", false),
            ("rw-p 0 00:10 7 /anon_hugepage (deleted)", false),
            ("r--p 0 00:06 7 /dev/mem", false),
        ] {
            let maps = Maps::parse(format!("1000-2000 {mapping}").as_bytes());
            assert_eq!(may_bring_in(&maps.0[0]), expected, "{mapping}");
        }
    }

    #[test]
    fn a_stray_address_reads_as_nothing_and_does_not_grow_the_stack() {
        let process = Process::open(Pid(std::process::id().cast_signed())).unwrap();
        let thread = process.live_thread().unwrap();
        let stack = || thread.maps().unwrap().0.into_iter().find(|at| at.is_named("[stack]")).unwrap();
        let (memory, before) = (thread.memory().unwrap(), stack());

        for address in [0, before.addresses.start - 16 * PAGE, u64::MAX - 100, u64::MAX] {
            assert_eq!(memory.word(address), None);
            assert_eq!(memory.read_resident(address, 16), [0; 16]);
        }
        assert_eq!(stack(), before);
        assert_eq!(memory.word(&raw const before.offset as u64), Some(before.offset));
    }
}
