//! One watched process: its probes, its overdue calls and its samples.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use loopmon_core::{Input, News};
use loopmon_requests::{Answered, Server};
use nix::sys::epoll::{EpollEvent, EpollFlags};

use super::catalogue::Surveyed;
use super::coverage::Coverage;
use super::learning::Exclusions;
use super::pulse::{Beat, Pulse};
use super::requests::{Around, Requests};
use super::{Note, Services, Watch};
use crate::agent::message::Message;
use crate::model::{Call, FinishedCall, FunctionId, ProcessId, Tid, WatchId, Worker};
use crate::probe::Interest;
use crate::process::{Process, monotonic_now};
use crate::timing::{self, Allowance, Change};

/// A deep recursion has a record for every frame.
const MOST_OVERDUE_CALLS: usize = 16_384;
/// One reading of its CPU serves all the news of this much time.
const SAME_MOMENT: Duration = Duration::from_millis(10);
/// A window of timing lasts for this long at least, and for as long again as detaching takes.
const REVIEW_INTERVAL: Duration = Duration::from_millis(20);

pub struct Watched {
    id: ProcessId,
    pub process: Arc<Process>,
    pub watch: WatchId,
    pub coverage: Coverage,
    phase: Phase,
    pub interest: Interest,
    requests: Requests,
    allowance: Allowance,
    next_review: Duration,
    /// Those that the supervisor has been told of, by what their finished records will show.
    overdue: HashMap<(Worker, FunctionId, Duration), Call>,
    exclusions: Exclusions,
    /// Since the last sample.
    finished_calls: u64,
    pulse: Pulse,
    skips_sample: bool,
    /// When its CPU was last read for some news.
    measured_at: Duration,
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
}

impl Watched {
    pub fn join(process: Process, watch_id: WatchId, watch: &Watch, services: &mut Services) -> Result<Self> {
        let (identity, name) = (process.identity()?, process.name()?);
        let anchor = process.live_thread().map_or(process.pid().main_thread(), |thread| thread.tid);
        services.probes.life.enrol(process.pid(), watch_id, anchor, watch.interest())?;
        services.epoll.add(process.pidfd(), EpollEvent::new(EpollFlags::EPOLLIN, process.pid().0 as u64))?;
        services.last_process += 1;
        let (id, process) = (ProcessId(services.last_process), Arc::new(process));
        services.outbox.push(Message::Handle {
            id,
            process: process.clone(),
            catalogue: watch.catalogue.clone(),
        });
        services.outbox.input(Input::Joined { process: id, watch: watch_id, identity, name });
        services.outbox.news(id, News::Cpu(process.cpu_sample(Some(services.host))));
        Ok(Self {
            id,
            process,
            watch: watch_id,
            coverage: Coverage::new(anchor),
            phase: Phase::Running,
            interest: watch.interest(),
            requests: Requests::default(),
            allowance: Allowance::new(monotonic_now()),
            next_review: Duration::ZERO,
            overdue: HashMap::new(),
            exclusions: Exclusions::default(),
            finished_calls: 0,
            pulse: Pulse::default(),
            skips_sample: false,
            measured_at: Duration::ZERO,
        })
    }

    pub fn set_interest(&mut self, interest: Interest, services: &mut Services) {
        let pid = self.process.pid();
        if self.interest.times_requests != interest.times_requests {
            services.probes.traffic.with_server(pid, Server::forget_all);
        }
        // A pid that has passed to a stranger must not be enrolled again.
        if std::mem::replace(&mut self.interest, interest) != interest && !self.process.has_exited() {
            let _ = services.probes.life.enrol(pid, self.watch, self.coverage.anchor(), interest);
        }
    }

    pub fn await_exec(&mut self) {
        self.phase = Phase::AwaitingExec;
    }

    pub fn cover(&mut self, files: Vec<Arc<Surveyed>>, services: &mut Services, watch: &mut Watch) {
        self.coverage.cover(files, &self.process, services, watch);
        self.coverage.settle();
    }

    pub fn inherit_probes(&mut self, parent: Option<&Self>, services: &mut Services, watch: &mut Watch) {
        match parent {
            Some(parent) => self.coverage.inherit(&parent.coverage, &self.process, services, watch),
            None if watch.is_prompt() => self.coverage.expect_new_files(),
            None => {}
        }
    }

    pub fn executed(&mut self, services: &mut Services, watch: &mut Watch) {
        // The records of calls that the old program left open are found out when they fall due.
        self.overdue.clear();
        self.tell(News::Executed, services);
        // An exec by another thread ends the anchor, and gives that thread the process's id.
        if matches!(std::mem::replace(&mut self.phase, Phase::Running), Phase::LostAnchor { .. }) {
            self.move_anchor(self.process.pid().main_thread(), services, watch);
        }
        if watch.is_prompt() {
            self.coverage.expect_new_files();
        }
    }

    pub fn anchor_exited(&mut self, is_success: bool, services: &mut Services, watch: &mut Watch) {
        self.phase = Phase::LostAnchor { is_success };
        if let Ok(heir) = self.process.live_thread().map(|thread| thread.tid) {
            self.move_anchor(heir, services, watch);
        }
    }

    fn move_anchor(&mut self, anchor: Tid, services: &mut Services, watch: &mut Watch) {
        if services.probes.life.enrol(self.process.pid(), self.watch, anchor, self.interest).is_ok() {
            self.coverage.move_anchor(anchor, &self.process, services, watch);
        }
    }

    pub fn exited(self, services: &mut Services) {
        // If the pid is in use again, the kernel has already put its entry right.
        if Process::open(self.process.pid()).is_err() {
            services.probes.life.forget(self.process.pid());
        }
        let is_success = self.phase == Phase::LostAnchor { is_success: true };
        self.leave(News::Exited { is_success }, services);
    }

    pub fn leave(mut self, how: News, services: &mut Services) {
        services.probes.traffic.with_server(self.process.pid(), Server::forget_all);
        let _ = services.epoll.delete(self.process.pidfd());
        services.outbox.news(self.id, News::Calls(self.finished_calls));
        self.tell(how, services);
    }

    /// For news that can open or close an incident, whose CPU is then of that very moment.
    fn tell(&mut self, news: News, services: &mut Services) {
        if monotonic_now() >= self.measured_at + SAME_MOMENT {
            let cpu = self.process.cpu_sample(
                (self.pulse.tracked.is_empty() && self.overdue.is_empty()).then_some(services.host),
            );
            self.measured_at = cpu.at;
            services.outbox.news(self.id, News::Cpu(cpu));
        }
        services.outbox.news(self.id, news);
    }

    pub fn receive(&mut self, note: Note, services: &mut Services, watch: &mut Watch) {
        let now = monotonic_now();
        match note {
            Note::DoNotLearn(worker) => self.exclusions.note_stuck(worker, now),
            Note::WaitsOn(worker, callee) => self.exclusions.note_callee(worker, callee, now),
            Note::Scanned(scan) => self.coverage.scanned(scan, &self.process, services, watch),
            Note::Track(tracked) => {
                self.pulse.tracked = tracked;
                self.list_requests(services, watch);
            }
            note => {
                let news = self.pulse.receive(note, &mut services.searches);
                news.into_iter().for_each(|news| services.outbox.news(self.id, news));
            }
        }
    }

    /// Counts it, and returns it if it was overdue.
    pub fn finish_call(&mut self, call: &FinishedCall) -> Option<Call> {
        self.finished_calls += 1;
        self.pulse.anomaly.has_finished_calls = true;
        self.allowance.note_call(call.function);
        (!self.overdue.is_empty())
            .then(|| self.overdue.remove(&(call.worker, call.function, call.started)))?
    }

    /// Counts it, and returns whether it may be learned from.
    pub fn finish_request(&mut self, answered: &Answered) -> bool {
        self.finished_calls += 1;
        self.requests.note_answer(answered, &self.pulse.tracked);
        !self.exclusions.excludes_request(answered.request.read.at)
    }

    pub fn scan_requests(&mut self, services: &mut Services, watch: &Watch) {
        if self.interest.times_requests {
            services.probes.traffic.set_go(self.process.pid(), self.coverage.is_go());
        }
        let (process, tracked) = (&*self.process, &self.pulse.tracked);
        let news = self.requests.scan(&Around { process, tracked, watch, services, now: monotonic_now() });
        news.into_iter().for_each(|news| self.tell(news, services));
    }

    fn list_requests(&mut self, services: &mut Services, watch: &Watch) {
        let (process, tracked, now) = (&*self.process, &self.pulse.tracked, monotonic_now());
        tracked.iter().filter(|it| it.is_stuck).for_each(|it| self.exclusions.note_stuck(it.worker, now));
        if self.interest.times_requests {
            let open = match tracked.is_empty() {
                true => News::Requests(Vec::new()),
                false => self.requests.list(&Around { process, tracked, watch, services, now }),
            };
            services.outbox.news(self.id, open);
        }
    }

    pub fn may_learn_from(&self, call: &FinishedCall) -> bool {
        let is_whole =
            self.coverage.has_timed(call.function, call.started) || self.coverage.is_resting(call.function);
        is_whole && !self.exclusions.excludes(call)
    }

    /// This thread waits on a loop. So may any overdue call of its process, through a lock or an event loop.
    pub fn excuse_calls(&mut self, waiter: Tid) {
        for worker in self.pulse.tracked.iter().map(|tracked| tracked.worker).chain([Worker::Thread(waiter)])
        {
            self.exclusions.note_stuck(worker, monotonic_now());
        }
    }

    pub fn tell_overdue(&mut self, call: Call, bound: Duration, services: &mut Services) {
        let key = (call.worker(), call.function(), call.started);
        if self.overdue.len() < MOST_OVERDUE_CALLS && self.overdue.insert(key, call.clone()).is_none() {
            let usual = timing::well_known_bound(services.timings.statistics(call.function()));
            self.tell(News::Overdue { call, bound, usual }, services);
        }
    }

    pub fn tell_return(&mut self, call: Call, at: Duration, services: &mut Services) {
        self.tell(News::Returned { call, at }, services);
    }

    /// For calls whose finished record was dropped, or that left without passing an exit.
    pub fn tell_closed_calls(&mut self, services: &mut Services) {
        let closed = self.overdue.extract_if(|_, call| !services.probes.calls.open.has(call));
        for call in closed.map(|(_, call)| call).collect::<Vec<_>>() {
            self.tell_return(call, monotonic_now(), services);
        }
    }

    /// About three times a second. In a crowd, a process that uses next to no CPU skips every other time.
    pub fn sample(&mut self, is_crowd: bool, services: &mut Services, watch: &mut Watch) {
        let is_quiet = is_crowd && self.pulse.tracked.is_empty() && self.pulse.cpu_bound.is_quiet();
        self.skips_sample = is_quiet && !self.skips_sample;
        if self.skips_sample {
            return;
        }
        let now = self.process.cpu_sample(Some(services.host));
        services.outbox.quiet_news(self.id, News::Cpu(now));
        if self.phase == Phase::AwaitingExec {
            return;
        }
        self.exclusions
            .keep_callees_of(|worker| self.pulse.tracked.iter().any(|tracked| tracked.worker == worker));
        if self.finished_calls > 0 {
            services.outbox.quiet_news(self.id, News::Calls(std::mem::take(&mut self.finished_calls)));
        }
        if (watch.is_prompt() || self.pulse.cpu_bound.has_stirred())
            && (!is_quiet || self.pulse.anomaly.is_due(now.at))
        {
            self.coverage.rescan(now.process, &self.process, services, watch);
        }
        if !self.pulse.tracked.is_empty() {
            self.list_requests(services, watch);
        }
        let (is_go, is_explained) = (self.coverage.is_go(), self.allowance.is_resting());
        let beat = Beat { id: self.id, process: &self.process, now, is_go, is_explained };
        self.pulse.take(beat, &mut services.outbox, &services.mailbox, &services.symbols);
    }

    /// Times hot functions in windows, so that the probes stay within the policy's overhead, and looks for
    /// the files of a program that is starting.
    pub fn tend_probes(&mut self, services: &mut Services, watch: &mut Watch) {
        let now = monotonic_now();
        if now >= self.next_review && !self.allowance.is_idle() {
            self.next_review = now + REVIEW_INTERVAL;
            match self.allowance.review(now, watch.spec.policy.overhead, services.call_cost) {
                Some(Change::Rest(functions)) => {
                    functions.iter().for_each(|&function| services.timings.note_rest(function, now));
                    self.overdue.retain(|(_, function, _), _| !functions.contains(function));
                    self.coverage.rest(&functions, &self.process, services, watch);
                    services.outbox.news(self.id, News::Untimed(functions));
                }
                Some(Change::WakeAll) => {
                    self.coverage.wake_all(&self.process, services, watch);
                    services.review_by = Some(now + REVIEW_INTERVAL);
                }
                None => {}
            }
        }
        if self.coverage.next_early_scan().is_some() {
            self.coverage.scan_if_changed(&self.process, services, watch);
        }
    }

    /// Without any, it needs attention only when it is sampled.
    pub fn has_business(&self) -> bool {
        !self.allowance.is_idle() || self.next_deadline().is_some()
    }

    /// Whatever else falls due is met within a scan's interval.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.coverage.next_early_scan()
    }
}
