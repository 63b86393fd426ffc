//! The thread that keeps up with the watched processes. It places each in its watch, keeps its probes attached,
//! learns from its calls, samples it, and tells the supervisor. It decides nothing about a suspect.

mod anomaly;
mod catalogue;
mod coverage;
mod cpu_bound;
mod deadlocks;
mod goroutines;
mod job;
mod learning;
mod mailbox;
mod outbox;
mod placing;
mod pulse;
mod requests;
mod routes;
mod sampling;
mod upkeep;
mod watch;
mod watched;
mod watches;

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};
pub use catalogue::{Catalogue, Surveyed};
pub use coverage::MOST_PROBES;
pub use job::track_job;
use loopmon_core::Input;
use loopmon_symbols::Symbols;
pub use mailbox::{Note, Request, Sender};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use self::mailbox::Mailbox;
use self::outbox::Outbox;
use self::upkeep::Upkeep;
use self::watch::Watch;
use self::watched::Watched;
use super::message::{self, Message, ProbeCounts};
use super::store_thread::Store;
use crate::model::{Event, HostCpu, Origin, Pid, WatchId};
use crate::probe::{ProbeLog, Probes};
use crate::process::{host_cpu, monotonic_now};
use crate::timing::Timings;

/// No longer than the smallest automatic bound, so that every call is seen before it is overdue.
const SCAN_INTERVAL: Duration = Duration::from_millis(100);
const SHORTEST_SCAN_INTERVAL: Duration = Duration::from_millis(10);
/// Samples are taken at every third scan, and cost no wake-up of their own.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(290);
/// Among more processes than this, the quiet ones are sampled less often.
const CROWD: usize = 64;
/// What a timed call is taken to cost until that has been measured.
const USUAL_CALL_COST: Duration = Duration::from_micros(10);
/// The epoll token of everything but a pidfd, whose token is its pid.
const NOT_A_PROCESS: u64 = 0;

/// Edge-triggered, or a record that asks for no wake-up would cause one all the same.
fn on_wakeup() -> EpollEvent {
    EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, NOT_A_PROCESS)
}

pub struct Tracker {
    services: Services,
    watches: BTreeMap<WatchId, Watch>,
    last_watch: WatchId,
    /// Each one's watch is among `watches`.
    processes: HashMap<Pid, Watched>,
    /// When each is to be placed, if it still lives.
    newcomers: HashMap<Pid, Duration>,
    is_daemon: bool,
    tells_calls: bool,
    next_scan: Duration,
    next_sample: Duration,
    upkeep: Upkeep,
}

/// What every watched process's bookkeeping needs.
struct Services {
    probes: Probes,
    symbols: Arc<Symbols>,
    timings: Timings,
    store: Store,
    outbox: Outbox,
    mailbox: Mailbox,
    epoll: Epoll,
    /// As of the last sample.
    host: HostCpu,
    last_process: u64,
    searches: deadlocks::SearchBudget,
    call_cost: Duration,
    is_calibrated: bool,
    /// A window has opened, which must not last for a whole scan interval.
    review_by: Option<Duration>,
}

impl Tracker {
    pub fn start(
        probes: Probes,
        symbols: Arc<Symbols>,
        store: Store,
        driver: message::Sender,
    ) -> Result<(Sender, JoinHandle<()>)> {
        let mailbox = Mailbox::new()?;
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(&mailbox, EpollEvent::new(EpollFlags::EPOLLIN, NOT_A_PROCESS))?;
        epoll.add(&probes.life, on_wakeup())?;
        epoll.add(&probes.calls, on_wakeup())?;
        probes.log.iter().try_for_each(|log| epoll.add(log, on_wakeup()))?;
        let sender = mailbox.sender();
        let services = Services {
            probes,
            symbols,
            timings: Timings::default(),
            store,
            outbox: Outbox::new(driver),
            mailbox,
            epoll,
            host: host_cpu().unwrap_or_default(),
            last_process: 0,
            searches: Default::default(),
            call_cost: USUAL_CALL_COST,
            is_calibrated: false,
            review_by: None,
        };
        let mut tracker = Self {
            services,
            watches: BTreeMap::new(),
            last_watch: 0,
            processes: HashMap::new(),
            newcomers: HashMap::new(),
            is_daemon: false,
            tells_calls: false,
            next_scan: Duration::ZERO,
            next_sample: Duration::ZERO,
            upkeep: Upkeep::new(monotonic_now()),
        };
        let thread = std::thread::Builder::new().name("tracker".into()).spawn(move || {
            // An agent that has lost its tracker must end, and not seem to watch.
            let ended = catch_unwind(AssertUnwindSafe(|| tracker.run()));
            tracker.finish(ended.unwrap_or_else(|_| Err(anyhow!("loopmon met a bug of its own"))));
        })?;
        Ok((sender, thread))
    }

    fn run(&mut self) -> Result<()> {
        loop {
            let exited = self.wait()?;
            // A call that was stuck may have returned since that was noted.
            let (exclusions, requests): (Vec<_>, Vec<_>) =
                std::iter::from_fn(|| self.services.mailbox.next())
                    .partition(|request| matches!(request, Request::Note(_, Note::DoNotLearn(_))));
            exclusions.into_iter().for_each(|request| self.serve(request));
            self.take_life_events();
            self.take_finished_calls();
            for pid in exited {
                self.remove_if_exited(pid);
            }
            for request in requests {
                match request {
                    Request::Finish => return Ok(()),
                    request => self.serve(request),
                }
            }
            self.keep_time();
        }
    }

    /// Returns the processes that have exited.
    fn wait(&mut self) -> Result<Vec<Pid>> {
        self.services.outbox.flush_if_due(monotonic_now());
        let deadlines =
            self.processes.values().filter_map(Watched::next_deadline).chain(self.services.review_by.take());
        let left = deadlines.fold(self.next_scan, Ord::min).saturating_sub(monotonic_now());
        let timeout = EpollTimeout::try_from(left.as_micros().div_ceil(1000))?;
        let mut events = [EpollEvent::empty(); 64];
        let count = match self.services.epoll.wait(&mut events, timeout) {
            Err(nix::errno::Errno::EINTR) => 0,
            count => count?,
        };
        let tokens = events[..count].iter().map(EpollEvent::data);
        Ok(tokens.filter(|&token| token != NOT_A_PROCESS).map(|token| Pid(token as i32)).collect())
    }

    fn serve(&mut self, request: Request) {
        match request {
            Request::StartWatch { prepared, launched, reply } => {
                let id = self.start_watch(*prepared, Origin::Foreground);
                launched.inspect(|&pid| self.with_process(pid, |watched, _, _| watched.await_exec()));
                self.reply(reply, id);
            }
            Request::Attach(prepared, reply) => {
                let attached = self.attach(*prepared);
                self.reply(reply, attached);
            }
            Request::Detach(id, reply) => {
                let detached = self.detach(id);
                self.reply(reply, detached);
            }
            Request::Restore { attached, last_id, reply } => {
                self.restore(attached, last_id);
                self.reply(reply, ());
            }
            Request::Configure { settings, watches, retention, reply } => {
                self.services.outbox.input(Input::Configure(settings));
                self.configure(watches);
                self.set_retention(retention);
                self.reply(reply, ());
            }
            Request::ProcessesOf(id, reply) => self.reply(reply, self.processes_of(id)),
            Request::Status(reply) => {
                let Probes { calls, life, failures, .. } = &self.services.probes;
                let (dropped_calls, open_calls) = (failures.dropped_calls(), calls.open.all().len());
                let of_watch = |(&id, watch): (&WatchId, &Watch)| {
                    (id, watch.routes.status(watch.spec.policy.bound, &self.services.timings))
                };
                let routes = self.watches.iter().map(of_watch).collect();
                let counts = ProbeCounts {
                    routes,
                    dropped_calls,
                    open_calls,
                    enrolled_processes: life.enrolled().len(),
                };
                self.services.outbox.push(Message::Status(counts, reply));
            }
            Request::TellCalls => self.tells_calls = true,
            Request::Note(process, note) => {
                if self
                    .processes
                    .get(&process.pid())
                    .is_some_and(|watched| Arc::ptr_eq(&watched.process, &process))
                {
                    self.with_process(process.pid(), |watched, services, watch| {
                        watched.receive(note, services, watch)
                    });
                }
            }
            Request::Caller(pid, tid) => self.with_process(pid, |watched, _, _| watched.excuse_calls(tid)),
            Request::Calibrated(cost) => self.services.call_cost = cost,
            Request::Finish => {}
        }
    }

    /// The driver hears of a change before whoever asked for it can ask the driver anything.
    fn reply<T>(&mut self, reply: tokio::sync::oneshot::Sender<T>, answer: T) {
        self.services.outbox.flush();
        let _ = reply.send(answer);
    }

    fn take_finished_calls(&mut self) {
        let mut overdue = Vec::new();
        let Services { probes, timings, outbox, .. } = &mut self.services;
        probes.log.iter_mut().for_each(ProbeLog::drain);
        probes.calls.drain(|call| {
            if self.tells_calls {
                outbox.event(Event::of_call(&call, &timings.key(call.function).function));
            }
            let mut watched = self.processes.get_mut(&call.pid);
            let was_overdue = watched.as_mut().and_then(|watched| watched.finish_call(&call));
            overdue.extend(was_overdue.map(|open| (open, call.returned)));
            if watched.is_none_or(|watched| watched.may_learn_from(&call)) {
                timings.record(call.function, call.returned.saturating_sub(call.started));
            }
        });
        for (pid, answered) in probes.traffic.take_answered() {
            if let Some(watched) = self.processes.get_mut(&pid)
                && watched.finish_request(&answered)
                && let Some(watch) = self.watches.get_mut(&watched.watch)
            {
                watch.routes.learn(&answered, &watch.spec.name, timings);
            }
        }
        for (call, at) in overdue {
            self.with_process(call.pid(), |watched, services, _| watched.tell_return(call, at, services));
        }
    }

    fn keep_time(&mut self) {
        let now = monotonic_now();
        if now >= self.next_scan {
            self.scan_open_calls(now);
            self.place_newcomers(now);
            self.retire_spent_watches();
        }
        let is_sampling = now >= self.next_sample;
        if is_sampling {
            (self.next_sample, self.services.host) = (now + SAMPLE_INTERVAL, host_cpu().unwrap_or_default());
        }
        let is_crowd = self.processes.len() > CROWD;
        for watched in self.processes.values_mut() {
            if is_sampling || watched.has_business() {
                let watch = self.watches.get_mut(&watched.watch).expect("a process has a watch");
                if is_sampling {
                    watched.sample(is_crowd, &mut self.services, watch);
                }
                watched.tend_probes(&mut self.services, watch);
            }
        }
        self.do_upkeep(now);
    }

    fn scan_open_calls(&mut self, now: Duration) {
        self.next_scan = now + SCAN_INTERVAL;
        for watched in self.processes.values_mut() {
            watched.tell_closed_calls(&mut self.services);
            watched.scan_requests(&mut self.services, &self.watches[&watched.watch]);
        }
        for call in self.services.probes.calls.open.all() {
            let watched = self.processes.get_mut(&call.pid());
            let Some(watched) =
                watched.filter(|watched| watched.coverage.has_timed(call.function(), call.started))
            else {
                self.services.probes.calls.open.discard(&call);
                continue;
            };
            let policy = &self.watches[&watched.watch].spec.policy;
            let bound = self.services.timings.bound_under(call.function(), policy);
            let bound = bound.min(policy.limit.unwrap_or(Duration::MAX));
            match call.started.saturating_add(bound) {
                due if due <= now => watched.tell_overdue(call, bound, &mut self.services),
                due => self.next_scan = self.next_scan.min(due.max(now + SHORTEST_SCAN_INTERVAL)),
            }
        }
    }

    fn with_process(&mut self, pid: Pid, change: impl FnOnce(&mut Watched, &mut Services, &mut Watch)) {
        if let Some(watched) = self.processes.get_mut(&pid) {
            change(
                watched,
                &mut self.services,
                self.watches.get_mut(&watched.watch).expect("a process has a watch"),
            );
        }
    }

    fn finish(mut self, ended: Result<()>) {
        self.take_finished_calls();
        // The stop can overtake the news that a process has just died of its signal.
        let pids: Vec<Pid> = self.processes.keys().copied().collect();
        pids.iter().for_each(|&pid| self.remove_if_exited(pid));
        self.pass_on_attachments();
        pids.into_iter().for_each(|pid| self.release(pid));
        self.save();
        self.services.outbox.push(Message::TrackerEnded(ended));
        self.services.outbox.flush();
        self.services.probes.uprobes.finish_detaching();
    }
}

impl Services {
    /// The first time that a function is timed.
    fn calibrate(&mut self) {
        if !std::mem::replace(&mut self.is_calibrated, true) {
            let uprobes = self.probes.uprobes.clone();
            let job = move || Request::Calibrated(uprobes.measure_call_cost().unwrap_or(USUAL_CALL_COST));
            let _ = self.mailbox.spawn("calibrate", job);
        }
    }
}
