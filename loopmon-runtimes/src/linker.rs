//! Finds a runtime's functions and data in a process.

use std::ops::Range;
use std::sync::Arc;

use loopmon_symbols::{Detail, FileOffset, Module, Symbols};

use loopmon_process::{Memory, Modules, Thread};

pub struct Linker<'a> {
    /// Any live thread of the process.
    pub thread: Thread<'a>,
    pub modules: &'a Modules,
    pub symbols: &'a Symbols,
    pub memory: Memory,
}

fn file_name(module: &Module) -> std::borrow::Cow<'_, str> {
    module.path.file_name().unwrap_or_default().to_string_lossy()
}

impl<'a> Linker<'a> {
    pub fn new(thread: Thread<'a>, modules: &'a Modules, symbols: &'a Symbols) -> std::io::Result<Self> {
        Ok(Self { thread, modules, symbols, memory: thread.memory()? })
    }

    /// Those whose file names begin in one of these ways.
    pub fn libraries(&self, names: &[&str]) -> Vec<&Arc<Module>> {
        let is_wanted =
            |module: &&Arc<Module>| names.iter().any(|start| file_name(module).starts_with(start));
        self.modules.files().into_iter().filter(is_wanted).collect()
    }

    /// The program itself, and those libraries.
    pub fn program_and(&self, names: &[&str]) -> Vec<&Arc<Module>> {
        let is_library = |name: &str| name.contains(".so") || name.contains(".dll");
        let programs = self.modules.files().into_iter().filter(|module| !is_library(&file_name(module)));
        programs.chain(self.libraries(names)).collect()
    }

    pub fn addresses(&self, module: &Arc<Module>, names: &[&str]) -> Vec<Option<u64>> {
        let mut offsets = self.symbols.symbol_offsets(module, names).unwrap_or_default();
        offsets.resize(names.len(), None);
        offsets.into_iter().map(|offset| self.modules.load_address(module)?.checked_add(offset?)).collect()
    }

    /// The function that starts at `entry`, to within a kilobyte.
    pub fn function_at(&self, module: &Module, entry: u64) -> Option<Range<u64>> {
        const STEP: u64 = 1 << 10;
        const LONGEST: u64 = 256 << 10;
        let (_, start) = self.modules.at(entry)?;
        let offsets: Vec<_> =
            (0..LONGEST).step_by(STEP as usize).map(|within| FileOffset(start.0 + within)).collect();
        let locations = self.symbols.locate_in(Detail::Symbol, module, &offsets).ok()?;
        let steps =
            locations.iter().take_while(|location| location.function_start == Some(start)).count() as u64;
        Some(entry..entry + steps.saturating_sub(1) * STEP)
    }

    /// As many as can be read.
    pub fn words(&self, address: u64, bytes: usize) -> Vec<u64> {
        let mut words = vec![0; bytes / 8];
        let read = self.memory.read(address, bytemuck::cast_slice_mut(&mut words)).unwrap_or(0);
        words.truncate(read / 8);
        words
    }

    /// Whether the program, or a library whose name begins with `library`, has this symbol.
    pub fn exports(&self, library: &str, symbol: &str) -> bool {
        self.program_and(&[library]).into_iter().any(|module| self.addresses(module, &[symbol])[0].is_some())
    }
}
