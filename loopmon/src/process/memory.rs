//! Reads a process's memory. There is no way here to write it.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};

use super::Thread;
use crate::model::Tid;

pub const PAGE: u64 = 4096;

/// See the kernel's `Documentation/admin-guide/mm/pagemap.rst`.
const PAGE_IS_PRESENT: u64 = 1 << 63;

#[derive(Debug)]
pub struct Memory {
    tid: Tid,
    page_map: File,
}

impl Thread<'_> {
    pub fn memory(&self) -> io::Result<Memory> {
        Ok(Memory { tid: self.tid, page_map: self.process.open_file(self.path("pagemap"))? })
    }
}

impl Memory {
    /// Returns how many bytes could be read. It waits for pages that are not resident.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
        Ok(process_vm_readv(
            nix::unistd::Pid::from_raw(self.tid.0),
            &mut [IoSliceMut::new(buffer)],
            &[remote],
        )?)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read(address, &mut bytes).ok()? == bytes.len()).then(|| u64::from_ne_bytes(bytes))
    }

    /// The word at each address, in one call, up to the first that cannot be read.
    pub fn words_at(&self, addresses: &[u64]) -> Vec<u64> {
        let remote: Vec<_> = addresses.iter().map(|&at| RemoteIoVec { base: at as usize, len: 8 }).collect();
        let mut words = vec![0; addresses.len()];
        let local = IoSliceMut::new(bytemuck::cast_slice_mut(&mut words));
        let read = process_vm_readv(nix::unistd::Pid::from_raw(self.tid.0), &mut [local], &remote);
        words.truncate(read.unwrap_or(0) / 8);
        words
    }

    /// Never waits for a disk or a fault handler, so it can be used during a pause. Pages that are not
    /// resident read as zeros.
    pub fn read_resident(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let first_page = address / PAGE;
        let end = address + length as u64;
        let resident = self.residency(first_page, (end.div_ceil(PAGE) - first_page) as usize);
        let mut page = first_page;
        for run in resident.chunk_by(|a, b| a == b) {
            let (from, to) = ((page * PAGE).max(address), ((page + run.len() as u64) * PAGE).min(end));
            if run[0] {
                let _ = self.read(from, &mut bytes[(from - address) as usize..(to - address) as usize]);
            }
            page += run.len() as u64;
        }
        bytes
    }

    /// Whole pages, in one call. Returns how many of them could be read.
    pub fn read_pages(&self, pages: &[u64], buffer: &mut [u8]) -> usize {
        let remote: Vec<_> =
            pages.iter().map(|&page| RemoteIoVec { base: page as usize, len: PAGE as usize }).collect();
        let pid = nix::unistd::Pid::from_raw(self.tid.0);
        process_vm_readv(pid, &mut [IoSliceMut::new(buffer)], &remote).unwrap_or(0) / PAGE as usize
    }

    pub fn is_resident(&self, page: u64) -> bool {
        self.residency(page / PAGE, 1)[0]
    }

    pub fn resident_pages(&self, range: Range<u64>) -> impl Iterator<Item = u64> + use<> {
        let residency = self.residency(range.start / PAGE, ((range.end - range.start) / PAGE) as usize);
        range
            .step_by(PAGE as usize)
            .zip(residency)
            .filter_map(|(page, is_resident)| is_resident.then_some(page))
    }

    fn residency(&self, first_page: u64, pages: usize) -> Vec<bool> {
        let mut entries = vec![0_u64; pages];
        let _ = self.page_map.read_at(bytemuck::cast_slice_mut(&mut entries), first_page * 8);
        entries.into_iter().map(|entry| entry & PAGE_IS_PRESENT != 0).collect()
    }
}
