//! One ELF file and the tables in it, each parsed when first needed; or one portable PDB.
//!
//! Addresses here are the file's own virtual addresses. Only answers hold file offsets.

mod binary;
pub(crate) mod cfi;
pub(crate) mod dwarf;
mod elf;
pub(crate) mod go;
pub(crate) mod lsda;
mod noreturn;
pub(crate) mod parameters;
mod pdb;
pub(crate) mod symbols;

use std::io::ErrorKind;
use std::os::fd::OwnedFd;

use memmap2::{Mmap, MmapOptions};

pub(crate) use self::binary::Binary;
pub(crate) use self::elf::Elf;
pub(crate) use self::pdb::Pdb;

pub(crate) fn map(fd: &OwnedFd, size: u64) -> Result<Mmap, String> {
    // SAFETY: the file's owner can change it under us. At worst that gives a wrong answer about
    // their file, or kills this confined process, which the agent expects.
    match unsafe { MmapOptions::new().len(size as usize).map_copy_read_only(fd) } {
        Ok(mapping) => Ok(mapping),
        // Earlier files may have used up the address space. The agent tries again with a new reader.
        Err(error) if error.kind() == ErrorKind::OutOfMemory => crate::agent::exit(libc::ENOMEM),
        Err(error) => Err(format!("it cannot be mapped: {error}")),
    }
}
