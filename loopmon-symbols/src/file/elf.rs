//! A mapped ELF file: its segments, its sections and its identity.

use std::borrow::Cow;
use std::ops::Range;
use std::os::fd::OwnedFd;

use object::{Architecture, Object, ObjectSection, ObjectSegment};

use crate::FileOffset;
use crate::machine::Machine;

pub(crate) type Slice = gimli::EndianSlice<'static, gimli::LittleEndian>;

pub(crate) fn slice(bytes: &'static [u8]) -> Slice {
    Slice::new(bytes, gimli::LittleEndian)
}

pub(crate) struct Elf {
    pub bytes: &'static [u8],
    pub object: object::File<'static>,
    segments: Vec<Segment>,
}

/// The part of a loadable segment that the file holds.
struct Segment {
    address: u64,
    offset: u64,
    bytes: &'static [u8],
    is_code: bool,
}

impl Elf {
    /// The mapping lasts as long as the reader, which is seconds, so that tables can borrow from it freely.
    pub fn map(fd: &OwnedFd, size: u64) -> Result<Self, String> {
        let mapping = super::map(fd, size)?;
        if !mapping.starts_with(b"\x7fELF") {
            return Err("it is not an ELF file".into());
        }
        let bytes: &'static [u8] = Box::leak(Box::new(mapping));
        let object = object::File::parse(bytes).map_err(|error| format!("it is damaged: {error}"))?;
        if !object.is_little_endian() {
            return Err("big-endian files are not supported".into());
        }
        let segments = object
            .segments()
            .filter_map(|segment| {
                let (address, bytes) = (segment.address(), segment.data().ok()?);
                address.checked_add(bytes.len() as u64)?;
                let is_code = segment.permissions().executable();
                Some(Segment { address, offset: segment.file_range().0, bytes, is_code })
            })
            .collect();
        Ok(Self { bytes, object, segments })
    }

    pub fn machine(&self) -> Option<Machine> {
        match self.object.architecture() {
            Architecture::X86_64 => Some(Machine::X86_64),
            Architecture::Aarch64 => Some(Machine::Aarch64),
            _ => None,
        }
    }

    pub fn is_go(&self) -> bool {
        [".go.buildinfo", ".note.go.buildid", ".gopclntab"].iter().any(|name| self.has_section(name))
    }

    pub fn build_id(&self) -> Option<&'static [u8]> {
        self.object.build_id().ok().flatten().filter(|id| !id.is_empty())
    }

    /// Text that differs between builds.
    pub fn build(&self) -> String {
        if let Some(id) = self.build_id() {
            return id.iter().take(64).map(|byte| format!("{byte:02x}")).collect();
        }
        let code = || self.segments.iter().filter(|segment| segment.is_code).map(|segment| segment.bytes);
        let mut digest = crc32fast::Hasher::new();
        match self.section(".note.go.buildid") {
            // Itself a hash of the contents, and far less to read.
            Some((_, note)) => digest.update(note),
            None => code().for_each(|bytes| digest.update(bytes)),
        }
        format!("{:08x}{:08x}", digest.finalize(), code().map(<[u8]>::len).sum::<usize>())
    }

    /// The address at which the file's first mapping starts.
    pub fn base_address(&self) -> u64 {
        // SAFETY: it only reads a constant of the system.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        self.segments.first().map_or(0, |segment| segment.address & !(page_size - 1))
    }

    pub fn address_of(&self, FileOffset(offset): FileOffset) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let within =
                offset.checked_sub(segment.offset).filter(|&within| within < segment.bytes.len() as u64)?;
            Some(segment.address + within)
        })
    }

    pub fn offset_of(&self, address: u64) -> Option<FileOffset> {
        self.segment_at(address).map(|(segment, within)| FileOffset(segment.offset + within as u64))
    }

    /// Sorted, with ranges that touch joined.
    pub fn offset_ranges(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<FileOffset>> {
        let mut ranges: Vec<_> = ranges
            .into_iter()
            .filter_map(|range| {
                let start = self.offset_of(range.start)?;
                Some(start..FileOffset(start.0.checked_add(range.end.checked_sub(range.start)?)?))
            })
            .collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        ranges
    }

    /// From `address` to the end of its segment.
    pub fn data_from(&self, address: u64) -> Option<&'static [u8]> {
        self.segment_at(address).map(|(segment, within)| &segment.bytes[within..])
    }

    /// The same, if that segment is executable.
    pub fn code_from(&self, address: u64) -> Option<&'static [u8]> {
        self.segment_at(address).filter(|(segment, _)| segment.is_code)?;
        self.data_from(address)
    }

    pub fn code(&self, range: &Range<u64>) -> Option<&'static [u8]> {
        self.code_from(range.start)?.get(..range.end.checked_sub(range.start)? as usize)
    }

    pub fn read<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.data_from(address)?.first_chunk().copied()
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.find_section(name).is_some_and(|section| section.file_range().is_some_and(|(_, size)| size > 0))
    }

    /// A section's address and contents. A compressed one is inflated for good, so ask once.
    pub fn section(&self, name: &str) -> Option<(u64, &'static [u8])> {
        let section = self.find_section(name)?;
        let bytes = match section.uncompressed_data().ok()? {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => bytes.leak(),
        };
        (!bytes.is_empty()).then_some((section.address(), bytes))
    }

    fn find_section(&self, name: &str) -> Option<object::Section<'static, '_>> {
        // Older toolchains, Go's among them, rename the debug sections that they compress.
        let compressed =
            || self.object.section_by_name(&format!(".zdebug_{}", name.strip_prefix(".debug_")?));
        self.object.section_by_name(name).or_else(compressed)
    }

    fn segment_at(&self, address: u64) -> Option<(&Segment, usize)> {
        self.segments.iter().find_map(|segment| {
            let within = address.checked_sub(segment.address)? as usize;
            (within < segment.bytes.len()).then_some((segment, within))
        })
    }
}
