//! One ELF file and the tables in it, each parsed when first needed.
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
pub(crate) mod symbols;

pub(crate) use self::binary::Binary;
pub(crate) use self::elf::Elf;
