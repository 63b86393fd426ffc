//! What is particular to a language's runtime or an allocator, one file for each.
//!
//! This is knowledge of their bookkeeping, which would otherwise pass for progress. It can support an
//! inference, and never a proof. A program with none of them gets the general method.

mod malloc;

use std::sync::Arc;

use loopmon_replica::Knowledge;
use loopmon_symbols::{Module, Symbols};

use crate::process::{Modules, Thread};

#[derive(Default)]
pub struct Runtime {
    pub knowledge: Knowledge,
    pub owns_signal_handlers: bool,
    /// How the names of its own threads begin.
    helper_threads: &'static [&'static str],
}

/// Finds symbols in a process.
struct Linker<'a> {
    modules: &'a Modules,
    symbols: &'a Symbols,
}

impl Runtime {
    pub fn of(modules: &Modules, symbols: &Symbols) -> Self {
        let (linker, mut runtime) = (Linker { modules, symbols }, Self::default());
        malloc::add(&linker, &mut runtime);
        runtime
    }

    /// A collector's or a compiler's thread is never the culprit, and never what the program waits for.
    pub fn is_helper(&self, thread: Thread) -> bool {
        !self.helper_threads.is_empty()
            && thread.name().is_ok_and(|name| self.helper_threads.iter().any(|start| name.starts_with(start)))
    }
}

impl Linker<'_> {
    /// The program itself, and the libraries whose file names begin in one of these ways.
    fn program_and(&self, libraries: &[&str]) -> Vec<&Arc<Module>> {
        let is_wanted = |module: &Module| {
            let name = module.path.file_name().unwrap_or_default().to_string_lossy();
            !name.contains(".so") || libraries.iter().any(|start| name.starts_with(start))
        };
        self.modules.files().into_iter().filter(|module| is_wanted(module)).collect()
    }

    fn addresses(&self, module: &Arc<Module>, names: &[&str]) -> Vec<Option<u64>> {
        let offsets = self.symbols.symbol_offsets(module, names).unwrap_or_else(|_| vec![None; names.len()]);
        offsets.into_iter().map(|offset| self.modules.load_address(module)?.checked_add(offset?)).collect()
    }
}
