//! Decides which watch each process belongs to, as processes fork, exec, move and exit.

use std::time::Duration;

use super::Agent;
use super::member::Member;
use crate::model::{Pid, WatchId};
use crate::probe::LifeEvent;
use crate::process::{Listed, Process, all_processes, monotonic_now};

/// Most processes are gone by this age, and need never be opened.
const NEWCOMERS_WAIT: Duration = Duration::from_millis(150);
/// Each round finds the children that were forked before their parent was enrolled.
const MOST_ROUNDS: usize = 8;

impl Agent {
    pub(super) fn take_life_events(&mut self) {
        while let Some(event) = self.core.probes.life.next_event() {
            match event {
                LifeEvent::Forked { parent, child } => self.forked(parent, child),
                LifeEvent::Executed(pid) => {
                    if self.members.contains_key(&pid) {
                        self.take_finished_calls();
                        self.with_member(pid, Member::executed);
                    }
                    self.await_newcomer(pid);
                }
                LifeEvent::Moved(pid) => self.await_newcomer(pid),
                LifeEvent::AnchorExited { pid, is_success } => {
                    self.with_member(pid, |member, core, watch| {
                        member.anchor_exited(is_success, core, watch)
                    });
                }
            }
        }
    }

    fn forked(&mut self, parent: Pid, child: Pid) {
        self.remove_if_exited(child);
        let Some(member) = self.members.get_mut(&parent) else { return self.await_newcomer(child) };
        let watch = member.watch;
        if !self.watches.get_mut(&watch).is_some_and(|watch| watch.admits_prompt_fork(monotonic_now())) {
            member.set_urgent(false, &mut self.core);
            return self.await_newcomer(child);
        }
        match Process::open(child) {
            // The kernel takes out a pid that a stranger reuses, so its entry vouches for what was opened.
            Ok(process)
                if self.core.probes.life.watch_of(child).is_some() && !self.members.contains_key(&child) =>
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
                due.extend(self.members[&pid].process.children());
            }
            if !self.members.contains_key(&pid) {
                self.core.probes.life.forget(pid);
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
        for pid in self.core.probes.life.enrolled() {
            if !self.members.contains_key(&pid) {
                self.await_newcomer(pid);
            }
        }
    }

    /// Returns whether it has joined a watch.
    fn place(&mut self, process: &Listed) -> bool {
        self.remove_if_exited(process.pid);
        let current = self.members.get(&process.pid).map(|member| member.watch);
        let Some(watch) = self.rightful_watch(process) else { return false };
        if current == Some(watch) {
            if self.members[&process.pid].process.is_loopmons_own() {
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
        let current = self.core.probes.life.watch_of(process.pid);
        let parents = self.members.get(&process.parent).filter(|parent| !parent.process.has_exited());
        let parents = parents.map(|parent| parent.watch);
        let claims = self.watches.iter().filter_map(|(&id, watch)| {
            let (depth, is_parents, is_current) =
                (watch.selector.depth(process), parents == Some(id), current == Some(id));
            let tie = if depth.is_some() {
                (!watch.spec.policy.action.sends_signal(), is_current)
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
        match Member::new(process, id, watch, &mut self.core) {
            Ok(mut member) => {
                member.inherit_probes(twin.and_then(|twin| self.members.get(&twin)), &mut self.core, watch);
                self.members.insert(member.process.pid(), member);
                true
            }
            Err(error) => {
                watch.warn(&mut self.core, format!("cannot watch a new process: {error:#}"));
                false
            }
        }
    }

    /// Stops watching a process that may live on.
    pub(super) fn release(&mut self, pid: Pid) {
        self.remove_if_exited(pid);
        if let Some(member) = self.members.remove(&pid) {
            self.core.probes.life.forget(pid);
            member.leave(&mut self.core);
        }
    }

    pub(super) fn remove_if_exited(&mut self, pid: Pid) {
        if self.members.get(&pid).is_some_and(|member| member.process.has_exited())
            && let Some(mut member) = self.members.remove(&pid)
        {
            member.exited(&mut self.core);
            self.departed.push(member);
        }
    }
}
