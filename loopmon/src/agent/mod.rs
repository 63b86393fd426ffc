//! The one event loop that joins the stages. It never waits on a target: whatever can, runs as a job.

mod act;
mod catalogue;
mod coverage;
mod cpu_bound;
mod examine;
mod follow;
mod goroutines;
mod launch;
mod look;
mod mailbox;
mod member;
mod outbox;
mod start;
mod suspect;
mod vigil;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub use examine::{Examined, Examiner};
pub use launch::{LAUNCH_MODE, Launch, launch_main};
use loopmon_symbols::Symbols;
pub use mailbox::Stopper;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
pub use start::WatchSpec;

use self::catalogue::Catalogue;
use self::look::LookBudget;
use self::mailbox::{Mailbox, Message};
use self::member::Member;
use self::outbox::Outbox;
use self::vigil::Vigil;
use crate::model::{Observer, Pid, Policy};
use crate::probe::{self, LifeEvent, Probes};
use crate::process::{HostCpu, Process, monotonic_now};
use crate::respond::RateLimiter;
use crate::store::Recorder;
use crate::timing::Timings;

/// No longer than the smallest automatic bound, so that every call is seen before it is overdue.
const SCAN_INTERVAL: Duration = Duration::from_millis(100);
const SHORTEST_SCAN_INTERVAL: Duration = Duration::from_millis(10);
/// Samples are taken at every third scan, and cost no wake-up of their own.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(290);
const SAVE_INTERVAL: Duration = Duration::from_secs(5);
/// The epoll token of everything but a pidfd, whose token is its pid.
const NOT_A_PROCESS: u64 = 0;

pub struct Agent {
    core: Core,
    /// A watch's id is its index.
    watches: Vec<Watch>,
    members: HashMap<Pid, Member>,
    /// Gone, with incidents whose CPU after is still being measured.
    departed: Vec<Member>,
    next_scan: Duration,
    next_sample: Duration,
    next_save: Duration,
    dropped_calls: u64,
    dropped_life_events: u64,
}

/// What every watched process's bookkeeping needs.
struct Core {
    probes: Probes,
    symbols: Arc<Symbols>,
    timings: Timings,
    recorder: Recorder,
    outbox: Outbox,
    mailbox: Mailbox,
    epoll: Epoll,
    looks: LookBudget,
    vigil: Vigil,
    host: String,
}

struct Watch {
    name: String,
    policy: Policy,
    catalogue: Arc<Catalogue>,
    rate_limiter: RateLimiter,
    /// Each is given once, however many workers it is true of.
    warnings: std::collections::HashSet<String>,
}

impl Agent {
    pub fn new(state_dir: &Path, observer: Box<dyn Observer>) -> Result<Self> {
        let probes = probe::load()?;
        let recorder = Recorder::open(state_dir)?;
        let mailbox = Mailbox::new()?;
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(&mailbox, EpollEvent::new(EpollFlags::EPOLLIN, NOT_A_PROCESS))?;
        epoll.add(&probes.life, EpollEvent::new(EpollFlags::EPOLLIN, NOT_A_PROCESS))?;
        // Edge-triggered, or the first record after each drain would wake the loop.
        epoll
            .add(&probes.calls, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, NOT_A_PROCESS))?;
        let mut core = Core {
            probes,
            symbols: Arc::default(),
            timings: Timings::default(),
            recorder,
            outbox: Outbox::new(observer)?,
            mailbox,
            epoll,
            looks: LookBudget::default(),
            vigil: Vigil::default(),
            host: nix::unistd::gethostname()?.to_string_lossy().into_owned(),
        };
        core.pass_on_store_warnings();
        Ok(Self {
            core,
            watches: Vec::new(),
            members: HashMap::new(),
            departed: Vec::new(),
            next_scan: Duration::ZERO,
            next_sample: Duration::ZERO,
            next_save: monotonic_now() + SAVE_INTERVAL,
            dropped_calls: 0,
            dropped_life_events: 0,
        })
    }

    pub fn stopper(&self) -> Stopper {
        self.core.mailbox.stopper()
    }

    /// Until every watched process is gone, or a [`Stopper`] says so. Then it drains and saves.
    pub fn run(mut self) -> Result<()> {
        let mut is_stopping = false;
        while !(self.departed.is_empty() && (is_stopping || self.members.is_empty())) {
            let exited = self.wait()?;
            self.take_life_events();
            self.take_finished_calls();
            for pid in exited {
                self.remove_if_exited(pid);
            }
            while let Some(message) = self.core.mailbox.next() {
                is_stopping |= matches!(message, Message::Stop);
                // Once the operator has said stop, no look leads to a signal.
                if !is_stopping {
                    self.deliver(message);
                }
            }
            self.keep_time();
        }
        self.finish(is_stopping);
        Ok(())
    }

    /// Returns the processes that have exited.
    fn wait(&mut self) -> Result<Vec<Pid>> {
        let members = self.members.values().chain(&self.departed);
        let deadline = members.filter_map(Member::next_deadline).fold(self.next_scan, Ord::min);
        let left = deadline.saturating_sub(monotonic_now());
        let mut events = [EpollEvent::empty(); 64];
        let count =
            match self.core.epoll.wait(&mut events, EpollTimeout::try_from(left.as_micros().div_ceil(1000))?)
            {
                Err(nix::errno::Errno::EINTR) => 0,
                count => count?,
            };
        let tokens = events[..count].iter().map(EpollEvent::data);
        Ok(tokens.filter(|&token| token != NOT_A_PROCESS).map(|token| Pid(token as i32)).collect())
    }

    fn take_life_events(&mut self) {
        while let Some(event) = self.core.probes.life.next_event() {
            match event {
                LifeEvent::Forked { parent, child } => self.adopt_child(child, Some(parent)),
                LifeEvent::Executed(pid) => {
                    self.take_finished_calls();
                    self.with_member(pid, Member::executed);
                }
                LifeEvent::AnchorExited { pid, is_success } => {
                    self.with_member(pid, |member, core, watch| {
                        member.anchor_exited(is_success, core, watch)
                    });
                }
            }
        }
    }

    /// For a process that the kernel has enrolled.
    fn adopt_child(&mut self, pid: Pid, parent: Option<Pid>) {
        self.remove_if_exited(pid);
        if self.members.contains_key(&pid) {
            return;
        }
        let Ok(process) = Process::open(pid) else { return self.core.probes.life.forget(pid) };
        let Some(watch_id) = self.core.probes.life.watch_of(pid) else { return };
        let watch = &mut self.watches[watch_id as usize];
        match Member::new(process, watch_id, &mut self.core) {
            Ok(mut member) => {
                member.inherit_probes(
                    parent.and_then(|parent| self.members.get(&parent)),
                    &mut self.core,
                    watch,
                );
                self.members.insert(pid, member);
            }
            Err(error) => watch.warn(&mut self.core, format!("cannot watch a new process: {error:#}")),
        }
    }

    fn remove_if_exited(&mut self, pid: Pid) {
        if self.members.get(&pid).is_some_and(|member| member.process.has_exited())
            && let Some(mut member) = self.members.remove(&pid)
        {
            member.exited(&mut self.core);
            self.departed.push(member);
        }
    }

    fn take_finished_calls(&mut self) {
        let mut of_suspects = Vec::new();
        let Core { probes, timings, .. } = &mut self.core;
        probes.calls.drain(|call| {
            let member = self.members.get(&call.pid);
            if member.is_none_or(|member| member.may_learn_from(&call)) {
                timings.record(call.function, call.returned.saturating_sub(call.started));
            }
            if member.is_some_and(|member| member.is_overdue(&call)) {
                of_suspects.push(call);
            }
        });
        for call in of_suspects {
            self.with_member(call.pid, |member, core, _| member.call_returned(&call, core));
        }
    }

    fn deliver(&mut self, message: Message) {
        if let Message::Looked(finding) = &message {
            self.core.looks.finish(finding.cost);
        }
        let Some(process) = message.process() else { return };
        if self.members.get(&process.pid()).is_some_and(|member| Arc::ptr_eq(&member.process, process)) {
            self.with_member(process.pid(), |member, core, watch| member.receive(message, core, watch));
        }
    }

    fn keep_time(&mut self) {
        let now = monotonic_now();
        if now >= self.next_scan {
            self.scan_open_calls(now);
        }
        let host = (now >= self.next_sample).then(|| HostCpu::read().unwrap_or_default());
        if host.is_some() {
            self.next_sample = now + SAMPLE_INTERVAL;
        }
        for member in self.members.values_mut().chain(&mut self.departed) {
            let watch = &mut self.watches[member.watch as usize];
            if let Some(host) = host {
                member.sample(host, &mut self.core, watch);
            }
            member.advance(&mut self.core, watch);
        }
        self.departed.retain(Member::has_news_to_tell);
        if now >= self.next_save {
            self.next_save = now + SAVE_INTERVAL;
            self.save();
            self.make_up_for_drops();
            self.watches.iter().for_each(|watch| watch.catalogue.forget_unused());
        }
    }

    fn scan_open_calls(&mut self, now: Duration) {
        self.next_scan = now + SCAN_INTERVAL;
        let mut leftovers = Vec::new();
        for call in self.core.probes.calls.open_calls() {
            let Some(member) = self.members.get_mut(&call.pid()) else {
                leftovers.push(call);
                continue;
            };
            let policy = &self.watches[member.watch as usize].policy;
            let bound = self
                .core
                .timings
                .bound(call.function(), policy.bound)
                .min(policy.limit.unwrap_or(Duration::MAX));
            match call.started.saturating_add(bound) {
                due if due <= now => member.suspect_call(call, bound),
                due => self.next_scan = self.next_scan.min(due.max(now + SHORTEST_SCAN_INTERVAL)),
            }
        }
        for call in leftovers {
            self.core.probes.calls.discard(&call);
        }
        for member in self.members.values_mut() {
            member.clear_closed_calls(&mut self.core);
        }
    }

    fn save(&mut self) {
        self.core.recorder.save_statistics(self.core.timings.unsaved());
        self.core.timings.mark_saved();
        self.core.pass_on_store_warnings();
    }

    fn make_up_for_drops(&mut self) {
        let calls = self.core.probes.calls.dropped_calls();
        // At each doubling, so that a lasting flood is not a flood of warnings as well.
        if calls > 2 * self.dropped_calls {
            self.dropped_calls = calls;
            let warning = format!("{calls} calls so far went untimed: the probes' buffers were full");
            self.core.outbox.warning(warning);
        }
        let life_events = self.core.probes.calls.dropped_life_events();
        if life_events > std::mem::replace(&mut self.dropped_life_events, life_events) {
            for pid in self.core.probes.life.enrolled() {
                self.adopt_child(pid, None);
            }
        }
    }

    fn with_member(&mut self, pid: Pid, change: impl FnOnce(&mut Member, &mut Core, &mut Watch)) {
        if let Some(member) = self.members.get_mut(&pid) {
            let watch = &mut self.watches[member.watch as usize];
            change(member, &mut self.core, watch);
        }
    }

    fn finish(mut self, is_stopping: bool) {
        self.take_finished_calls();
        for (_, member) in self.members.drain() {
            member.leave(&mut self.core);
        }
        self.save();
        self.make_up_for_drops();
        self.members.clear();
        let Core { recorder, mut outbox, probes, mailbox, .. } = self.core;
        recorder.close().into_iter().for_each(|warning| outbox.warning(warning));
        probes.uprobes.finish_detaching();
        outbox.close(|| is_stopping || matches!(mailbox.next(), Some(Message::Stop)));
    }
}

impl Core {
    fn pass_on_store_warnings(&mut self) {
        for warning in self.recorder.take_warnings() {
            self.outbox.warning(warning);
        }
    }
}

impl Watch {
    fn warn(&mut self, core: &mut Core, warning: String) {
        const MOST_WARNINGS: usize = 1000;
        if self.warnings.len() < MOST_WARNINGS && self.warnings.insert(warning.clone()) {
            core.outbox.warning(warning);
        }
    }
}
