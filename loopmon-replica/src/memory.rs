//! The target's address space, rebuilt page by page at its own addresses as its code touches it.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::link::Link;
use crate::{Backing, MOST_PAGES, PAGE, Region, Request, Stop};

/// 1 GiB.
const MOST_RESIDENT: usize = 1 << 18;
/// How far the main thread's stack may grow.
const STACK_ROOM: u64 = 1 << 30;
/// Where new mappings go: far from where Linux puts anything.
const NEW_MAPPINGS: Range<u64> = 0x2100_0000_0000..0x2200_0000_0000;

pub fn page_of(address: u64) -> u64 {
    address & !(PAGE - 1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Area {
    pub end: u64,
    /// `PROT_*` bits.
    pub protection: i32,
    pub backing: Backing,
    /// Added to an address to find its contents in the target. `None` for memory that starts as zeros.
    pub source: Option<u64>,
}

#[derive(Clone, Copy)]
struct Page {
    is_writable: bool,
    /// It was all zeros when first touched, so reading it tells the program nothing.
    was_blank: bool,
}

pub struct Memory {
    link: &'static Link,
    areas: BTreeMap<u64, Area>,
    resident: FxHashMap<u64, Page>,
    /// Where the last fetch ended and how many pages it took, so that a sweep can fetch ever more.
    last_fetch: (u64, u32),
    /// How many pages have come from the target.
    pub fetched: u64,
}

impl Memory {
    pub fn new(link: &'static Link, regions: &[Region]) -> Self {
        let mut areas = BTreeMap::new();
        let mut previous_end = 0;
        for region in regions {
            let Range { start, end } = region.addresses;
            let bits = [
                (region.is_readable, libc::PROT_READ),
                (region.is_writable, libc::PROT_WRITE),
                (region.is_executable, libc::PROT_EXEC),
            ];
            let protection = bits.iter().filter(|(is_set, _)| *is_set).map(|(_, bit)| bit).sum();
            let area = Area { end, protection, backing: region.backing, source: Some(0) };
            if region.backing == Backing::Stack && previous_end < start {
                areas.insert(
                    start.saturating_sub(STACK_ROOM).max(previous_end),
                    Area { end: start, source: None, ..area },
                );
            }
            areas.insert(start, area);
            previous_end = end;
        }
        Self { link, areas, resident: FxHashMap::default(), last_fetch: (0, 0), fetched: 0 }
    }

    pub fn area(&self, address: u64) -> Option<Area> {
        self.areas.range(..=address).next_back().map(|(_, area)| *area).filter(|area| address < area.end)
    }

    /// How far into its area an address lies.
    pub fn depth_in_area(&self, address: u64) -> Option<u64> {
        self.area(address).and(self.areas.range(..=address).next_back()).map(|(start, _)| address - start)
    }

    pub fn areas(&self) -> &BTreeMap<u64, Area> {
        &self.areas
    }

    /// Whether a value points into memory that the program has used, or just past it. Merely lying in a
    /// mapping is not enough: a counter passes through the addresses of a program that is not PIE.
    pub fn is_pointer(&self, value: u64) -> bool {
        value >= PAGE && [value, value - PAGE].iter().any(|&near| self.resident.contains_key(&page_of(near)))
    }

    pub fn was_blank(&self, address: u64) -> bool {
        self.resident.get(&page_of(address)).is_some_and(|page| page.was_blank)
    }

    pub fn resident_count(&self) -> usize {
        self.resident.len()
    }

    /// In address order.
    pub fn writable_pages(&self) -> Vec<u64> {
        let mut pages: Vec<u64> =
            self.resident.iter().filter(|(_, page)| page.is_writable).map(|(&at, _)| at).collect();
        pages.sort_unstable();
        pages
    }

    /// Brings in the page at `address`. It fails where the target would fault.
    pub fn fault(&mut self, address: u64) -> Result<(), Stop> {
        let (first, fault) = (page_of(address), Stop::Faults { address });
        let area = self.area(first).filter(|area| area.protection != 0).ok_or(fault)?;
        if self.resident.contains_key(&first) {
            return Err(fault);
        }
        if self.resident.len() >= MOST_RESIDENT {
            return Err(Stop::OutOfMemory);
        }
        let wanted = if first == self.last_fetch.0 { MOST_PAGES.min(2 * self.last_fetch.1) } else { 1 };
        let pages = (first..area.end).step_by(PAGE as usize).take(wanted as usize);
        let count = pages.take_while(|page| !self.resident.contains_key(page)).count() as u32;
        let bytes = match area.source {
            Some(shift) => self.link.ask_bytes(&Request::Pages { address: first.wrapping_add(shift), count }),
            None => vec![0; count as usize * PAGE as usize],
        };
        if bytes.len() < PAGE as usize {
            return Err(fault);
        }
        self.fetched += area.source.map_or(0, |_| bytes.len() as u64 / PAGE);
        self.last_fetch = (first + bytes.len() as u64, wanted);
        self.install(first, &bytes, area.protection & libc::PROT_WRITE != 0)
    }

    /// Never executable: the target's code runs only as its translation.
    fn install(&mut self, first: u64, bytes: &[u8], is_writable: bool) -> Result<(), Stop> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE | libc::MAP_POPULATE;
        // SAFETY: `MAP_FIXED_NOREPLACE` takes only free addresses, so the copy overwrites nothing of ours.
        unsafe {
            let at = libc::mmap(first as _, bytes.len(), libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            if at as u64 != first {
                return Err(Stop::OutOfMemory);
            }
            std::ptr::copy_nonoverlapping(bytes.as_ptr(), at.cast(), bytes.len());
            if !is_writable {
                libc::mprotect(at, bytes.len(), libc::PROT_READ);
            }
        }
        for (page, contents) in (first..).step_by(PAGE as usize).zip(bytes.chunks_exact(PAGE as usize)) {
            self.resident
                .insert(page, Page { is_writable, was_blank: contents.iter().all(|&byte| byte == 0) });
        }
        Ok(())
    }

    pub fn bytes(&mut self, address: u64, length: usize) -> Result<&[u8], Stop> {
        self.require(address, length, false)?;
        if length == 0 {
            return Ok(&[]);
        }
        // SAFETY: the pages are resident, and stay as they are while `self` is borrowed.
        Ok(unsafe { std::slice::from_raw_parts(address as *const u8, length) })
    }

    pub fn read<T: bytemuck::Pod>(&mut self, address: u64) -> Result<T, Stop> {
        self.bytes(address, size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Stop> {
        self.require(address, bytes.len(), true)?;
        if !bytes.is_empty() {
            // SAFETY: the pages are the target's, resident and writable.
            unsafe { std::ptr::copy(bytes.as_ptr(), address as *mut u8, bytes.len()) };
        }
        Ok(())
    }

    fn require(&mut self, address: u64, length: usize, is_write: bool) -> Result<(), Stop> {
        let end = address.checked_add(length as u64).ok_or(Stop::Faults { address })?;
        for page in (page_of(address)..end).step_by(PAGE as usize).filter(|_| length > 0) {
            if !self.resident.contains_key(&page) {
                self.fault(page)?;
            }
            if is_write && !self.resident[&page].is_writable {
                return Err(Stop::Faults { address });
            }
        }
        Ok(())
    }

    pub fn is_free(&self, range: &Range<u64>) -> bool {
        self.areas.range(..range.end).next_back().is_none_or(|(_, area)| area.end <= range.start)
    }

    /// The lowest place, so that a loop which maps and unmaps comes back to the same state.
    pub fn find_room(&self, length: u64) -> Option<u64> {
        let ends = self.areas.range(NEW_MAPPINGS).map(|(_, area)| area.end);
        let mut starts = std::iter::once(NEW_MAPPINGS.start).chain(ends);
        starts.find(|&start| {
            length <= NEW_MAPPINGS.end.saturating_sub(start) && self.is_free(&(start..start + length))
        })
    }

    pub fn map(&mut self, range: Range<u64>, protection: i32, backing: Backing) {
        self.unmap(range.clone());
        if !range.is_empty() {
            self.areas.insert(range.start, Area { end: range.end, protection, backing, source: None });
        }
    }

    pub fn unmap(&mut self, range: Range<u64>) {
        self.take_areas(&range);
        for page in self.resident_in(&range) {
            self.evict(page);
        }
    }

    pub fn protect(&mut self, range: Range<u64>, protection: i32) {
        for (start, area) in self.take_areas(&range) {
            self.areas.insert(start, Area { protection, ..area });
        }
        let is_writable = protection & libc::PROT_WRITE != 0;
        for page in self.resident_in(&range) {
            self.resident.entry(page).and_modify(|page| page.is_writable = is_writable);
            // SAFETY: the page is the target's. It stays readable, as `bytes` needs.
            unsafe {
                libc::mprotect(page as _, PAGE as usize, libc::PROT_READ | protection & libc::PROT_WRITE)
            };
        }
    }

    /// Pages that have not been fetched move without being fetched.
    pub fn relocate(&mut self, range: Range<u64>, to: u64) -> Result<(), Stop> {
        let shift = to.wrapping_sub(range.start);
        for (start, area) in self.take_areas(&range) {
            let source = area.source.map(|source| source.wrapping_sub(shift));
            self.areas.insert(
                start.wrapping_add(shift),
                Area { end: area.end.wrapping_add(shift), source, ..area },
            );
        }
        for page in self.resident_in(&range) {
            let (contents, is_writable) =
                (self.bytes(page, PAGE as usize)?.to_vec(), self.resident[&page].is_writable);
            self.evict(page);
            self.install(page.wrapping_add(shift), &contents, is_writable)?;
        }
        Ok(())
    }

    fn evict(&mut self, page: u64) {
        self.resident.remove(&page);
        // SAFETY: the page is the target's, and no borrow of it outlives `&mut self`.
        unsafe { libc::munmap(page as _, PAGE as usize) };
    }

    pub fn resident_in(&self, range: &Range<u64>) -> Vec<u64> {
        if (range.end.saturating_sub(range.start) / PAGE) < self.resident.len() as u64 {
            range.clone().step_by(PAGE as usize).filter(|page| self.resident.contains_key(page)).collect()
        } else {
            self.resident.keys().copied().filter(|page| range.contains(page)).collect()
        }
    }

    /// Removes the parts of areas that lie in `range`.
    fn take_areas(&mut self, range: &Range<u64>) -> Vec<(u64, Area)> {
        for cut in [range.start, range.end] {
            if let Some((_, lower)) =
                self.areas.range_mut(..cut).next_back().filter(|(_, area)| cut < area.end)
            {
                let upper = *lower;
                lower.end = cut;
                self.areas.insert(cut, upper);
            }
        }
        self.areas.extract_if(range.start..range.end.max(range.start), |_, _| true).collect()
    }
}
