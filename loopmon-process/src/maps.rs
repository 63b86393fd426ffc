//! A process's mappings. Parsed here because file names are hostile: the procfs crate fails on one
//! that is not UTF-8, and panics on a short one that starts with `/SYSV`.

use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use loopmon_symbols::FileOffset;

use super::{Process, Thread};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub is_readable: bool,
    pub is_writable: bool,
    pub is_executable: bool,
    pub is_shared: bool,
    pub offset: u64,
    pub device: (u32, u32),
    /// 0 where no file is mapped.
    pub inode: u64,
    /// A path, a name in brackets, or empty.
    pub name: PathBuf,
}

/// A file as the mappings name it. On overlayfs and btrfs, `stat` can give other numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MappedFile {
    device: (u32, u32),
    inode: u64,
}

impl Mapping {
    pub fn file_offset(&self, address: u64) -> FileOffset {
        FileOffset(address - self.addresses.start + self.offset)
    }

    pub fn is_file_code(&self) -> bool {
        self.is_executable && self.inode != 0 && !self.is_shared
    }

    /// ZGC keeps Java's heap in a file without a name, so that it can map the same memory at other addresses.
    /// The mapping is shared, but with no other process, and the file has no holes where it is mapped.
    pub fn is_private_heap(&self) -> bool {
        const FILES: [&str; 2] = ["memfd:java_heap", "java_heap."];
        let is_heap = |name: String| FILES.iter().any(|start| name.starts_with(start));
        self.is_shared
            && self.name.as_os_str().as_bytes().ends_with(b" (deleted)")
            && self.module_name().is_some_and(is_heap)
    }

    pub fn file(&self) -> MappedFile {
        MappedFile { device: self.device, inode: self.inode }
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.as_os_str() == name
    }

    /// The file's name without its folder.
    pub fn module_name(&self) -> Option<String> {
        let name = self.name.file_name()?.to_string_lossy();
        Some(super::without_deleted(&name).to_owned())
    }
}

/// In address order.
#[derive(Clone, Debug, Default)]
pub struct Maps(pub Vec<Mapping>);

impl Maps {
    pub(super) fn parse(text: &[u8]) -> Self {
        Self(text.split(|&byte| byte == b'\n').filter_map(parse_line).collect())
    }

    pub fn at(&self, address: u64) -> Option<&Mapping> {
        let index = self.0.partition_point(|mapping| mapping.addresses.end <= address);
        self.0.get(index).filter(|mapping| mapping.addresses.contains(&address))
    }

    /// Where the loader put the first segment of the file that `part` maps: the start of the file that lies
    /// closest below some of its code. A program may map parts of a file again elsewhere, as V8 does its builtins.
    pub fn load_address(&self, part: &Mapping) -> Option<u64> {
        let is_same = |mapping: &&Mapping| (mapping.device, mapping.inode) == (part.device, part.inode);
        let mut start = None;
        let candidates = self.0.iter().filter(is_same).filter_map(|mapping| {
            start = if mapping.offset == 0 { Some(mapping.addresses.start) } else { start };
            Some((mapping.addresses.start - start?, start?)).filter(|_| mapping.is_executable)
        });
        candidates.min().map(|(_, start)| start)
    }
}

impl Process {
    /// The bytes that it has mapped, and its page faults so far. They are far cheaper to read than the mappings.
    pub fn size_and_faults(&self) -> io::Result<(u64, u64)> {
        let stat = self.stat()?;
        // Once the main thread has exited, only another shows the size.
        let size = if stat.vsize > 0 { stat.vsize } else { self.live_thread()?.stat()?.vsize };
        Ok((size, stat.minflt + stat.majflt))
    }
}

impl Thread<'_> {
    pub fn maps(&self) -> io::Result<Maps> {
        Ok(Maps::parse(&self.read("maps")?))
    }
}

fn parse_line(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    let access = text()?;
    let offset = hex(text()?)?;
    let (major, minor) = text()?.split_once(':')?;
    Some(Mapping {
        addresses: hex(start)?..hex(end)?,
        is_readable: access.contains('r'),
        is_writable: access.contains('w'),
        is_executable: access.contains('x'),
        is_shared: access.contains('s'),
        offset,
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode: text()?.parse().ok()?,
        name: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostile_name_is_only_a_name() {
        let mapping = parse_line(b"1000-3000 r-xp 00002000 fe:01 42     /SYSV/a b\xff (deleted)").unwrap();
        assert_eq!(mapping.module_name().unwrap(), "a b\u{fffd}");
        assert_eq!(mapping.file_offset(0x1010), FileOffset(0x2010));
        assert!(mapping.is_file_code());
    }

    #[test]
    fn an_address_in_a_gap_has_no_mapping() {
        let lines = [&b"1000-2000 rw-p 00000000 00:00 0 "[..], b"4000-5000 rw-s 00000000 00:01 7 /x"];
        let maps = Maps(lines.into_iter().filter_map(parse_line).collect());
        assert_eq!(
            [0xfff, 0x1fff, 0x2000, 0x4000].map(|at| maps.at(at).map(|m| m.inode)),
            [None, Some(0), None, Some(7)]
        );
    }

    #[test]
    fn a_second_copy_of_some_code_does_not_move_its_file() {
        let lines = [
            &b"10000-11000 r-xp 00003000 fe:01 42 /libnode.so"[..],
            b"20000-29000 r--p 00000000 fe:01 42 /libnode.so",
            b"30000-31000 r-xp 00003000 fe:01 42 /libnode.so",
            b"50000-52000 r--p 00000000 fe:01 42 /libnode.so",
            b"52000-58000 r-xp 00002000 fe:01 42 /libnode.so",
            b"70000-71000 r-xp 00003000 fe:01 42 /libnode.so",
        ];
        let maps = Maps(lines.into_iter().filter_map(parse_line).collect());
        assert_eq!(maps.load_address(&maps.0[0]), Some(0x50000));
    }
}
