//! The one event loop that joins the stages. It never waits on a target: whatever can, runs as a job.

mod act;
mod catalogue;
mod coverage;
mod cpu_bound;
mod examine;
mod follow;
mod goroutines;
mod hooks;
mod launch;
mod look;
mod look_budget;
mod mailbox;
mod member;
mod nominate;
mod orders;
mod outbox;
mod placing;
mod prepare;
mod remote;
mod resume;
mod status;
mod suspect;
mod upkeep;
mod vigil;
mod watch;
mod watches;
mod windows;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub use examine::{Examined, Examiner};
pub use launch::{LAUNCH_MODE, Launch, Streams, launch_main};
use loopmon_symbols::Symbols;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
pub use orders::Order;
pub use prepare::Prepared;
pub use remote::Remote;
use wildmatch::WildMatch;

use self::hooks::{HookEnd, Moment};
use self::look_budget::LookBudget;
use self::mailbox::{Mailbox, Message};
use self::member::Member;
use self::outbox::Outbox;
use self::upkeep::Upkeep;
use self::vigil::Vigil;
use self::watch::Watch;
use crate::model::{Event, Hooks, Incident, Observer, Pid, Tally, Totals, WatchId};
use crate::probe::{self, Probes};
use crate::process::{HostCpu, monotonic_now};
use crate::store::Recorder;
use crate::timing::Timings;

/// No longer than the smallest automatic bound, so that every call is seen before it is overdue.
const SCAN_INTERVAL: Duration = Duration::from_millis(100);
const SHORTEST_SCAN_INTERVAL: Duration = Duration::from_millis(10);
/// Samples are taken at every third scan, and cost no wake-up of their own.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(290);
/// Of processes.
const CROWD: usize = 64;
/// Until it has been measured.
const USUAL_CALL_COST: Duration = Duration::from_micros(10);
/// The epoll token of everything but a pidfd, whose token is its pid.
const NOT_A_PROCESS: u64 = 0;

pub struct Agent {
    core: Core,
    watches: BTreeMap<WatchId, Watch>,
    last_watch: WatchId,
    /// Each one's watch is among `watches`.
    members: HashMap<Pid, Member>,
    /// When each is to be placed, if it still lives.
    newcomers: HashMap<Pid, Duration>,
    /// Gone, with incidents whose CPU after is still being measured.
    departed: Vec<Member>,
    is_daemon: bool,
    tells_calls: bool,
    ends_with_last_watch: bool,
    refused_config: Option<String>,
    started: Duration,
    next_scan: Duration,
    next_sample: Duration,
    upkeep: Upkeep,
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
    /// Beside each policy's own list.
    never: Vec<WildMatch>,
    hooks: Hooks,
    running_hooks: usize,
    call_cost: Duration,
    is_calibrated: bool,
    /// A window has opened, which must not last for a whole scan interval.
    review_by: Option<Duration>,
    totals: Totals,
}

impl Agent {
    pub fn new(state_dir: &Path, observer: Box<dyn Observer>) -> Result<Self> {
        let probes = probe::load()?;
        let recorder = Recorder::open(state_dir)?;
        let mailbox = Mailbox::new()?;
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(&mailbox, EpollEvent::new(EpollFlags::EPOLLIN, NOT_A_PROCESS))?;
        // Edge-triggered, or a record that asks for no wake-up would cause one all the same.
        let on_wakeup = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, NOT_A_PROCESS);
        epoll.add(&probes.life, on_wakeup)?;
        epoll.add(&probes.calls, on_wakeup)?;
        epoll.add(&probes.log, on_wakeup)?;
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
            host: std::env::var_os("LOOPMON_HOST")
                .map_or_else(nix::unistd::gethostname, Ok)?
                .to_string_lossy()
                .into_owned(),
            never: Vec::new(),
            hooks: Hooks::default(),
            running_hooks: 0,
            call_cost: USUAL_CALL_COST,
            is_calibrated: false,
            review_by: None,
            totals: Totals::new(),
        };
        core.pass_on_store_warnings();
        let started = monotonic_now();
        Ok(Self {
            core,
            watches: BTreeMap::new(),
            last_watch: 0,
            members: HashMap::new(),
            newcomers: HashMap::new(),
            departed: Vec::new(),
            is_daemon: false,
            tells_calls: false,
            ends_with_last_watch: true,
            refused_config: None,
            started,
            next_scan: Duration::ZERO,
            next_sample: Duration::ZERO,
            upkeep: Upkeep::new(started),
        })
    }

    pub fn remote(&self) -> Remote {
        Remote { sender: self.core.mailbox.sender(), symbols: self.core.symbols.clone() }
    }

    pub fn telling_calls(self, tells_calls: bool) -> Self {
        Self { tells_calls, ..self }
    }

    pub fn outlast_watches(&mut self) {
        self.ends_with_last_watch = false;
    }

    /// Until a [`Remote`] says stop or, by default, its last watch ends. Then it drains and saves.
    pub fn run(mut self) -> Result<()> {
        let mut is_stopping = false;
        while !(self.departed.is_empty()
            && (is_stopping || self.ends_with_last_watch && self.watches.is_empty()))
        {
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
            if is_stopping {
                // The stop can overtake the news that a process has just died of its signal.
                for pid in self.members.keys().copied().collect::<Vec<_>>() {
                    self.remove_if_exited(pid);
                }
            }
            self.keep_time();
        }
        self.finish(is_stopping);
        Ok(())
    }

    /// Returns the processes that have exited.
    fn wait(&mut self) -> Result<Vec<Pid>> {
        let deadlines =
            self.members.values().filter_map(Member::next_deadline).chain(self.core.review_by.take());
        let left = deadlines.fold(self.next_scan, Ord::min).saturating_sub(monotonic_now());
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

    fn take_finished_calls(&mut self) {
        let mut of_suspects = Vec::new();
        let Core { probes, timings, outbox, .. } = &mut self.core;
        probes.log.drain().into_iter().for_each(|warning| outbox.warning(warning));
        probes.calls.drain(|call| {
            if self.tells_calls {
                outbox.event(Event::of_call(&call, &timings.key(call.function).function));
            }
            let mut member = self.members.get_mut(&call.pid);
            member.iter_mut().for_each(|member| member.count_call(&call));
            if member.as_ref().is_none_or(|member| member.may_learn_from(&call)) {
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
            self.core.looks.finish(finding.look.urgency, finding.cost, monotonic_now());
            for link in
                finding.bystanders.callers.iter().flat_map(|chain| &chain.links[..chain.links.len() - 1])
            {
                self.with_member(link.pid, |member, _, _| member.excuse_calls(link.tid));
            }
        }
        match message {
            Message::Call(task) => task(self),
            Message::Calibrated(cost) => self.core.call_cost = cost,
            Message::HookEnded(end) => self.hook_ended(end),
            message => {
                let Some(process) = message.process() else { return };
                if self
                    .members
                    .get(&process.pid())
                    .is_some_and(|member| Arc::ptr_eq(&member.process, process))
                {
                    self.with_member(process.pid(), |member, core, watch| {
                        member.receive(message, core, watch)
                    });
                }
            }
        }
    }

    fn hook_ended(&mut self, end: HookEnd) {
        self.core.running_hooks -= 1;
        if let Some(failure) = end.failure {
            self.core.count(&end.label, Tally::HookFailure, 1);
            self.core.outbox.warning(failure);
        }
        if end.moment != Moment::After {
            self.with_member(end.pid, |member, _, _| member.hook_ended(end.incident));
        }
    }

    fn keep_time(&mut self) {
        let now = monotonic_now();
        self.core.vigil.note_awake(now);
        if now >= self.next_scan {
            self.scan_open_calls(now);
            self.place_newcomers(now);
            self.retire_spent_watches();
        }
        let host = (now >= self.next_sample).then(|| HostCpu::read().unwrap_or_default());
        if host.is_some() {
            self.next_sample = now + SAMPLE_INTERVAL;
        }
        let is_crowd = self.members.len() > CROWD;
        self.core.looks.begin_round();
        for member in self.members.values_mut().filter(|member| host.is_some() || member.has_business()) {
            let watch = self.watches.get_mut(&member.watch).expect("a member has a watch");
            if let Some(host) = host {
                member.sample(host, is_crowd, &mut self.core, watch);
            }
            member.advance(&mut self.core, watch);
        }
        for member in &mut self.departed {
            host.map(|host| member.record_cpu(Some(host)));
            member.tell_settled(now, &mut self.core);
        }
        self.departed.retain(Member::has_news_to_tell);
        self.do_upkeep(now);
    }

    fn scan_open_calls(&mut self, now: Duration) {
        self.next_scan = now + SCAN_INTERVAL;
        let mut leftovers = Vec::new();
        for call in self.core.probes.calls.open_calls() {
            let member = self.members.get_mut(&call.pid());
            let Some(member) =
                member.filter(|member| member.coverage.has_timed(call.function(), call.started))
            else {
                leftovers.push(call);
                continue;
            };
            let policy = &self.watches[&member.watch].spec.policy;
            let bound = self
                .core
                .timings
                .bound_under(call.function(), policy)
                .min(policy.limit.unwrap_or(Duration::MAX));
            match call.started.saturating_add(bound) {
                due if due <= now => member.suspect_call(call, bound),
                due => self.next_scan = self.next_scan.min(due.max(now + SHORTEST_SCAN_INTERVAL)),
            }
        }
        for call in leftovers {
            self.core.probes.calls.discard(&call);
        }
        for member in self.members.values_mut().filter(|member| !member.suspects.is_empty()) {
            member.clear_closed_calls(&mut self.core);
        }
    }

    fn with_member(&mut self, pid: Pid, change: impl FnOnce(&mut Member, &mut Core, &mut Watch)) {
        if let Some(member) = self.members.get_mut(&pid) {
            change(
                member,
                &mut self.core,
                self.watches.get_mut(&member.watch).expect("a member has a watch"),
            );
        }
    }

    fn finish(mut self, is_stopping: bool) {
        self.take_finished_calls();
        self.pass_on_attachments();
        // A hook would be killed with the agent.
        self.core.hooks = Hooks::default();
        for (_, member) in self.members.drain() {
            member.leave(&mut self.core);
        }
        self.save();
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

    fn count(&mut self, label: &str, tally: Tally, times: u64) {
        *self.totals.entry(label.into()).or_default().entry(tally).or_default() += times;
    }

    /// Stores an incident's news, and tells the user and the hook.
    fn tell(&mut self, incident: &mut Incident, label: &str) {
        self.recorder.record(incident, None);
        self.pass_on_store_warnings();
        self.count(label, Tally::Outcome(incident.outcome), 1);
        self.outbox.event(Event::Incident(Box::new(incident.clone())));
        if incident.due {
            self.start_hook(Moment::After, incident, label);
        }
    }

    /// The first time that a function is timed.
    fn calibrate(&mut self) {
        if !std::mem::replace(&mut self.is_calibrated, true) {
            let uprobes = self.probes.uprobes.clone();
            let job =
                move |_: &_| Message::Calibrated(uprobes.measure_call_cost().unwrap_or(USUAL_CALL_COST));
            let _ = self.mailbox.spawn("calibrate", job);
        }
    }
}
