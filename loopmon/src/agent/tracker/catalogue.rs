//! What one watch can probe in each file. A file is surveyed once, however many processes map it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};
use loopmon_symbols::{Module, Survey, Symbols};

use crate::probe::{LeasedModule, NoLease, Timed};
use crate::process::{MappedFile, ModuleId, Modules, Process};

pub struct Catalogue {
    pub patterns: Vec<String>,
    symbols: Arc<Symbols>,
    files: Mutex<HashMap<ModuleId, Arc<Surveyed>>>,
}

pub struct Surveyed {
    pub module: LeasedModule,
    id: ModuleId,
    changed: (i64, i64),
    /// Known once a scan has met it.
    mapped_as: OnceLock<MappedFile>,
    /// Or why the file could not be read.
    pub survey: Result<Survey, String>,
    /// Filled in by the tracker, which gives out the functions' ids.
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
        let known = self.files().get(&id).cloned();
        if let Some(known) = known.as_ref().filter(|known| known.is_current()) {
            return Ok(known.clone());
        }
        // Without its root, which would keep a container's mounts alive.
        let mut leased = LeasedModule::new(Module {
            file: module.file.try_clone()?,
            path: module.path.clone(),
            root: None,
        });
        let changed = change_time(module)?;
        let survey = self.symbols.survey(module, &self.patterns).map_err(|error| error.to_string());
        if !survey.as_ref().is_ok_and(has_probes) {
            leased.release();
        }
        let (mapped_as, timed) = Default::default();
        let surveyed = Arc::new(Surveyed { module: leased, id, changed, mapped_as, survey, timed });

        let mut files = self.files();
        // Another thread may have been quicker.
        let entry = files.entry(id).or_insert_with(|| surveyed.clone());
        if known.is_some_and(|known| Arc::ptr_eq(&known, entry)) {
            *entry = surveyed;
        }
        Ok(entry.clone())
    }

    pub fn scan(&self, process: &Process) -> Result<Vec<Arc<Surveyed>>> {
        let modules = process.live_thread().and_then(Modules::of);
        let modules =
            modules.with_context(|| format!("cannot read the mappings of pid {}", process.pid()))?;
        let survey = |module| {
            let file = self.survey(Arc::as_ref(module))?;
            if let Some(mapping) = modules.mapping_of(module) {
                file.mapped_as.get_or_init(|| mapping.file());
            }
            Ok(file)
        };
        modules.files().into_iter().map(survey).collect()
    }

    /// As [`Self::scan`], but opens nothing if the process has just the `known` files, as they were.
    pub fn scan_again(&self, process: &Process, known: Vec<Arc<Surveyed>>) -> Result<Vec<Arc<Surveyed>>> {
        let maps = process.live_thread()?.maps()?;
        let code = maps.0.iter().filter(|mapping| mapping.is_file_code());
        let mapped: HashSet<_> = code.map(|mapping| Some(mapping.file())).collect();
        let is_same = mapped == known.iter().map(|file| file.mapped_as.get().copied()).collect()
            && known.iter().all(|file| file.is_current());
        if is_same { Ok(known) } else { self.scan(process) }
    }

    /// An open descriptor would keep a deleted file's space in use.
    pub fn forget_unused(&self) {
        self.files().retain(|_, file| Arc::strong_count(file) > 1);
    }

    fn files(&self) -> std::sync::MutexGuard<'_, HashMap<ModuleId, Arc<Surveyed>>> {
        self.files.lock().expect("nothing panics under this lock")
    }
}

fn has_probes(survey: &Survey) -> bool {
    !(survey.functions.is_empty() && survey.scopes.is_empty() && survey.variables.is_empty())
}

fn change_time(module: &Module) -> io::Result<(i64, i64)> {
    module.file.metadata().map(|status| (status.ctime(), status.ctime_nsec()))
}

impl Surveyed {
    /// A copy can keep a file's size and time of modification. A lease shows that all the same, and so
    /// does the time of the last change, which a mere rename moves too.
    fn is_current(&self) -> bool {
        let is_unwritten = match self.module.refusal() {
            None => !self.module.is_broken(),
            Some(_) => change_time(&self.module).is_ok_and(|changed| changed == self.changed),
        };
        is_unwritten
            && ModuleId::of(&self.module).is_ok_and(|id| id == self.id)
            && !self.module.could_be_leased_now()
    }

    /// It has no probes because of a writer, who may have finished by now.
    pub fn has_met_writer(&self) -> bool {
        self.module.is_broken() || self.module.refusal() == Some(NoLease::BeingWritten)
    }

    pub fn name(&self) -> String {
        let name = self.module.path.file_name().unwrap_or_default().to_string_lossy();
        crate::process::without_deleted(&name).to_owned()
    }
}
