//! The files whose code a process has mapped.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use loopmon_symbols::{CodeMapping, FileOffset, Module, open_in_root};
use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::stat::{Mode, fstat};

use super::{Mapping, Maps, Thread, perf_map};

/// One version of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl ModuleId {
    pub fn of(module: &Module) -> io::Result<Self> {
        let file = module.file.metadata()?;
        let modified = (file.mtime(), file.mtime_nsec());
        Ok(Self { device: file.dev(), inode: file.ino(), size: file.size(), modified })
    }
}

impl Thread<'_> {
    /// Its `/tmp`, only as a handle, and with links resolved in its own root.
    pub fn temporary_folder(&self) -> io::Result<OwnedFd> {
        let root = self.process.open_with(self.path("root"), OFlag::O_PATH)?;
        let how = OpenHow::new()
            .flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC)
            .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
        Ok(openat2(root, "tmp", how)?)
    }

    /// A file that it maps, as code or not.
    pub fn open_mapped(&self, mapping: &Mapping) -> io::Result<Module> {
        let root = self.process.open_with(self.path("root"), OFlag::O_PATH)?;
        Ok(Module { file: open_mapped(*self, &root, mapping)?, path: mapping.name.clone(), root: None })
    }

    /// A file in the folder of one that it maps, if its user owns that or anyone may read it.
    pub fn open_beside(&self, mapping: &Mapping, name: &str) -> Option<Module> {
        let path = mapping.name.parent().filter(|_| mapping.inode != 0 && !name.contains('/'))?.join(name);
        let root = self.process.open_with(self.path("root"), OFlag::O_PATH).ok()?;
        Some(Module { file: open_in_root(root, &path, self.status().ok()?.euid)?, path, root: None })
    }

    /// Whether this file is its program.
    pub fn runs(&self, module: &Module) -> bool {
        let inode = |file: &File| file.metadata().ok().map(|status| (status.dev(), status.ino()));
        let program = self.process.open_with(self.path("exe"), OFlag::O_PATH).ok().map(File::from);
        program
            .and_then(|program| inode(&program))
            .is_some_and(|program| inode(&module.file) == Some(program))
    }
}

/// A process's mappings at one moment, with its code files open.
pub struct Modules {
    pub maps: Maps,
    pub code: Vec<CodeMapping>,
    /// Names the code that is in no file.
    pub perf_map: Option<Module>,
    /// Of the program that these belong to.
    pub exec_stamp: Vec<u8>,
}

impl Modules {
    /// A file that cannot be opened is left out, and its code goes unnamed.
    pub fn of(thread: Thread) -> io::Result<Self> {
        let exec_stamp = thread.exec_stamp().unwrap_or_default();
        let maps = thread.maps()?;
        let root = Arc::new(thread.process.open_with(thread.path("root"), OFlag::O_PATH)?);
        let mut opened = HashMap::new();
        let mut code = Vec::new();
        for mapping in maps.0.iter().filter(|mapping| mapping.is_file_code()) {
            let module = opened.entry((mapping.device, mapping.inode)).or_insert_with(|| {
                let file = open_mapped(thread, &root, mapping).ok()?;
                Some(Arc::new(Module { file, path: mapping.name.clone(), root: Some(root.clone()) }))
            });
            code.extend(module.clone().map(|module| CodeMapping {
                addresses: mapping.addresses.clone(),
                offset: FileOffset(mapping.offset),
                module,
            }));
        }
        Ok(Self { maps, code, perf_map: None, exec_stamp })
    }

    /// For a look, which may block: the target chooses what its `/tmp` is.
    pub fn with_perf_map(thread: Thread) -> io::Result<Self> {
        let (modules, root) =
            (Self::of(thread)?, thread.process.open_with(thread.path("root"), OFlag::O_PATH)?);
        Ok(Self { perf_map: perf_map::open(thread.process, &root, &modules.maps), ..modules })
    }

    pub fn at(&self, address: u64) -> Option<(&Arc<Module>, FileOffset)> {
        let mapping = self.code.iter().find(|mapping| mapping.addresses.contains(&address))?;
        Some((&mapping.module, FileOffset(address - mapping.addresses.start + mapping.offset.0)))
    }

    /// The first mapping of a file's code.
    pub fn mapping_of(&self, module: &Arc<Module>) -> Option<&Mapping> {
        let code = self.code.iter().find(|mapping| Arc::ptr_eq(&mapping.module, module))?;
        self.maps.at(code.addresses.start)
    }

    /// Where a file's first segment is mapped.
    pub fn load_address(&self, module: &Arc<Module>) -> Option<u64> {
        self.maps.load_address(self.mapping_of(module)?)
    }

    /// The writable parts of a file.
    pub fn data_of(&self, module: &Arc<Module>) -> Vec<Range<u64>> {
        let first = self.load_address(module).and_then(|address| self.maps.at(address));
        let is_data = |mapping: &&Mapping| {
            mapping.is_writable
                && first.is_some_and(|first| (first.device, first.inode) == (mapping.device, mapping.inode))
        };
        self.maps.0.iter().filter(is_data).map(|mapping| mapping.addresses.clone()).collect()
    }

    /// Every address at which the same byte of the same file is mapped as code.
    pub fn copies_of(&self, address: u64) -> Vec<u64> {
        let Some((module, offset)) = self.at(address) else { return Vec::new() };
        let copy = |mapping: &CodeMapping| {
            let address = mapping.addresses.start + offset.0.checked_sub(mapping.offset.0)?;
            (Arc::ptr_eq(&mapping.module, module) && mapping.addresses.contains(&address)).then_some(address)
        };
        self.code.iter().filter_map(copy).collect()
    }

    /// Each file once, in address order.
    pub fn files(&self) -> Vec<&Arc<Module>> {
        let mut files: Vec<&Arc<Module>> = Vec::new();
        for mapping in &self.code {
            if !files.iter().any(|file| Arc::ptr_eq(file, &mapping.module)) {
                files.push(&mapping.module);
            }
        }
        files
    }
}

/// `map_files` reaches a deleted or replaced file too, but takes a privilege that `check` does not need.
fn open_mapped(thread: Thread, root: &OwnedFd, mapping: &Mapping) -> io::Result<File> {
    let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
    let link =
        format!("/proc/{}/map_files/{:x}-{:x}", thread.tid, mapping.addresses.start, mapping.addresses.end);
    let handle = open(link.as_str(), flags, Mode::empty()).or_else(|_| {
        let handle =
            openat2(root, &mapping.name, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_IN_ROOT))?;
        let is_same = fstat(&handle)?.st_ino == mapping.inode;
        if is_same { Ok(handle) } else { Err(Errno::ESTALE) }
    })?;
    open_regular(&handle)
}

/// Opens an `O_PATH` handle for reading. Merely opening a device or a FIFO can act or block.
pub(super) fn open_regular(handle: &OwnedFd) -> io::Result<File> {
    if fstat(handle)?.st_mode & libc::S_IFMT != libc::S_IFREG {
        return Err(io::Error::other("not a regular file"));
    }
    let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    Ok(open(format!("/proc/self/fd/{}", handle.as_raw_fd()).as_str(), flags, Mode::empty())?.into())
}
