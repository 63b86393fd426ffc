//! An assembly's PE file, as it lies in the process.

use crate::Memory;

const MOST_SECTIONS: u16 = 96;
const MOST_DEBUG_ENTRIES: u32 = 16;
const DEBUG_DIRECTORY: u64 = 6;
const CLI_DIRECTORY: u64 = 14;

pub(super) struct Image<'a> {
    pub memory: &'a Memory,
    pub base: u64,
    /// Its sections lie at their relative addresses, as ReadyToRun code needs. Otherwise it is as in its file.
    is_mapped: bool,
    directories: u64,
    sections: u64,
    section_count: u16,
}

impl<'a> Image<'a> {
    pub fn at(base: u64, is_mapped: bool, memory: &'a Memory) -> Option<Self> {
        let header = base.checked_add(memory.get::<u32>(base, 0x3c)?.into())?;
        memory.get::<[u8; 4]>(header, 0).filter(|signature| signature == b"PE\0\0")?;
        let optional = header + 24;
        let directories = match memory.get::<u16>(optional, 0)? {
            0x10b => optional + 96,
            0x20b => optional + 112,
            _ => return None,
        };
        let sections = optional + u64::from(memory.get::<u16>(header, 20)?);
        let section_count = memory.get::<u16>(header, 6)?.min(MOST_SECTIONS);
        Some(Self { memory, base, is_mapped, directories, sections, section_count })
    }

    /// Where a relative address is. Zero stands for none.
    pub fn address(&self, relative: u32) -> Option<u64> {
        let in_section = |index: u16| {
            let [start, length, in_file]: [u32; 3] =
                self.memory.get(self.sections, 40 * u64::from(index) + 12)?;
            in_file.checked_add(relative.checked_sub(start).filter(|&within| within < length)?)
        };
        let offset = match relative {
            0 => return None,
            _ if self.is_mapped => relative,
            _ => (0..self.section_count).find_map(in_section)?,
        };
        Some(self.base + u64::from(offset))
    }

    pub fn metadata(&self) -> Option<u64> {
        self.address(self.memory.get(self.directory(CLI_DIRECTORY)?.0, 8)?)
    }

    /// The address and length of the data that the debug directory has of this kind.
    pub fn debug_data(&self, kind: u32) -> Option<(u64, u32)> {
        const ENTRY_BYTES: u32 = 28;
        let (directory, length) = self.directory(DEBUG_DIRECTORY)?;
        let entry = |index: u32| self.memory.get::<[u32; 3]>(directory, (index * ENTRY_BYTES + 12).into());
        // A ReadyToRun image lists the entries for its machine code first, and then those of the original.
        let mut entries = (0..(length / ENTRY_BYTES).min(MOST_DEBUG_ENTRIES)).rev().filter_map(entry);
        let [_, length, relative] = entries.find(|entry| entry[0] == kind)?;
        Some((self.address(relative)?, length))
    }

    fn directory(&self, index: u64) -> Option<(u64, u32)> {
        let [relative, length] = self.memory.get(self.directories, 8 * index)?;
        Some((self.address(relative)?, length))
    }
}
