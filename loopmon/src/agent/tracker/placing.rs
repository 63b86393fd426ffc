//! Decides which watch each process belongs to, as processes fork, exec, move and exit.

use std::time::Duration;

use loopmon_core::News;

use super::Tracker;
use super::watched::Watched;
use crate::model::{Pid, WatchId};
use crate::probe::{Interest, LifeEvent};
use crate::process::{Listed, Process, all_processes, is_gone, monotonic_now};

/// Most processes are gone by this age, and need never be opened.
const NEWCOMERS_WAIT: Duration = Duration::from_millis(150);
/// Each round finds the children that were forked before their parent was enrolled.
const MOST_ROUNDS: usize = 8;

impl Tracker {
    pub(super) fn take_life_events(&mut self) {
        while let Some(event) = self.services.probes.life.next_event() {
            match event {
                LifeEvent::Forked { parent, child } => self.forked(parent, child),
                LifeEvent::Executed(pid) => {
                    if self.processes.contains_key(&pid) {
                        self.take_finished_calls();
                        self.with_process(pid, Watched::executed);
                    }
                    self.await_newcomer(pid);
                }
                LifeEvent::Moved(pid) => self.await_newcomer(pid),
                LifeEvent::AnchorExited { pid, is_success } => {
                    self.with_process(pid, |watched, services, watch| {
                        watched.anchor_exited(is_success, services, watch)
                    });
                }
            }
        }
    }

    fn forked(&mut self, parent: Pid, child: Pid) {
        self.remove_if_exited(child);
        let Some(watched) = self.processes.get_mut(&parent) else { return self.await_newcomer(child) };
        let watch = watched.watch;
        if !self.watches.get_mut(&watch).is_some_and(|watch| watch.admits_prompt_fork(monotonic_now())) {
            watched.set_interest(Interest { is_urgent: false, ..watched.interest }, &mut self.services);
            return self.await_newcomer(child);
        }
        match Process::open(child) {
            // The kernel takes out a pid that a stranger reuses, so its entry vouches for what was opened.
            Ok(process)
                if self.services.probes.life.watch_of(child).is_some()
                    && !self.processes.contains_key(&child) =>
            {
                self.enrol(process, watch, Some(parent));
            }
            Ok(_) => {}
            Err(_) => self.await_newcomer(child),
        }
    }

    fn await_newcomer(&mut self, pid: Pid) {
        self.newcomers.entry(pid).or_insert_with(|| monotonic_now() + NEWCOMERS_WAIT);
    }

    pub(super) fn place_newcomers(&mut self, now: Duration) {
        let mut due: Vec<Pid> = self.newcomers.extract_if(|_, due| *due <= now).map(|(pid, _)| pid).collect();
        while let Some(pid) = due.pop() {
            // The probes say nothing of what it forked before it joined.
            if Listed::of(pid).is_some_and(|process| self.place(&process)) {
                due.extend(self.processes[&pid].process.children());
            }
            if !self.processes.contains_key(&pid) {
                self.services.probes.life.forget(pid);
            }
        }
    }

    /// Puts right whatever the events have missed.
    pub(super) fn place_all(&mut self) {
        for _ in 0..MOST_ROUNDS {
            let all = all_processes().unwrap_or_default();
            if all.iter().filter(|process| self.place(process)).count() == 0 {
                break;
            }
        }
        for pid in self.services.probes.life.enrolled() {
            if !self.processes.contains_key(&pid) {
                self.await_newcomer(pid);
            }
        }
    }

    /// Returns whether it has joined a watch.
    fn place(&mut self, process: &Listed) -> bool {
        self.remove_if_exited(process.pid);
        let current = self.processes.get(&process.pid).map(|watched| watched.watch);
        let Some(watch) = self.rightful_watch(process) else { return false };
        if current == Some(watch) {
            if self.processes[&process.pid].process.is_loopmons_own() {
                self.release(process.pid);
            }
            return false;
        }
        let Some(opened) = process.open().filter(|process| !process.is_loopmons_own()) else { return false };
        self.release(process.pid);
        self.enrol(opened, watch, None)
    }

    /// The closest target wins. Of equals, one that names the process beats one that it descends from, and
    /// then the milder wins, so that the order in which watches were started never decides on a signal.
    fn rightful_watch(&self, process: &Listed) -> Option<WatchId> {
        let current = self.services.probes.life.watch_of(process.pid);
        let parents = self.processes.get(&process.parent).filter(|parent| !parent.process.has_exited());
        let parents = parents.map(|parent| parent.watch);
        let claims = self.watches.iter().filter_map(|(&id, watch)| {
            let (depth, is_parents, is_current) =
                (watch.selector.depth(process), parents == Some(id), current == Some(id));
            let tie = if depth.is_some() {
                (!watch.spec.policy.action.touches_process(), is_current)
            } else {
                (false, is_parents)
            };
            let claim = (watch.spec.target.closeness(), depth, tie, std::cmp::Reverse(id));
            (depth.is_some() || is_parents || is_current).then_some((claim, id))
        });
        claims.max().map(|(_, id)| id)
    }

    /// `twin` is a parent that still has the same files.
    fn enrol(&mut self, process: Process, id: WatchId, twin: Option<Pid>) -> bool {
        let Some(watch) = self.watches.get_mut(&id) else { return false };
        match Watched::join(process, id, watch, &mut self.services) {
            Ok(mut watched) => {
                watched.inherit_probes(
                    twin.and_then(|twin| self.processes.get(&twin)),
                    &mut self.services,
                    watch,
                );
                self.processes.insert(watched.process.pid(), watched);
                true
            }
            Err(error) if error.downcast_ref().is_some_and(is_gone) => false,
            Err(error) => {
                watch.warn(&mut self.services, format!("cannot watch a new process: {error:#}"));
                false
            }
        }
    }

    /// Stops watching a process that may live on.
    pub(super) fn release(&mut self, pid: Pid) {
        self.remove_if_exited(pid);
        if let Some(watched) = self.processes.remove(&pid) {
            self.services.probes.life.forget(pid);
            watched.leave(News::Released, &mut self.services);
        }
    }

    pub(super) fn remove_if_exited(&mut self, pid: Pid) {
        if self.processes.get(&pid).is_some_and(|watched| watched.process.has_exited())
            && let Some(watched) = self.processes.remove(&pid)
        {
            watched.exited(&mut self.services);
        }
    }
}
