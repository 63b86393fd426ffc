//! What one watch can probe in each file. A file is surveyed once, however many processes map it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};
use loopmon_symbols::{Module, Survey, Symbols};

use crate::probe::Timed;
use crate::process::{ModuleId, Modules, Process};

pub struct Catalogue {
    pub patterns: Vec<String>,
    symbols: Arc<Symbols>,
    files: Mutex<HashMap<ModuleId, Arc<Surveyed>>>,
}

pub struct Surveyed {
    pub module: Module,
    /// Or why the file could not be read.
    pub survey: Result<Survey, String>,
    /// Filled in by the event loop, which gives out the functions' ids.
    pub timed: OnceLock<Vec<Timed>>,
}

/// The files that a process had mapped, or `None` if it was gone.
pub type Scan = Option<Vec<Arc<Surveyed>>>;

impl Catalogue {
    pub fn new(patterns: Vec<String>, symbols: Arc<Symbols>) -> Self {
        Self { patterns, symbols, files: Mutex::default() }
    }

    pub fn survey(&self, module: &Module) -> Result<Arc<Surveyed>> {
        let id = ModuleId::of(module)?;
        if let Some(known) = self.files().get(&id) {
            return Ok(known.clone());
        }
        let surveyed = Surveyed {
            survey: self.symbols.survey(module, &self.patterns).map_err(|error| error.to_string()),
            // Without its root, which would keep a container's mounts alive.
            module: Module { file: module.file.try_clone()?, path: module.path.clone(), root: None },
            timed: OnceLock::new(),
        };
        Ok(self.files().entry(id).or_insert(Arc::new(surveyed)).clone())
    }

    pub fn scan(&self, process: &Process) -> Result<Vec<Arc<Surveyed>>> {
        let modules = process.live_thread().and_then(Modules::of);
        let modules =
            modules.with_context(|| format!("cannot read the mappings of pid {}", process.pid()))?;
        modules.files().into_iter().map(|module| self.survey(module)).collect()
    }

    /// An open descriptor would keep a deleted file's space in use.
    pub fn forget_unused(&self) {
        self.files().retain(|_, file| Arc::strong_count(file) > 1);
    }

    fn files(&self) -> std::sync::MutexGuard<'_, HashMap<ModuleId, Arc<Surveyed>>> {
        self.files.lock().expect("nothing panics under this lock")
    }
}

impl Surveyed {
    pub fn name(&self) -> String {
        let name = self.module.path.file_name().unwrap_or_default().to_string_lossy();
        crate::process::without_deleted(&name).to_owned()
    }
}
