//! The agent's side: it asks the reader, and parses no file.

mod connection;
mod debug_file;
mod module;
mod pool;
mod target_file;

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use self::connection::{Connection, Question};
pub use self::module::{CodeMapping, Module};
use self::pool::Pool;
pub use self::target_file::open_in_root;
use crate::protocol::{Mapping, Request};
use crate::{
    Detail, Error, FileOffset, Location, MAX_FRAMES, MethodSource, PdbMethod, Place, StackFrame, StackSample,
    Storage, Survey, VariableName,
};

/// Answers questions about ELF files. Calls block, and take turns on one reader process, which starts
/// when it is needed and ends when it is idle. While a file holds that one up, another serves the other files.
#[derive(Debug)]
pub struct Symbols {
    readers: Arc<Pool>,
    timeout: Duration,
    idle: Duration,
}

impl Default for Symbols {
    fn default() -> Self {
        Self::new(Duration::from_secs(20), Duration::from_secs(5))
    }
}

impl Symbols {
    /// A request may take `timeout`, and the reader ends after `idle` without one.
    pub fn new(timeout: Duration, idle: Duration) -> Self {
        Self { readers: Arc::default(), timeout, idle }
    }

    /// The functions that match the glob `patterns`, and all markers.
    pub fn survey(&self, module: &Module, patterns: &[String]) -> Result<Survey, Error> {
        let mut survey: Survey =
            self.ask(Request::Survey { patterns: patterns.to_vec() }, &[module], None)?;
        survey.matched_patterns.retain(|&index| index < patterns.len());
        Ok(survey)
    }

    /// Names that `pattern` may be a slip for, best first, with their similarity from 0 to 1.
    pub fn names_near(&self, module: &Module, pattern: &str) -> Result<Vec<(String, f64)>, Error> {
        self.ask(Request::NamesNear { pattern: pattern.to_owned() }, &[module], None)
    }

    /// One location for each offset. Subtract 1 from a return address, to land in its call.
    pub fn locate(&self, module: &Module, offsets: &[FileOffset]) -> Result<Vec<Location>, Error> {
        self.locate_in(Detail::Source, module, offsets)
    }

    pub fn locate_in(
        &self,
        detail: Detail,
        module: &Module,
        offsets: &[FileOffset],
    ) -> Result<Vec<Location>, Error> {
        let request = Request::Locate { offsets: offsets.to_vec(), detail };
        let mut locations: Vec<Location> = self.ask(request, &[module], None)?;
        locations.resize_with(offsets.len(), Location::default);
        Ok(locations)
    }

    /// One answer for each address, from the perf map that `map` holds in place of an ELF file.
    pub fn locate_generated(&self, map: &Module, addresses: &[u64]) -> Result<Vec<Option<Place>>, Error> {
        let request = Request::LocateGenerated { addresses: addresses.to_vec() };
        let mut places: Vec<Option<Place>> = self.ask(request, &[map], None)?;
        places.resize(addresses.len(), None);
        Ok(places)
    }

    /// `file` holds a portable PDB in place of an ELF file. `None` if that is not the method's, or lacks its lines.
    pub fn method_source(&self, file: &Module, method: PdbMethod) -> Result<Option<MethodSource>, Error> {
        self.ask(Request::MethodSource { method }, &[file], None)
    }

    /// From DWARF, or for static data from the symbol table.
    pub fn name_variable(&self, module: &Module, storage: Storage) -> Result<Option<VariableName>, Error> {
        self.ask(Request::NameVariable { storage }, &[module], None)
    }

    /// The frames of a stack, innermost first.
    pub fn unwind(&self, mappings: &[CodeMapping], sample: &StackSample) -> Result<Vec<StackFrame>, Error> {
        let modules: Vec<&Module> = mappings.iter().map(|mapping| &*mapping.module).collect();
        let mappings = mappings
            .iter()
            .map(|code| Mapping { addresses: code.addresses.clone(), offset: code.offset })
            .collect();
        let request =
            Request::Unwind { mappings, pc: sample.pc, sp: sample.sp, registers: sample.registers.clone() };
        let mut frames: Vec<StackFrame> = self.ask(request, &modules, Some(&sample.stack))?;
        frames.truncate(MAX_FRAMES);
        Ok(frames)
    }

    /// For each raw name, of data or code, its distance from the start of the file's first mapping.
    pub fn symbol_offsets(&self, module: &Module, names: &[&str]) -> Result<Vec<Option<u64>>, Error> {
        let request = Request::SymbolOffsets { names: names.iter().map(|&name| name.to_owned()).collect() };
        let mut offsets: Vec<Option<u64>> = self.ask(request, &[module], None)?;
        offsets.resize(names.len(), None);
        Ok(offsets)
    }

    /// The pid of the reader that was last used, while it is idle.
    pub fn reader_pid(&self) -> Option<u32> {
        self.readers.idle_reader_pid()
    }

    fn ask<T: DeserializeOwned>(
        &self,
        request: Request,
        modules: &[&Module],
        attachment: Option<&[u8]>,
    ) -> Result<T, Error> {
        let mut turn = self.readers.wait_for_turn(modules);
        let (used, mut kept) = (turn.reader.take().filter(|used| !used.is_worn_out()), None);
        let note_file = |module: &Module| turn.note_file(module);
        let question =
            Question { request, attachment, modules, timeout: self.timeout, note_file: &note_file };
        let answer = match used.map(|used| used.ask(&question, &mut kept)) {
            // Earlier files may have used up its memory, so only a fresh reader's death counts.
            None | Some(Err(Error::Crashed { .. })) => {
                self.readers.end_unused_after(self.idle).map_err(Error::start)?;
                Connection::open(self.timeout)?.ask(&question, &mut kept)
            }
            Some(answer) => answer,
        };
        turn.reader = kept;
        answer
    }
}
