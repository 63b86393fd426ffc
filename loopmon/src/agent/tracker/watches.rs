//! Starts, changes and ends watches.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use loopmon_core::Input;

use super::watch::Watch;
use super::{Services, Tracker, on_wakeup};
use crate::agent::Prepared;
use crate::model::{Event, Origin, Pid, Target, WatchId, WatchSpec};
use crate::process::Process;

const MOST_WATCHES: usize = 1000;

impl Tracker {
    /// Returns once the probes are in place.
    pub fn start_watch(&mut self, prepared: Prepared, origin: Origin) -> WatchId {
        self.last_watch += 1;
        self.start_watches(vec![(self.last_watch, origin, prepared)]);
        self.last_watch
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
        self.start_watches(
            attached.into_iter().map(|(id, prepared)| (id, Origin::Attached, prepared)).collect(),
        );
    }

    /// A watch whose name, target and functions stay the same keeps its processes and incidents.
    pub fn configure(&mut self, mut wanted: Vec<Prepared>) {
        let mut unwanted = Vec::new();
        for (&id, watch) in self.watches.iter_mut().filter(|(_, watch)| watch.origin == Origin::Configuration)
        {
            let old = &watch.spec;
            let is_same = |new: &WatchSpec| {
                (&new.name, &new.target, &new.functions) == (&old.name, &old.target, &old.functions)
            };
            match wanted.iter().position(|prepared| is_same(&prepared.spec)) {
                Some(index) => {
                    watch.spec = wanted.remove(index).spec;
                    watch.announce(id, &mut self.services);
                }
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

    /// All at once, so that no process falls to a wider watch first.
    fn start_watches(&mut self, new: Vec<(WatchId, Origin, Prepared)>) {
        for (id, origin, prepared) in &new {
            let mut watch = Watch::new(prepared.spec.clone(), *origin, prepared.catalogue.clone());
            watch.recall(&mut self.services);
            watch.announce(*id, &mut self.services);
            self.watches.insert(*id, watch);
        }
        self.services
            .probes
            .life
            .hear_of_strangers(self.watches.values().any(|watch| watch.spec.target.is_standing()));
        self.see_to_requests();
        self.place_all();
        // A milder policy must not wait for the new watches' probes.
        self.services.outbox.flush();
        for (id, _, prepared) in new {
            self.make_ready(id, prepared);
        }
    }

    /// Their probes are attached only while some watch wants them.
    fn see_to_requests(&mut self) {
        let Services { probes, epoll, outbox, .. } = &mut self.services;
        if !self.watches.values().any(|watch| watch.spec.policy.requests) {
            probes.traffic.stop();
        } else if let Err(error) = probes.traffic.start(epoll, on_wakeup()) {
            outbox.warning(format!("requests are not timed: {error:#}"));
        }
        for watched in self.processes.values_mut() {
            watched.set_interest(self.watches[&watched.watch].interest(), &mut self.services);
        }
    }

    fn make_ready(&mut self, id: WatchId, prepared: Prepared) {
        let watch = self.watches.get_mut(&id).expect("it was just added");
        let mut functions = BTreeSet::new();
        for file in prepared.files() {
            for timed in file.timed(&mut self.services, watch) {
                functions.insert(self.services.timings.key(timed.function).function.clone());
            }
        }
        for (pid, files) in prepared.scans {
            if let Some(watched) = self.processes.get_mut(&pid).filter(|watched| watched.watch == id) {
                watched.cover(files, &mut self.services, watch);
            }
        }
        prepared.warnings.into_iter().for_each(|warning| self.services.outbox.warning(warning));
        let (watch, functions) = (prepared.spec.name, functions.into_iter().collect());
        self.services.outbox.event(Event::Ready { watch, pids: self.pids_of(id), functions });
    }

    pub(super) fn pids_of(&self, id: WatchId) -> Vec<Pid> {
        let mut pids: Vec<Pid> =
            self.processes.iter().filter(|(_, watched)| watched.watch == id).map(|(&pid, _)| pid).collect();
        pids.sort();
        pids
    }

    pub fn processes_of(&self, id: WatchId) -> Vec<Arc<Process>> {
        self.pids_of(id).iter().map(|pid| self.processes[pid].process.clone()).collect()
    }

    fn end_watch(&mut self, id: WatchId) {
        self.watches.remove(&id);
        self.pids_of(id).into_iter().for_each(|pid| self.release(pid));
        self.services.outbox.input(Input::WatchEnded(id));
    }

    /// A watch of particular processes ends with the last of their descendants.
    pub(super) fn retire_spent_watches(&mut self) {
        if self.watches.values().all(|watch| watch.spec.target.is_standing()) {
            return;
        }
        let mut in_use: BTreeSet<WatchId> = self.processes.values().map(|watched| watched.watch).collect();
        let is_spent = |id: &WatchId, watch: &Watch, in_use: &BTreeSet<_>| {
            !watch.spec.target.is_standing() && !in_use.contains(id)
        };
        if self.watches.iter().any(|(id, watch)| is_spent(id, watch, &in_use)) {
            // A parent's forks are told before its exit, but may not have been read yet.
            self.take_life_events();
            in_use.extend(
                self.processes
                    .keys()
                    .chain(self.newcomers.keys())
                    .filter_map(|&pid| self.services.probes.life.watch_of(pid)),
            );
            let count = self.watches.len();
            for (id, _) in self.watches.extract_if(.., |id, watch| is_spent(id, watch, &in_use)) {
                self.services.outbox.input(Input::WatchEnded(id));
            }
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
            if roots.iter().any(|root| !self.processes.contains_key(&root.pid)) {
                let is_watched = |pid| self.processes.get(&pid).is_some_and(|watched| watched.watch == id);
                let processes = self.processes.values().filter(|watched| watched.watch == id);
                let heirs = processes
                    .filter(|watched| watched.process.stat().is_ok_and(|stat| !is_watched(Pid(stat.ppid))));
                *roots = heirs.filter_map(|heir| heir.process.identity().ok()).collect();
                watch.announce(id, &mut self.services);
                has_changed = true;
            }
        }
        if has_changed {
            self.save_attached();
        }
    }

    fn save_attached(&mut self) {
        let attached = self.watches.iter().filter(|(_, watch)| watch.origin == Origin::Attached);
        self.services.store.save_watches(attached.map(|(&id, watch)| (id, watch.spec.clone())).collect());
    }
}
