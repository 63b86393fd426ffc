//! The agent's decisions as one state machine. Its driver passes each [`Input`] to [`Supervisor::handle`], takes
//! every [`Effect`] from [`Supervisor::poll`], and polls again by [`Supervisor::next_timeout`].

mod action;
mod cancelling;
mod context;
mod dormant;
mod grounds;
mod history;
mod hooks;
mod interface;
mod orders;
mod outbox;
mod process;
mod records;
mod requests;
mod stall;
mod status;
mod suspect;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use action::ORDER_LIFETIME;
pub use interface::*;
use tracing::debug;

use self::context::{Facts, Shared, Watch};
use self::dormant::Dormant;
use self::process::{Life, Process};
use crate::incident::{IncidentKey, State};
use crate::model::{
    Effort, Incident, IncidentKind, Look, LookId, Origin, ProcessId, Tally, Totals, WatchId, WatchSpec,
    WatchStatus, Worker,
};
use crate::schedule::{Account, Deadline, Need, Priority, Timer};

/// Nearly every loop that a search can find shows within this time.
const JOBS_SEARCH: Duration = Duration::from_secs(2);
const HEARTBEAT: Duration = Duration::from_secs(1);
/// After a longer silence, loopmon itself was stopped, frozen or starved.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Supervisor {
    shared: Shared,
    watches: BTreeMap<WatchId, Arc<Watch>>,
    processes: BTreeMap<ProcessId, Process>,
    dormant: Dormant,
    account: Account,
    /// Those that are under way, with their watches' labels.
    looks: BTreeMap<LookId, (Priority, Effort, String)>,
    last_look: u64,
    /// Nothing has come in, and no time has passed, since the timers were last seen to.
    is_settled: bool,
}

impl Supervisor {
    pub fn new(host: String, now: Now) -> Self {
        let (settings, is_stopping, trusted_since, actions, places, outbox, last_key) = Default::default();
        let shared =
            Shared { now, host, settings, is_stopping, trusted_since, actions, places, outbox, last_key };
        let (watches, processes, dormant, account, looks, last_look) = Default::default();
        Self { shared, watches, processes, dormant, account, looks, last_look, is_settled: true }
    }

    pub fn handle(&mut self, now: Now, input: Input) {
        self.set_time(now);
        self.is_settled = false;
        match input {
            Input::Configure(settings) => {
                self.account.budget = settings.budget;
                if settings.never != std::mem::replace(&mut self.shared.settings, settings.clone()).never {
                    self.shared.trusted_since = now.monotonic;
                    self.processes.values().for_each(|process| process.revoke(&mut self.shared));
                }
            }
            Input::Watch { id, spec, origin } => self.set_watch(id, *spec, origin),
            Input::WatchEnded(id) => drop(self.watches.remove(&id)),
            Input::Resume { incident, is_alive } => {
                let watch = self.watches.values().find(|watch| watch.spec.name == incident.watch);
                let label = watch.map_or(Origin::Attached.label(""), |watch| watch.label());
                self.dormant.resume(incident, is_alive, label, &mut self.shared);
            }
            Input::Places(stored) => {
                stored
                    .into_iter()
                    .for_each(|(key, holds)| _ = self.shared.places.entry(key).or_insert(holds));
            }
            Input::PastActions(actions) => self.shared.actions.restore(actions, now.monotonic, now.wall),
            Input::Joined { process: id, watch, identity, name } => {
                let watch =
                    self.watches.get(&watch).expect("a watch is announced before its processes").clone();
                let facts = Facts {
                    id,
                    identity,
                    name,
                    watch,
                    joined: now.monotonic,
                    cpu: Default::default(),
                    requests: Vec::new(),
                };
                self.processes.insert(id, Process::new(facts));
            }
            Input::Process(id, news) => self.receive(id, news),
            Input::Stored { id } => self.stored(id),
            Input::HookEnded { hook, failure } => self.hook_ended(hook, failure),
            Input::Order(order) => self.order(order),
            Input::Stop => {
                self.shared.is_stopping = true;
                self.processes.values().for_each(|process| process.revoke(&mut self.shared));
            }
        }
    }

    /// Call it until it returns `None`.
    pub fn poll(&mut self, now: Now) -> Option<Effect> {
        if self.shared.outbox.effects.is_empty() {
            self.set_time(now);
            if !std::mem::replace(&mut self.is_settled, true) {
                self.keep_time();
            }
        }
        self.shared.outbox.effects.pop_front()
    }

    pub fn next_timeout(&self) -> Option<Deadline> {
        let now = self.shared.now.monotonic;
        let wanted = self.wanted_looks().into_iter();
        let looks = wanted
            .filter_map(|(priority, due, ..)| Some((self.account.admits_at(priority, due)?, Timer::Look)));
        let heartbeat = (!self.looks.is_empty()).then_some((now + HEARTBEAT, Timer::Heartbeat));
        let others = self.processes.values().flat_map(Process::deadlines);
        looks.chain(heartbeat).chain(others).filter(|&(at, _)| now < at && at < Duration::MAX).min()
    }

    pub fn has_watches(&self) -> bool {
        !self.watches.is_empty()
    }

    /// No process is left, and every incident's news has been stored and told.
    pub fn is_drained(&self) -> bool {
        self.processes.is_empty() && !self.shared.outbox.is_writing()
    }

    /// The store has yet to give some incident its id.
    pub fn awaits_id(&self) -> bool {
        self.watched().flat_map(Process::incidents).any(|incident| incident.record.id == 0)
    }

    pub fn watches(&self, now: Duration) -> Vec<WatchStatus> {
        let mut by_watch = BTreeMap::<_, Vec<_>>::new();
        self.watched().for_each(|process| by_watch.entry(process.facts.watch.id).or_default().push(process));
        let status =
            |watch: &Arc<Watch>| status::of_watch(watch, by_watch.remove(&watch.id).unwrap_or_default(), now);
        self.watches.values().map(status).collect()
    }

    /// The incidents that wait for an operator's order.
    pub fn questions(&self) -> Vec<Incident> {
        let waiting = self.watched().flat_map(|process| {
            process.incidents().filter(|incident| incident.awaits_answer(&process.facts.watch.spec.policy))
        });
        let mut questions: Vec<_> = waiting.map(|incident| incident.record.clone()).collect();
        questions.sort_by_key(|incident| incident.id);
        questions
    }

    pub fn totals(&self) -> &Totals {
        &self.shared.outbox.totals
    }

    fn watched(&self) -> impl Iterator<Item = &Process> {
        self.processes.values().filter(|process| process.is_watched())
    }

    fn set_time(&mut self, now: Now) {
        let silence = now.monotonic.saturating_sub(std::mem::replace(&mut self.shared.now, now).monotonic);
        if silence > LONGEST_SILENCE && !self.looks.is_empty() {
            self.shared.trusted_since = now.monotonic;
        }
        self.is_settled &= silence.is_zero();
    }

    fn set_watch(&mut self, id: WatchId, spec: WatchSpec, origin: Origin) {
        let same_policy = self.watches.get(&id).filter(|old| old.spec.policy == spec.policy);
        let has_changed = same_policy.is_none();
        let policy_since = same_policy.map_or(self.shared.now.monotonic, |old| old.policy_since);
        let watch = Arc::new(Watch { id, spec, origin, policy_since });
        for process in self.processes.values_mut().filter(|process| process.facts.watch.id == id) {
            let old = std::mem::replace(&mut process.facts.watch, watch.clone());
            if has_changed {
                process.revoke(&mut self.shared);
            }
            if old.spec.policy.limit != watch.spec.policy.limit {
                process.suspects.values_mut().for_each(|suspect| suspect.grounds.clear_limits());
            }
        }
        self.watches.insert(id, watch);
    }

    fn receive(&mut self, id: ProcessId, news: News) {
        if let News::Looked { look, found, cost } = &news
            && let Some((priority, effort, label)) = self.looks.remove(look)
        {
            let verdict = found.as_ref().map(|found| found.report.judgement.verdict);
            let found_loop = verdict.is_some_and(|verdict| verdict.is_stuck());
            self.account.finish(priority, effort, *cost, found_loop, self.shared.now.monotonic);
            verdict.inspect(|&verdict| self.shared.outbox.count(&label, Tally::Look(verdict), 1));
        }
        if let News::Exited { is_success } = news {
            self.gather_incidents_of(id, is_success);
        }
        let Some(process) = self.processes.get_mut(&id) else { return };
        process.receive(news, &mut self.shared);
        if process.life == Life::Released {
            self.dormant.keep(self.processes.remove(&id).expect("it is there"), &mut self.shared);
            self.shared.outbox.push(Effect::Forget(id));
        }
    }

    /// A process may exit just after it has changed watches, before its incidents have followed it.
    fn gather_incidents_of(&mut self, id: ProcessId, is_success: bool) {
        let Some(process) = self.processes.get_mut(&id).filter(|process| !process.is_checking()) else {
            return;
        };
        self.dormant.hand_over(process, &mut self.shared);
        let identity = process.facts.identity.clone();
        let earlier = self.processes.values_mut().filter(|process| process.facts.identity == identity);
        earlier.for_each(|process| process.exit_in_place_of_release(is_success));
    }

    fn stored(&mut self, id: u64) {
        let Some(key) = self.shared.outbox.stored(id) else { return };
        let closing = self.processes.values_mut().flat_map(|process| &mut process.closing);
        let elsewhere = closing.chain(self.dormant.get_mut(key)).filter(|incident| incident.key == key);
        elsewhere.for_each(|incident| incident.record.id = id);
        if let Some((process, worker)) = holder_of(&mut self.processes, key) {
            let suspect = process.suspects.get_mut(&worker).expect("it was just found");
            suspect.incident.iter_mut().for_each(|incident| incident.record.id = id);
            // The action may have waited for nothing but this.
            if suspect.looks.running().is_none() {
                process.decide(worker, &mut self.shared);
            }
        }
    }

    fn hook_ended(&mut self, hook: HookId, failure: Option<String>) {
        let Some(hook) = self.shared.outbox.hooks.end(hook) else { return };
        failure.inspect(|why| self.shared.outbox.hook_failed(&hook, &format!("failed: {why}")));
        if hook.moment == Moment::After {
            return;
        }
        let now = self.shared.now.monotonic;
        let open = holder_of(&mut self.processes, hook.key).and_then(|(process, worker)| {
            let suspect = process.suspects.get_mut(&worker)?;
            suspect.looks.hasten(now, Priority::Decisive);
            suspect.incident.as_mut()
        });
        if let Some(incident) =
            open.or(self.dormant.get_mut(hook.key)).filter(|open| open.state == State::Hook)
        {
            incident.state = State::Due { since: now };
        }
    }

    fn order(&mut self, order: Order) {
        self.hand_over_dormant();
        if let Err((id, why)) = orders::deliver(order, self.processes.values_mut(), self.shared.now.monotonic)
        {
            self.shared.outbox.push(Effect::Answer(id, Err(why)));
        }
    }

    fn hand_over_dormant(&mut self) {
        if !self.dormant.is_empty() {
            for process in
                self.processes.values_mut().filter(|process| process.is_watched() && !process.is_checking())
            {
                self.dormant.hand_over(process, &mut self.shared);
            }
            self.dormant.tell_untold(&mut self.shared);
        }
    }

    fn keep_time(&mut self) {
        self.hand_over_dormant();
        self.start_hooks();
        self.processes.values_mut().for_each(|process| process.keep_time(&mut self.shared));
        let is_over =
            |_: &_, process: &mut Process| process.life == Life::Exited && process.closing.is_empty();
        self.processes
            .extract_if(.., is_over)
            .for_each(|(id, _)| self.shared.outbox.push(Effect::Forget(id)));
        self.start_looks();
    }

    fn start_hooks(&mut self) {
        // A hook would be killed with the agent.
        if self.shared.is_stopping {
            for hook in
                self.shared.outbox.hooks.take_waiting().iter().filter(|hook| hook.moment == Moment::After)
            {
                self.shared.outbox.hook_failed(hook, "was dropped: loopmon is stopping");
            }
        }
        while let Some(run) = self.shared.outbox.hooks.start_next(&self.shared.settings.hooks) {
            match run.command.is_empty() {
                true => self.hook_ended(run.id, None),
                false => self.shared.outbox.push(Effect::RunHook(Box::new(run))),
            }
        }
    }

    /// The most pressing first, and of equals the one that has waited longest.
    fn wanted_looks(&self) -> Vec<(Priority, Duration, ProcessId, Worker)> {
        // A process that has changed watches gets its incidents back once the old watch's last check is over.
        let checking = self.processes.values().filter(|process| process.is_checking());
        let checking: Vec<_> = checking.map(|process| &process.facts.identity).collect();
        let free = self
            .watched()
            .filter(|process| !self.shared.is_stopping && !checking.contains(&&process.facts.identity));
        let wanted = free.flat_map(|process| {
            process
                .wanted_looks(&self.shared)
                .map(|(priority, due, worker)| (priority, due, process.facts.id, worker))
        });
        let mut wanted: Vec<_> = wanted.collect();
        wanted.sort();
        wanted
    }

    fn start_looks(&mut self) {
        let now = self.shared.now.monotonic;
        let mut due = self.wanted_looks();
        due.retain(|&(_, due, ..)| due <= now);
        let first_looks = due.iter().filter(|(priority, ..)| *priority == Priority::First).count();
        for (priority, due, id, worker) in due {
            let process = self.processes.get_mut(&id).expect("it wants a look");
            if !process.wanted_looks(&self.shared).any(|(.., wanted)| wanted == worker) {
                continue;
            }
            let policy = &process.facts.watch.spec.policy;
            let is_hurried = policy.patience.is_none()
                && policy.act_on.stalls
                && history::usual_length(&process.suspects[&worker], &process.facts).is_some();
            let (suspect, watch) =
                (process.suspects.get_mut(&worker).expect("it wants a look"), &process.facts.watch);
            let admitted = self.account.admits_at(priority, due);
            if admitted.is_none_or(|at| now < at) {
                let wait = admitted.map(|at| at - now);
                debug!(tid = %suspect.tid, ?priority, ?wait, "a look is put off: the budget has no room for it");
                continue;
            }
            let (has_incident, is_known_healthy) =
                (suspect.incident.is_some(), suspect.looks.is_known_healthy(now));
            let is_timeout =
                suspect.incident.as_ref().is_some_and(|open| open.record.kind == IncidentKind::Timeout);
            let need = Need {
                priority,
                // A call that is merely past its limit must not take the budget from a search for a loop.
                has_incident: suspect.is_in_loop_incident() && (priority != Priority::Routine || !is_timeout),
                is_without_loop: has_incident || suspect.order.is_some(),
                is_known_healthy,
                first_looks,
                is_hurried,
            };
            let longest_search = if self.shared.settings.guards_job { JOBS_SEARCH } else { Duration::MAX };
            let effort = self.account.start(need, longest_search, now);
            self.last_look += 1;
            let look = Look {
                id: LookId(self.last_look),
                process: id,
                worker,
                tid: suspect.tid,
                calls: suspect.grounds.calls(),
                is_suspect_anyway: has_incident
                    || suspect.grounds.is_cpu_bound
                    || suspect.grounds.is_deadlocked
                    || suspect.grounds.anomaly_looks > 0,
                may_time_out: watch.spec.policy.limit.is_some(),
                seeks_deadlock: suspect.may_be_deadlocked(),
                rule: watch.spec.policy.rule,
                captures: watch.spec.policy.capture,
                is_for_order: suspect.is_under_order(),
                effort,
                earlier: suspect
                    .streak
                    .as_ref()
                    .and(suspect.last.as_ref().filter(|last| !last.precedes_signal))
                    .map(|last| last.found.evidence.clone()),
                never: [&watch.spec.policy.never[..], &self.shared.settings.never].concat(),
            };
            debug!(tid = %suspect.tid, ?priority, ?effort, "a look starts");
            suspect.looks.begin(look.id, effort, now);
            self.looks.insert(look.id, (priority, effort, watch.label().into()));
            self.shared.outbox.push(Effect::Look(Box::new(look)));
        }
    }
}

fn holder_of(
    processes: &mut BTreeMap<ProcessId, Process>,
    key: IncidentKey,
) -> Option<(&mut Process, Worker)> {
    processes.values_mut().find_map(|process| {
        let mut suspects = process.suspects.values();
        let worker =
            suspects.find(|suspect| suspect.incident.as_ref().is_some_and(|open| open.key == key))?.worker;
        Some((process, worker))
    })
}
