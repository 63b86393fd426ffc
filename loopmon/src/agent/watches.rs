//! Starts, changes and ends watches.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use wildmatch::WildMatch;

use super::watch::Watch;
use super::{Agent, Prepared};
use crate::model::{Event, Hooks, Origin, Pid, Target, WatchId, WatchSpec};
use crate::process::Process;

const MOST_WATCHES: usize = 1000;

impl Agent {
    /// Returns once the probes are in place.
    pub fn start_watch(&mut self, prepared: Prepared, origin: Origin) -> WatchId {
        self.last_watch += 1;
        self.start_watches(vec![(self.last_watch, origin, prepared)]);
        self.last_watch
    }

    /// The caller releases the command afterwards.
    pub fn watch_launch(&mut self, prepared: Prepared, launched: Pid) -> WatchId {
        let id = self.start_watch(prepared, Origin::Foreground);
        self.with_member(launched, |member, _, _| member.await_exec());
        id
    }

    pub fn attach(&mut self, prepared: Prepared) -> Result<WatchId> {
        ensure!(
            self.watches.len() < MOST_WATCHES,
            "the agent has {MOST_WATCHES} watches, which is its limit"
        );
        let target = &prepared.spec.target;
        let overlaps = |other: &Target| match (target, other) {
            (Target::Processes(new), Target::Processes(old)) => new.iter().any(|root| old.contains(root)),
            _ => target == other,
        };
        if let Some((id, watch)) = self.watches.iter().find(|(_, watch)| overlaps(&watch.spec.target)) {
            bail!("watch {id} ({}) already has {}; detach it first", watch.spec.name, watch.spec.target);
        }
        let id = self.start_watch(prepared, Origin::Attached);
        self.save_attached();
        Ok(id)
    }

    pub fn detach(&mut self, id: WatchId) -> Result<WatchSpec> {
        let watch = self
            .watches
            .get(&id)
            .with_context(|| format!("there is no watch {id}; `loopmon status` lists them"))?;
        let spec = watch.spec.clone();
        ensure!(
            watch.origin == Origin::Attached,
            "watch {id} ({}) comes from the configuration; remove it there, and reload the agent",
            spec.name
        );
        self.end_watch(id);
        self.start_watches(Vec::new());
        self.save_attached();
        Ok(spec)
    }

    /// For a daemon, before anything else: it goes on without watches, and keeps those that were attached.
    pub fn restore(&mut self, attached: Vec<(WatchId, Prepared)>, last_id: WatchId) {
        (self.is_daemon, self.last_watch) = (true, last_id);
        self.outlast_watches();
        self.start_watches(
            attached.into_iter().map(|(id, prepared)| (id, Origin::Attached, prepared)).collect(),
        );
    }

    /// A watch whose name, target and functions stay the same keeps its processes and incidents.
    pub fn configure(&mut self, mut wanted: Vec<Prepared>, never: Vec<WildMatch>, hooks: Hooks) {
        (self.core.never, self.core.hooks) = (never, hooks);
        let mut unwanted = Vec::new();
        for (&id, watch) in self.watches.iter_mut().filter(|(_, watch)| watch.origin == Origin::Configuration)
        {
            let old = &watch.spec;
            let is_same = |new: &WatchSpec| {
                (&new.name, &new.target, &new.functions) == (&old.name, &old.target, &old.functions)
            };
            match wanted.iter().position(|prepared| is_same(&prepared.spec)) {
                Some(index) => watch.spec = wanted.remove(index).spec,
                None => unwanted.push(id),
            }
        }
        unwanted.into_iter().for_each(|id| self.end_watch(id));
        let ids = self.last_watch + 1..;
        self.last_watch += wanted.len() as WatchId;
        self.start_watches(
            ids.zip(wanted).map(|(id, prepared)| (id, Origin::Configuration, prepared)).collect(),
        );
    }

    pub fn note_reload(&mut self, refusal: Option<String>) {
        match &refusal {
            Some(why) => self.core.outbox.warning(format!("{why}. The old configuration stays in force")),
            None => self.core.outbox.event(Event::Reloaded),
        }
        self.refused_config = refusal;
    }

    /// All at once, so that no process falls to a wider watch first.
    fn start_watches(&mut self, new: Vec<(WatchId, Origin, Prepared)>) {
        for (id, origin, prepared) in &new {
            self.watches.insert(*id, Watch::new(prepared.spec.clone(), *origin, prepared.catalogue.clone()));
        }
        self.core
            .probes
            .life
            .hear_of_strangers(self.watches.values().any(|watch| watch.spec.target.is_standing()));
        self.place_all();
        for (id, _, prepared) in new {
            self.announce(id, prepared);
        }
    }

    fn announce(&mut self, id: WatchId, prepared: Prepared) {
        let watch = self.watches.get_mut(&id).expect("it was just added");
        let mut functions = BTreeSet::new();
        for file in prepared.files() {
            for timed in file.timed(&mut self.core, watch) {
                functions.insert(self.core.timings.key(timed.function).function.clone());
            }
        }
        for (pid, files) in prepared.scans {
            if let Some(member) = self.members.get_mut(&pid).filter(|member| member.watch == id) {
                member.cover(files, &mut self.core, watch);
            }
        }
        prepared.warnings.into_iter().for_each(|warning| self.core.outbox.warning(warning));
        let (watch, functions) = (prepared.spec.name, functions.into_iter().collect());
        self.core.outbox.event(Event::Ready { watch, pids: self.pids_of(id), functions });
    }

    pub(super) fn pids_of(&self, id: WatchId) -> Vec<Pid> {
        let mut pids: Vec<Pid> =
            self.members.iter().filter(|(_, member)| member.watch == id).map(|(&pid, _)| pid).collect();
        pids.sort();
        pids
    }

    pub fn processes_of(&self, id: WatchId) -> Vec<Arc<Process>> {
        self.pids_of(id).iter().map(|pid| self.members[pid].process.clone()).collect()
    }

    fn end_watch(&mut self, id: WatchId) {
        self.watches.remove(&id);
        self.pids_of(id).into_iter().for_each(|pid| self.release(pid));
    }

    /// A watch of particular processes ends with the last of their descendants.
    pub(super) fn retire_spent_watches(&mut self) {
        if self.watches.values().all(|watch| watch.spec.target.is_standing()) {
            return;
        }
        let mut in_use: BTreeSet<WatchId> = self.members.values().map(|member| member.watch).collect();
        let is_spent = |id: &WatchId, watch: &Watch, in_use: &BTreeSet<_>| {
            !watch.spec.target.is_standing() && !in_use.contains(id)
        };
        if self.watches.iter().any(|(id, watch)| is_spent(id, watch, &in_use)) {
            // A parent's forks are told before its exit, but may not have been read yet.
            self.take_life_events();
            in_use.extend(
                self.members
                    .keys()
                    .chain(self.newcomers.keys())
                    .filter_map(|&pid| self.core.probes.life.watch_of(pid)),
            );
            let count = self.watches.len();
            self.watches.retain(|id, watch| !is_spent(id, watch, &in_use));
            if self.is_daemon && self.watches.len() < count {
                self.save_attached();
            }
        }
    }

    /// The descendants of an attached process that has exited take its place, so that a restart finds them.
    pub(super) fn pass_on_attachments(&mut self) {
        let mut has_changed = false;
        for (&id, watch) in self.watches.iter_mut().filter(|(_, watch)| watch.origin == Origin::Attached) {
            let Target::Processes(roots) = &mut watch.spec.target else { continue };
            if roots.iter().any(|root| !self.members.contains_key(&root.pid)) {
                let is_member = |pid| self.members.get(&pid).is_some_and(|member| member.watch == id);
                let members = self.members.values().filter(|member| member.watch == id);
                let heirs = members
                    .filter(|member| member.process.stat().is_ok_and(|stat| !is_member(Pid(stat.ppid))));
                *roots = heirs.filter_map(|heir| heir.process.identity().ok()).collect();
                has_changed = true;
            }
        }
        if has_changed {
            self.save_attached();
        }
    }

    fn save_attached(&mut self) {
        let attached = self.watches.iter().filter(|(_, watch)| watch.origin == Origin::Attached);
        self.core.recorder.save_watches(attached.map(|(&id, watch)| (id, watch.spec.clone())).collect());
        self.core.pass_on_store_warnings();
    }
}
