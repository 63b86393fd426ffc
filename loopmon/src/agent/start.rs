//! Starts a watch: finds its processes, checks its functions, and puts the probes in place.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::catalogue::{Catalogue, Surveyed};
use super::coverage::MOST_PROBES;
use super::member::Member;
use super::{Agent, Launch, Watch};
use crate::model::{Event, Pid, Policy};
use crate::probe::Timed;
use crate::process::{Process, descendants};

const MOST_SUGGESTIONS: usize = 3;

pub struct WatchSpec {
    pub name: String,
    /// Globs of the functions to time.
    pub functions: Vec<String>,
    pub policy: Policy,
}

impl Agent {
    /// Watches running processes, with their present and future descendants.
    pub fn watch_processes(&mut self, spec: WatchSpec, roots: Vec<Process>) -> Result<()> {
        let watch = self.add_watch(spec);
        let root_pids: Vec<Pid> = roots.iter().map(Process::pid).collect();
        for root in roots {
            ensure!(!root.is_kernel_thread()?, "pid {} is a kernel thread, which has no program", root.pid());
            let is_itself = root.pid().0 == std::process::id().cast_signed();
            ensure!(!is_itself, "pid {} is loopmon itself; give the service's pid", root.pid());
            self.enrol(root, watch)?;
        }
        // Each round finds the children that were forked before their parent was enrolled.
        loop {
            let mut found = Vec::new();
            for root in root_pids.iter().filter_map(|pid| self.members.get(pid)) {
                found.extend(descendants(&root.process)?);
            }
            found.retain(|process| {
                self.core.probes.life.watch_of(process.pid()).is_none() && !is_ours(process)
            });
            if found.into_iter().filter_map(|process| self.enrol(process, watch).ok()).count() == 0 {
                break;
            }
        }

        let mut scans = Vec::new();
        for member in self.members.values().filter(|member| member.watch == watch) {
            match self.watches[watch as usize].catalogue.scan(&member.process) {
                Ok(files) => scans.push((member.process.pid(), files)),
                Err(_) if member.process.live_thread().is_err() => {}
                Err(error) => return Err(error),
            }
        }
        scans.sort_by_key(|(pid, _)| (!root_pids.contains(pid), *pid));
        self.begin(watch, scans)
    }

    /// Watches a command from its first instruction. The caller releases it afterwards.
    pub fn watch_launch(&mut self, spec: WatchSpec, launch: &Launch) -> Result<()> {
        let watch = self.add_watch(spec);
        self.enrol(Process::open(launch.pid())?, watch)?;
        let catalogue = &self.watches[watch as usize].catalogue;
        let files =
            launch.expected_files().iter().map(|file| catalogue.survey(file)).collect::<Result<_>>()?;
        self.with_member(launch.pid(), |member, _, _| member.await_exec());
        self.begin(watch, vec![(launch.pid(), files)])
    }

    fn add_watch(&mut self, spec: WatchSpec) -> u32 {
        self.watches.push(Watch {
            name: spec.name,
            policy: spec.policy,
            catalogue: Arc::new(Catalogue::new(spec.functions, self.core.symbols.clone())),
            rate_limiter: Default::default(),
            warnings: Default::default(),
        });
        self.watches.len() as u32 - 1
    }

    fn enrol(&mut self, process: Process, watch: u32) -> Result<()> {
        let member = Member::new(process, watch, &mut self.core)?;
        self.members.insert(member.process.pid(), member);
        Ok(())
    }

    /// Nothing is attached unless every pattern makes sense.
    fn begin(&mut self, watch_id: u32, scans: Vec<(Pid, Vec<Arc<Surveyed>>)>) -> Result<()> {
        let mut files: Vec<&Arc<Surveyed>> = Vec::new();
        for file in scans.iter().flat_map(|(_, files)| files) {
            if !files.iter().any(|known| Arc::ptr_eq(known, file)) {
                files.push(file);
            }
        }
        self.check_patterns(watch_id, &files)?;
        let watch = &mut self.watches[watch_id as usize];
        let timed: Vec<&Timed> = files.iter().flat_map(|file| file.timed(&mut self.core, watch)).collect();
        let probes: usize = timed.iter().map(|timed| timed.probe_count()).sum();
        ensure!(
            probes <= MOST_PROBES,
            "timing these {} functions takes {probes} probes, and the limit is {MOST_PROBES}; \
             give --function a narrower pattern",
            timed.len()
        );
        let functions: BTreeSet<_> =
            timed.iter().map(|timed| self.core.timings.key(timed.function).function.clone()).collect();

        let pids = scans.iter().map(|(pid, _)| *pid).collect();
        for (pid, files) in scans {
            self.with_member(pid, |member, core, watch| member.cover(files, core, watch));
        }
        self.core.outbox.event(Event::Ready { pids, functions: functions.into_iter().collect() });
        Ok(())
    }

    fn check_patterns(&mut self, watch_id: u32, files: &[&Arc<Surveyed>]) -> Result<()> {
        let Some(program) = files.first() else { return Ok(()) };
        let surveys = || files.iter().filter_map(|file| file.survey.as_ref().ok());
        // A file that is no ELF program is a script, which is bound to run something else.
        let may_load_code = program.survey.is_err() || surveys().any(|survey| survey.may_load_code);
        for (index, pattern) in self.watches[watch_id as usize].catalogue.patterns.iter().enumerate() {
            if surveys().any(|survey| survey.matched_patterns.contains(&index)) {
                continue;
            }
            let missing = format!("no function matches `{pattern}` in {} or its libraries", program.name());
            let near = self.names_near(pattern, files);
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
            self.core.outbox.warning(format!("{missing} ({remedy}). It will be timed if it is loaded later"));
        }
        Ok(())
    }

    fn names_near(&self, pattern: &str, files: &[&Arc<Surveyed>]) -> Vec<String> {
        let near = files.iter().filter_map(|file| self.core.symbols.names_near(&file.module, pattern).ok());
        let mut near: Vec<(String, f64)> = near.flatten().collect();
        near.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        near.dedup_by(|a, b| a.0 == b.0);
        near.into_iter().take(MOST_SUGGESTIONS).map(|(name, _)| name).collect()
    }
}

/// A watch of loopmon's own ancestor takes in neither loopmon nor its helpers.
fn is_ours(process: &Process) -> bool {
    let own_pid = std::process::id().cast_signed();
    process.pid().0 == own_pid || process.stat().is_ok_and(|stat| stat.ppid == own_pid)
}
