//! The slow part of starting a watch: finding its processes, reading their files and checking its
//! functions. It runs off the event loop, and touches nothing.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use loopmon_symbols::Symbols;

use super::tracker::{Catalogue, MOST_PROBES, Surveyed};
use super::{Launch, Remote};
use crate::model::{Pid, Target, WatchSpec};
use crate::process::{Selector, check_vacant};

const MOST_SUGGESTIONS: usize = 3;

pub struct Prepared {
    pub spec: WatchSpec,
    pub(super) catalogue: Arc<Catalogue>,
    /// The files of each process, parents first.
    pub(super) scans: Vec<(Pid, Vec<Arc<Surveyed>>)>,
    pub warnings: Vec<String>,
    /// What looks like the user's mistake.
    mistake: Option<anyhow::Error>,
}

impl Remote {
    pub fn prepare(&self, spec: WatchSpec) -> Prepared {
        Prepared::of(spec, &self.symbols)
    }

    /// For a command that is to be watched from its first instruction.
    pub fn prepare_launch(&self, spec: WatchSpec, launch: &Launch) -> Result<Prepared> {
        let mut prepared = Prepared::new(spec, &self.symbols);
        let files = launch.expected_files();
        let files = files.iter().map(|file| prepared.catalogue.survey(file)).collect::<Result<_>>()?;
        prepared.scans.push((launch.pid(), files));
        prepared.check(&self.symbols)?;
        Ok(prepared)
    }
}

impl Prepared {
    /// It needs no agent, so it can go on while one starts.
    pub fn of(spec: WatchSpec, symbols: &Arc<Symbols>) -> Self {
        let mut prepared = Self::new(spec, symbols);
        let scanned = if prepared.spec.target == Target::Host { Ok(()) } else { prepared.scan() };
        prepared.mistake = scanned.and_then(|()| prepared.check(symbols)).err();
        prepared
    }

    /// For another launch of the same command, whose files need not be read again. Warnings are given once.
    pub fn again(&mut self, launched: Pid, target: Target) -> Self {
        Self {
            spec: WatchSpec { target, ..self.spec.clone() },
            catalogue: self.catalogue.clone(),
            scans: vec![(launched, self.files())],
            warnings: std::mem::take(&mut self.warnings),
            mistake: None,
        }
    }

    /// For a user who is there to put it right.
    pub fn strictly(mut self) -> Result<Self> {
        self.mistake.take().map_or(Ok(self), Err)
    }

    /// For a watch that was written down. Its service may be installed or changed later.
    pub fn leniently(mut self) -> Self {
        let name = &self.spec.name;
        self.warnings.extend(self.mistake.take().map(|mistake| format!("watch {name}: {mistake:#}")));
        self
    }

    fn new(spec: WatchSpec, symbols: &Arc<Symbols>) -> Self {
        let catalogue = Arc::new(Catalogue::new(spec.functions.clone(), symbols.clone()));
        Self { spec, catalogue, scans: Vec::new(), warnings: Vec::new(), mistake: None }
    }

    fn scan(&mut self) -> Result<()> {
        let (target, processes) = (&self.spec.target, Selector::new(&self.spec.target).select()?);
        if processes.is_empty() {
            check_vacant(target)?;
            self.warnings.push(format!("{target} has no process yet; those that start will be watched"));
        }
        for process in processes {
            match self.catalogue.scan(&process) {
                Ok(files) => self.scans.push((process.pid(), files)),
                Err(_) if process.live_thread().is_err() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Each once, the first process's program first.
    pub(super) fn files(&self) -> Vec<Arc<Surveyed>> {
        let mut files: Vec<Arc<Surveyed>> = Vec::new();
        for file in self.scans.iter().flat_map(|(_, files)| files) {
            if !files.iter().any(|known| Arc::ptr_eq(known, file)) {
                files.push(file.clone());
            }
        }
        files
    }

    fn warn_of_idle_limit(&mut self, subject: &str) {
        if self.spec.policy.limit.is_some() && self.spec.functions.is_empty() && !self.spec.policy.requests {
            self.warnings.push(format!(
                "the limit applies only to timed calls, and nothing in {subject} is timed so far; give --requests, \
                 name a function to time, or mark one with LOOPMON_CALL"
            ));
        }
    }

    fn check(&mut self, symbols: &Symbols) -> Result<()> {
        let files = self.files();
        let Some(program) = files.first() else {
            self.warn_of_idle_limit(&self.spec.target.to_string());
            return Ok(());
        };
        let surveys = || files.iter().filter_map(|file| file.survey.as_ref().ok());
        // A file that is no ELF program is a script, which is bound to run something else.
        let may_load_code = program.survey.is_err() || surveys().any(|survey| survey.may_load_code);
        for (index, pattern) in self.catalogue.patterns.iter().enumerate() {
            if surveys().any(|survey| survey.matched_patterns.contains(&index)) {
                continue;
            }
            let missing = format!("no function matches `{pattern}` in {} or its libraries", program.name());
            let near = names_near(pattern, &files, symbols);
            if !near.is_empty() {
                bail!("{missing}; did you mean `{}`?", near.join("` or `"));
            }
            let remedy = match &program.survey {
                Ok(survey) if survey.is_stripped => {
                    "it is stripped: install its debug symbols, or leave --function out".into()
                }
                Ok(_) => "if the function was inlined, mark it with LOOPMON_CALL".into(),
                Err(why) => why.clone(),
            };
            ensure!(may_load_code, "{missing}; {remedy}");
            self.warnings.push(format!("{missing} ({remedy}). It will be timed if it is loaded later"));
        }
        if surveys().all(|survey| survey.scopes.is_empty()) {
            self.warn_of_idle_limit(&program.name());
        }
        let functions = || surveys().flat_map(|survey| &survey.functions);
        let probes: usize = functions().map(|function| 1 + function.exits.len()).sum();
        ensure!(
            probes <= MOST_PROBES,
            "timing these {} functions takes {probes} probes, and the limit is {MOST_PROBES}; \
             give --function a narrower pattern",
            functions().count()
        );
        Ok(())
    }
}

fn names_near(pattern: &str, files: &[Arc<Surveyed>], symbols: &Symbols) -> Vec<String> {
    let near = files.iter().filter_map(|file| symbols.names_near(&file.module, pattern).ok());
    let mut near: Vec<(String, f64)> = near.flatten().collect();
    near.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    near.dedup_by(|a, b| a.0 == b.0);
    near.into_iter().take(MOST_SUGGESTIONS).map(|(name, _)| name).collect()
}
