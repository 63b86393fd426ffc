//! One watched process: its probes, its CPU and its suspects.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nix::sys::epoll::{EpollEvent, EpollFlags};

use super::catalogue::Surveyed;
use super::coverage::Coverage;
use super::cpu_bound::CpuBoundThreads;
use super::goroutines::GoroutineSearch;
use super::look::{Look, LookId};
use super::mailbox::Message;
use super::nominate::Anomaly;
use super::suspect::Suspect;
use super::{Core, Watch};
use crate::model::{Call, FinishedCall, Tally, Tid, Verdict, WatchId, Worker};
use crate::process::{HostCpu, Process, RunTimes, monotonic_now};
use crate::respond::{Case, CpuHistory, CpuSample, Ending};
use crate::timing::Allowance;

pub struct Member {
    pub process: Arc<Process>,
    pub watch: WatchId,
    /// Its watch's, in the totals.
    pub label: String,
    pub(super) cpu: CpuHistory,
    pub(super) suspects: HashMap<Worker, Suspect>,
    /// Concluded, while their CPU after is measured.
    pub(super) closing: Vec<Case>,
    /// When each worker was last found looping. A call that was open then is not learned from.
    pub(super) looped_at: HashMap<Worker, Duration>,
    /// The server that each worker was last found waiting on, at work, and when.
    pub(super) callees: HashMap<Worker, (Duration, Process)>,
    pub(super) goroutine_search: GoroutineSearch,
    pub(super) coverage: Coverage,
    pub(super) allowance: Allowance,
    pub(super) next_review: Duration,
    pub(super) anomaly: Anomaly,
    /// Finished, and not yet in the totals.
    calls: u64,
    is_urgent: bool,
    skips_sample: bool,
    cpu_bound: CpuBoundThreads,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Still loopmon's own launcher.
    AwaitingExec,
    Running,
    /// The thread that first held its probes has exited, usually with the rest.
    LostAnchor {
        is_success: bool,
    },
    Exited,
}

impl Member {
    pub(super) fn new(process: Process, id: WatchId, watch: &Watch, core: &mut Core) -> Result<Self> {
        let anchor = process.live_thread().map_or(process.pid().main_thread(), |thread| thread.tid);
        core.probes.life.enrol(process.pid(), id, anchor, watch.is_prompt())?;
        core.epoll.add(process.pidfd(), EpollEvent::new(EpollFlags::EPOLLIN, process.pid().0 as u64))?;
        Ok(Self {
            process: Arc::new(process),
            watch: id,
            label: watch.origin.label(&watch.spec.name).into(),
            allowance: Allowance::new(monotonic_now()),
            next_review: Duration::ZERO,
            anomaly: Anomaly::default(),
            calls: 0,
            skips_sample: false,
            is_urgent: watch.is_prompt(),
            cpu: CpuHistory::default(),
            suspects: HashMap::new(),
            closing: Vec::new(),
            looped_at: HashMap::new(),
            callees: HashMap::new(),
            goroutine_search: GoroutineSearch::default(),
            coverage: Coverage::new(anchor),
            cpu_bound: CpuBoundThreads::default(),
            phase: Phase::Running,
        })
    }

    /// Whether its forks wake the agent.
    pub(super) fn set_urgent(&mut self, is_urgent: bool, core: &mut Core) {
        // A pid that has passed to a stranger must not be enrolled again.
        if std::mem::replace(&mut self.is_urgent, is_urgent) != is_urgent && !self.process.has_exited() {
            let _ = core.probes.life.enrol(self.process.pid(), self.watch, self.coverage.anchor(), is_urgent);
        }
    }

    pub fn await_exec(&mut self) {
        self.phase = Phase::AwaitingExec;
    }

    pub(super) fn cover(&mut self, files: Vec<Arc<Surveyed>>, core: &mut Core, watch: &mut Watch) {
        self.coverage.cover(files, &self.process, core, watch);
        self.coverage.settle();
    }

    pub(super) fn inherit_probes(&mut self, parent: Option<&Self>, core: &mut Core, watch: &mut Watch) {
        match parent {
            Some(parent) => self.coverage.inherit(&parent.coverage, &self.process, core, watch),
            None if watch.is_prompt() => self.coverage.expect_new_files(),
            None => {}
        }
    }

    pub(super) fn executed(&mut self, core: &mut Core, watch: &mut Watch) {
        // The records of calls that the old program left open are found out when they fall due.
        self.end_suspects(Ending::LeftLoop, core);
        // An exec by another thread ends the anchor, and gives that thread the process's id.
        if matches!(std::mem::replace(&mut self.phase, Phase::Running), Phase::LostAnchor { .. }) {
            self.move_anchor(self.process.pid().main_thread(), core, watch);
        }
        if watch.is_prompt() {
            self.coverage.expect_new_files();
        }
    }

    pub(super) fn anchor_exited(&mut self, is_success: bool, core: &mut Core, watch: &mut Watch) {
        self.phase = Phase::LostAnchor { is_success };
        if let Ok(heir) = self.process.live_thread().map(|thread| thread.tid) {
            self.move_anchor(heir, core, watch);
        }
    }

    fn move_anchor(&mut self, anchor: Tid, core: &mut Core, watch: &mut Watch) {
        if core.probes.life.enrol(self.process.pid(), self.watch, anchor, self.is_urgent).is_ok() {
            self.coverage.move_anchor(anchor, &self.process, core, watch);
        }
    }

    pub(super) fn exited(&mut self, core: &mut Core) {
        let _ = core.epoll.delete(self.process.pidfd());
        // If the pid is in use again, the kernel has already put its entry right.
        if Process::open(self.process.pid()).is_err() {
            core.probes.life.forget(self.process.pid());
        }
        self.coverage = Coverage::new(self.coverage.anchor());
        if std::mem::replace(&mut self.phase, Phase::Exited) == (Phase::LostAnchor { is_success: true }) {
            self.recover_untimed_loops(core);
        }
        self.end_suspects(Ending::ProcessExited, core);
    }

    pub(super) fn receive(&mut self, message: Message, core: &mut Core, watch: &mut Watch) {
        match message {
            Message::Scanned(_, scan) => self.coverage.scanned(scan, &self.process, core, watch),
            Message::Located(presence) => self.located(presence, core),
            Message::Looked(finding) => self.looked(*finding, core, watch),
            Message::FoundGoroutine { found: Some((g, tid)), since, .. } => {
                self.suspect_goroutine(g, tid, since, core)
            }
            _ => {}
        }
    }

    pub fn count_call(&mut self, call: &FinishedCall) {
        self.calls += 1;
        self.anomaly.has_finished_calls = true;
        self.allowance.note_call(call.function);
    }

    pub fn may_learn_from(&self, call: &FinishedCall) -> bool {
        let is_whole =
            self.coverage.has_timed(call.function, call.started) || self.coverage.is_resting(call.function);
        // Some other watch, or a person, may have ended it for looping.
        let has_lost_callee = self
            .callees
            .get(&call.worker)
            .is_some_and(|(seen, callee)| call.started < *seen && callee.live_thread().is_err());
        is_whole
            && !has_lost_callee
            && self.looped_at.get(&call.worker).is_none_or(|&looped| call.started > looped)
    }

    /// This thread waits on a loop. So may any overdue call of its process, through a lock or an event loop.
    pub(super) fn excuse_calls(&mut self, waiter: Tid) {
        let workers = self.suspects.keys().copied().chain([Worker::Thread(waiter)]);
        self.looped_at.extend(workers.map(|worker| (worker, monotonic_now())));
    }

    pub fn suspect_call(&mut self, call: Call, bound: Duration) {
        if !self.suspects.contains_key(&call.worker()) {
            self.record_cpu(None);
        }
        let since = self.cpu.first_since(call.started).unwrap_or_default();
        let suspect = self.suspects.entry(call.worker()).or_insert_with(|| Suspect::new(call.tid, since));
        suspect.note_stuck_since(since);
        suspect.add_call(call, bound);
    }

    /// About three times a second. In a crowd, a process that uses next to no CPU skips every other time.
    pub(super) fn sample(&mut self, host: HostCpu, is_crowd: bool, core: &mut Core, watch: &mut Watch) {
        let is_quiet =
            is_crowd && self.suspects.is_empty() && self.closing.is_empty() && self.cpu_bound.is_quiet();
        self.skips_sample = is_quiet && !self.skips_sample;
        if self.skips_sample {
            return;
        }
        let now = self.record_cpu(Some(host));
        if self.phase == Phase::AwaitingExec {
            return;
        }
        self.callees.retain(|worker, _| self.suspects.contains_key(worker));
        if self.calls > 0 {
            core.count(&self.label, Tally::Call, std::mem::take(&mut self.calls));
        }
        if (watch.is_prompt() || self.cpu_bound.has_stirred()) && (!is_quiet || self.anomaly.is_due(now.at)) {
            self.coverage.rescan(now.process, &self.process, core, watch);
        }
        self.score_anomaly(now, core);
        if self.coverage.is_go() {
            self.cpu_bound.end_window(now.at, now.process);
            self.seek_busy_goroutine(self.cpu_bound.process_since(now.at), now.at, core);
        } else if let Some(threads) = self.cpu_bound.update(&self.process, now.at, now.process) {
            self.note_cpu_bound(threads, core);
        }
        for (worker, suspect) in &mut self.suspects {
            let times = match worker {
                Worker::Thread(tid) => self.process.thread(*tid).run_times().unwrap_or_default(),
                Worker::Goroutine(_) => RunTimes { on_cpu: now.process, ..RunTimes::default() },
            };
            suspect.clock.advance(now.at, times);
        }
        self.hasten_ripe_suspects(&watch.spec.policy);
    }

    fn note_cpu_bound(&mut self, threads: HashMap<Tid, Duration>, core: &mut Core) {
        for (&tid, &since) in &threads {
            let since = self.cpu.first_since(since).unwrap_or_default();
            self.suspects
                .entry(Worker::Thread(tid))
                .or_insert_with(|| Suspect::new(tid, since))
                .note_stuck_since(since);
        }
        for (_, suspect) in self.suspects.iter_mut().filter(|(worker, _)| matches!(worker, Worker::Thread(_)))
        {
            let is_bound = threads.contains_key(&suspect.tid);
            let has_changed = is_bound != std::mem::replace(&mut suspect.is_cpu_bound, is_bound);
            let is_explained = is_bound && suspect.verdict != Some(Verdict::Blocked);
            if has_changed && !is_explained {
                suspect.look_now();
            }
        }
        self.drop_spent_suspects(core);
    }

    pub(super) fn record_cpu(&mut self, host: Option<HostCpu>) -> CpuSample {
        let time = if self.phase == Phase::Exited { None } else { self.process.cpu_time().ok() };
        let sample = CpuSample {
            at: monotonic_now(),
            process: time.unwrap_or(self.cpu.latest().process),
            host: host.or_else(|| HostCpu::read().ok()).unwrap_or_default(),
        };
        self.cpu.push(sample);
        sample
    }

    /// Does whatever has fallen due.
    pub(super) fn advance(&mut self, core: &mut Core, watch: &mut Watch) {
        let now = monotonic_now();
        self.keep_within_overhead(now, core, watch);
        if self.coverage.next_early_scan().is_some() {
            self.coverage.scan_if_changed(&self.process, core, watch);
        }
        self.end_graces(now, &watch.spec.policy);
        self.tell_settled(now, core);
        let is_looking = self.suspects.values().any(|suspect| suspect.looking_since.is_some());
        let mut suspects: Vec<_> =
            self.suspects.iter_mut().filter(|(_, suspect)| suspect.wanted_look(now).is_some()).collect();
        // Goroutines share threads, and a thread can have only one tracer.
        if self.coverage.is_go() {
            suspects.sort_by_key(|(_, suspect)| (suspect.wanted_look(now), suspect.judged_at));
            suspects.truncate(usize::from(!is_looking));
        }
        for (&worker, suspect) in suspects {
            let Some(urgency) = suspect
                .wanted_look(now)
                .filter(|&urgency| core.looks.admits(urgency, suspect.look_due(), now))
            else {
                continue;
            };
            let look = Look {
                id: LookId { process: self.process.clone(), worker, started: now, urgency },
                tid: suspect.tid,
                calls: suspect.calls.values().map(|overdue| overdue.call.clone()).collect(),
                is_suspect_anyway: suspect.is_cpu_bound || suspect.is_nominated || suspect.case.is_some(),
                rule: watch.spec.policy.rule,
                symbols: core.symbols.clone(),
                sampler: core.probes.sampler.clone(),
                catalogue: watch.catalogue.clone(),
            };
            if core.mailbox.spawn("look", move |sender| look.run(sender)).is_ok() {
                core.looks.start();
                suspect.begin_look(now);
            }
        }
    }

    /// Without any, it needs attention only when it is sampled.
    pub fn has_business(&self) -> bool {
        !self.suspects.is_empty()
            || self.has_news_to_tell()
            || !self.allowance.is_idle()
            || self.next_deadline().is_some()
    }

    /// Whatever else falls due is met within a scan's interval.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.coverage.next_early_scan()
    }

    pub fn has_news_to_tell(&self) -> bool {
        !self.closing.is_empty()
    }
}
