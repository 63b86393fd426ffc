//! A file with its tables.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use object::{Object, ObjectSymbol};

use super::cfi::{Fde, FrameTable};
use super::dwarf::DebugInfo;
use super::elf::Elf;
use super::go::{GoFunction, GoTable};
use super::noreturn;
use super::symbols::SymbolTable;
use crate::agent::Agent;
use crate::protocol::{DebugFolder, Wanted};

pub(crate) struct Binary {
    pub elf: Elf,
    agent: Rc<Agent>,
    /// What the current request calls this file.
    module: Cell<usize>,
    debug_file: OnceCell<Option<Elf>>,
    symbols: OnceCell<SymbolTable>,
    /// The addresses of what it exports, and of all that it defines, by name.
    pub addresses: [OnceCell<HashMap<&'static str, u64>>; 2],
    go: OnceCell<Option<GoTable>>,
    eh_frame: OnceCell<Option<FrameTable>>,
    debug_frame: OnceCell<Option<FrameTable>>,
    debug_info: OnceCell<Option<DebugInfo>>,
    /// The slots of the global offset table that hold functions that never return.
    noreturn_slots: OnceCell<HashSet<u64>>,
    /// Whether a call to an address never returns, for those worked out so far.
    pub noreturn_targets: RefCell<HashMap<u64, bool>>,
    /// The stack's depth at an address, for those worked out so far.
    pub fixed_depths: RefCell<HashMap<u64, Option<u64>>>,
}

impl Binary {
    pub fn new(elf: Elf, agent: Rc<Agent>) -> Self {
        Self {
            elf,
            agent,
            module: Cell::new(0),
            debug_file: OnceCell::new(),
            symbols: OnceCell::new(),
            addresses: Default::default(),
            go: OnceCell::new(),
            eh_frame: OnceCell::new(),
            debug_frame: OnceCell::new(),
            debug_info: OnceCell::new(),
            noreturn_slots: OnceCell::new(),
            noreturn_targets: RefCell::default(),
            fixed_depths: RefCell::default(),
        }
    }

    pub fn set_module(&self, module: usize) {
        self.module.set(module);
    }

    /// The file that holds the full symbol table: this one, or its separate debug file.
    pub fn symbol_file(&self) -> Option<&Elf> {
        self.file_with(".symtab")
    }

    pub fn symbols(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| SymbolTable::read(&self.elf, self.symbol_file(), self.go()))
    }

    pub fn go(&self) -> Option<&GoTable> {
        self.go.get_or_init(|| GoTable::find(&self.elf)).as_ref()
    }

    pub fn go_function(&self, address: u64) -> Option<GoFunction<'_>> {
        self.go()?.function_at(address)
    }

    /// A JVM's is left unread. It takes 600 MB, and has no line of the program that the JVM runs.
    pub fn debug_info(&self) -> Option<&DebugInfo> {
        let is_jvm =
            || self.elf.object.dynamic_symbols().any(|symbol| symbol.name() == Ok("gHotSpotVMStructs"));
        let load = || DebugInfo::load(self.file_with(".debug_info").filter(|_| !is_jvm())?);
        self.debug_info.get_or_init(load).as_ref()
    }

    pub fn fde(&self, address: u64) -> Option<Fde<'_>> {
        let usual = self.eh_frame.get_or_init(|| FrameTable::eh_frame(&self.elf));
        usual.as_ref().and_then(|table| table.find(address)).or_else(|| {
            let load = || FrameTable::debug_frame(self.file_with(".debug_frame")?);
            self.debug_frame.get_or_init(load).as_ref()?.find(address)
        })
    }

    /// The contiguous piece of a function that holds `address`: its body, or a cold part.
    pub fn piece(&self, address: u64) -> Option<Range<u64>> {
        match self.symbols().covering(address) {
            Some(symbol) => Some(symbol.range()),
            None => self.fde(address).map(|fde| fde.range()),
        }
    }

    pub fn is_noreturn_slot(&self, slot: u64) -> bool {
        self.noreturn_slots.get_or_init(|| noreturn::slots(&self.elf)).contains(&slot)
    }

    fn file_with(&self, section: &str) -> Option<&Elf> {
        if self.elf.has_section(section) {
            return Some(&self.elf);
        }
        self.debug_file
            .get_or_init(|| self.find_debug_file())
            .as_ref()
            .filter(|file| file.has_section(section))
    }

    /// Another build's symbols would put breakpoints in mid-instruction, so each candidate is verified.
    fn find_debug_file(&self) -> Option<Elf> {
        let open = |wanted| {
            let (id, fd) = self.agent.borrow(self.module.get(), wanted)?;
            Elf::map(&fd, id.size).ok()
        };
        let build_id = self.elf.build_id();
        let by_id = build_id.and_then(|id| open(Wanted::DebugByBuildId(id.to_vec())));
        by_id.filter(|file| file.build_id() == build_id).or_else(|| {
            let (name, checksum) = self.elf.object.gnu_debuglink().ok()??;
            let name = str::from_utf8(name).ok()?;
            [DebugFolder::Beside, DebugFolder::Hidden, DebugFolder::Global]
                .into_iter()
                .filter_map(|folder| open(Wanted::DebugByLink { name: name.to_owned(), folder }))
                // A link may share the stripped file's name, and so find that file itself.
                .filter(|file| file.has_section(".symtab") || file.has_section(".debug_info"))
                .find(|file| match build_id.zip(file.build_id()) {
                    Some((ours, theirs)) => ours == theirs,
                    None => crc32fast::hash(file.bytes) == checksum,
                })
        })
    }
}
