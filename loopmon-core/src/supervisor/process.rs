//! One watched process: its suspects, and the incidents whose outcome is being measured.

use std::collections::BTreeMap;
use std::time::Duration;

use tracing::debug;

use super::action::{self, Attempt, ORDER_LIFETIME};
use super::cancelling::Cancelled;
use super::context::{Context, Facts, Shared};
use super::grounds::Grounds;
use super::stall::Pollers;
use super::suspect::{Sequel, Suspect};
use super::{AnomalyScore, Checked, CpuBound, Effect, News, Sample, Tracked, history};
use crate::incident::{Ending, OpenIncident};
use crate::model::{Call, Event, LookId, Outcome, Presence, Tally, Tid, Verdict, Worker, milliseconds};
use crate::schedule::{Deadline, Priority, Timer};

#[derive(Debug)]
pub struct Process {
    pub facts: Facts,
    pub suspects: BTreeMap<Worker, Suspect>,
    /// Closed, while their CPU after is measured.
    pub closing: Vec<OpenIncident>,
    pub anomaly: AnomalyScore,
    pub life: Life,
    /// While a last check is under way, the process's other news waits. Whatever a signal causes is then
    /// learned after the signal itself.
    checking: Option<(Attempt, Vec<News>)>,
    pollers: Pollers,
    cancelled: Cancelled,
    tracked: Vec<Tracked>,
    is_measuring: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Running,
    Exiting,
    Exited,
    Released,
}

impl Process {
    pub fn new(facts: Facts) -> Self {
        let (suspects, closing, anomaly, checking, pollers, tracked, is_measuring) = Default::default();
        Self {
            facts,
            suspects,
            closing,
            anomaly,
            life: Life::Running,
            checking,
            pollers,
            cancelled: Cancelled::default(),
            tracked,
            is_measuring,
        }
    }

    pub fn is_watched(&self) -> bool {
        matches!(self.life, Life::Running | Life::Exiting)
    }

    pub fn is_checking(&self) -> bool {
        self.checking.is_some()
    }

    pub fn incidents(&self) -> impl Iterator<Item = &OpenIncident> {
        self.suspects.values().flat_map(|suspect| &suspect.incident)
    }

    pub fn revoke(&self, shared: &mut Shared) {
        if self.is_checking() {
            shared.outbox.push(Effect::Revoke(self.facts.id));
        }
    }

    pub fn exit_in_place_of_release(&mut self, is_success: bool) {
        let waiting = self.checking.iter_mut().flat_map(|(_, waiting)| waiting);
        waiting
            .filter(|news| matches!(news, News::Released))
            .for_each(|news| *news = News::Exited { is_success });
    }

    pub fn receive(&mut self, news: News, shared: &mut Shared) {
        let now = shared.now.monotonic;
        match (news, &mut self.checking) {
            (News::Cpu(sample), _) => {
                self.facts.cpu.push(sample);
                self.is_measuring = false;
            }
            (News::Calls(count), _) => {
                shared.outbox.count(self.facts.watch.label(), Tally::Call, count);
                self.suspects.values_mut().for_each(|suspect| suspect.has_finished_calls |= count > 0);
            }
            (News::AnomalyScore(score), _) => self.anomaly = score,
            (News::Checked(checked), checking) => {
                let Some((attempt, waiting)) = checking.take() else { return };
                let suspect = self.suspects.get_mut(&attempt.worker).expect("nothing clears it meanwhile");
                let (worker, is_still_due) = (suspect.worker, matches!(checked, Checked::CannotCancel(_)));
                action::checked(checked, attempt, suspect, &mut Context { shared, process: &self.facts });
                waiting.into_iter().for_each(|news| self.receive(news, shared));
                if is_still_due && self.life == Life::Running {
                    self.decide(worker, shared);
                }
            }
            (news, Some((_, waiting))) => {
                let voids_permit = matches!(news, News::Executed | News::Released);
                waiting.push(news);
                if voids_permit {
                    self.revoke(shared);
                }
            }
            _ if matches!(self.life, Life::Exited | Life::Released) => {}
            (News::Sample(sample), _) => self.sampled(*sample, shared),
            (News::Requests(open), _) => self.facts.requests = open,
            (News::Overdue { call, bound, usual }, _) => {
                let suspect = self.suspect(call.worker(), call.tid, call.started, now);
                if suspect.grounds.add_call(call, bound, usual) {
                    suspect.looks.hasten(now, Priority::First);
                }
            }
            (News::Answered(worker), _) => self.answered(worker, shared),
            (News::AnsweredListed { started }, _) => self.answered_listed(started, shared),
            (News::Returned { call, at }, _) => self.call_ended(&call, at, shared),
            // A stuck one stays a suspect by its CPU.
            (News::Untimed(functions), _) => self.suspects.values_mut().for_each(|suspect| {
                suspect.grounds.remove_calls_of(&functions);
                let calls = suspect.incident.iter_mut().map(|incident| &mut incident.call);
                calls.for_each(|call| drop(call.take_if(|call| functions.contains(&call.function()))));
            }),
            (News::Anomalous(threads), _) => self.anomalous(threads, shared),
            (News::BusyGoroutine { g, tid, since }, _) => {
                // One that has been examined, and is no loop, makes way for it.
                for suspect in self.suspects.values_mut().filter(|suspect| suspect.told.is_some()) {
                    suspect.grounds.is_cpu_bound &= suspect.incident.is_some();
                }
                // It explains why threads keep waking, and a look at one of them would find it a second time.
                self.suspects.values_mut().for_each(|suspect| suspect.grounds.anomaly_looks = 0);
                let is_new = !self.suspects.contains_key(&Worker::Goroutine(g));
                let suspect =
                    self.suspect(Worker::Goroutine(g), tid, if is_new { since } else { Duration::ZERO }, now);
                suspect.grounds.is_cpu_bound = true;
            }
            // One incident tells of them all.
            (News::Deadlocked { .. }, _) if self.suspects.values().any(Suspect::may_be_deadlocked) => {}
            (News::Deadlocked { worker, tid }, _) => {
                let suspect = self.suspect(worker, tid, now, now);
                suspect.grounds.is_deadlocked = true;
                suspect.looks.hasten(now, Priority::First);
            }
            (News::Located(look, presence), _) => self.located(look, presence, shared),
            (News::Looked { look, found, .. }, _) => {
                let Some(suspect) = looked_at(&mut self.suspects, look) else { return };
                let worker = suspect.worker;
                let context = &mut Context { shared, process: &self.facts };
                match suspect.looked(found.map(|found| *found), &mut self.pollers, context) {
                    Sequel::Nothing => {}
                    Sequel::Decide => {
                        self.cancelled.review(suspect, context);
                        self.decide(worker, shared);
                    }
                    Sequel::Recovered => self.close_incident(worker, Ending::LeftLoop, shared),
                }
            }
            (News::Executed, _) => self.end_suspects(|_| Ending::LeftLoop, shared),
            (News::Exited { is_success }, _) => {
                // A program that exits with success has got out of its loop, unless a call shows otherwise.
                let is_own_exit =
                    is_success && self.incidents().all(|incident| incident.state.taken().is_none());
                let has_left = |incident: &OpenIncident| is_own_exit && incident.call.is_none();
                self.end_suspects(
                    |open| if has_left(open) { Ending::LeftLoop } else { Ending::ProcessExited },
                    shared,
                );
                self.life = Life::Exited;
            }
            (News::Released, _) => self.life = Life::Released,
        }
        self.drop_cleared_suspects(shared);
    }

    /// Finds or adds one that has had these grounds since `since`.
    pub fn suspect(&mut self, worker: Worker, tid: Tid, since: Duration, now: Duration) -> &mut Suspect {
        let since = self.facts.cpu.first_since(since).unwrap_or(self.facts.cpu.latest());
        let suspect = self.suspects.entry(worker);
        let suspect = suspect.or_insert_with(|| Suspect::new(worker, tid, since, Grounds::default(), now));
        suspect.note_stuck_since(since);
        suspect
    }

    fn sampled(&mut self, sample: Sample, shared: &mut Shared) {
        let now = shared.now.monotonic;
        self.life = if sample.is_exiting { Life::Exiting } else { Life::Running };
        sample.name.into_iter().for_each(|name| self.facts.name = name);
        for reading in sample.workers {
            let Some(suspect) = self.suspects.get_mut(&reading.worker) else { continue };
            match suspect.grounds.is_deadlocked {
                true => suspect.clock.advance_asleep(sample.at, reading.times),
                false => suspect.clock.advance(sample.at, reading.times),
            }
            if let Some(streak) = suspect.streak.as_mut().filter(|streak| streak.takes_memory()) {
                sample.memory.inspect(|&memory| streak.note_memory(sample.at, Some(memory)));
            }
            if suspect.is_at_work() && suspect.looks.sees_new_call(sample.at, &reading.marks) {
                debug!(tid = %suspect.tid, "the back-off ends: it has gone on to another call");
                suspect.leave_call(sample.at, &mut Context { shared, process: &self.facts });
                if suspect.incident.is_some() {
                    self.close_incident(reading.worker, Ending::LeftLoop, shared);
                }
            }
        }
        match sample.cpu_bound {
            Some(CpuBound::Threads(threads)) => {
                for &(tid, since) in &threads {
                    self.suspect(Worker::Thread(tid), tid, since, now);
                }
                for suspect in
                    self.suspects.values_mut().filter(|suspect| matches!(suspect.worker, Worker::Thread(_)))
                {
                    let is_bound = threads.iter().any(|&(tid, _)| tid == suspect.tid);
                    let has_changed =
                        is_bound != std::mem::replace(&mut suspect.grounds.is_cpu_bound, is_bound);
                    let is_explained = is_bound && suspect.told != Some(Verdict::Blocked);
                    if has_changed && !is_explained {
                        suspect.looks.hasten(now, Priority::First);
                    }
                }
            }
            Some(CpuBound::Goroutines(is_bound)) => {
                for suspect in self.suspects.values_mut().filter(|suspect| suspect.grounds.is_cpu_bound) {
                    suspect.grounds.is_cpu_bound = is_bound && suspect.told != Some(Verdict::Blocked);
                    if !is_bound {
                        suspect.looks.hasten(now, Priority::First);
                    }
                }
            }
            None => {}
        }
    }

    fn anomalous(&mut self, threads: Vec<Tid>, shared: &mut Shared) {
        // A thread that is known to be at work explains the counters. A napping stall can last for good.
        if self.suspects.values().any(|suspect| suspect.grounds.is_firm() || suspect.is_in_loop_incident()) {
            return;
        }
        shared.outbox.count(self.facts.watch.label(), Tally::Anomaly, threads.len() as u64);
        for (tid, worker) in threads.into_iter().map(|tid| (tid, Worker::Thread(tid))) {
            let suspect =
                Suspect::new(worker, tid, self.facts.cpu.latest(), Grounds::anomaly(), shared.now.monotonic);
            self.suspects.entry(worker).or_insert(suspect);
        }
    }

    fn located(&mut self, look: LookId, mut presence: Presence, shared: &mut Shared) {
        let now = shared.now.monotonic;
        if let Some(suspect) = looked_at(&mut self.suspects, look) {
            suspect.tid = presence.tid;
            presence.on_stack.sort_by_key(|call| call.started);
            for call in &presence.on_stack {
                if let Some(overdue) = suspect.grounds.announce(call) {
                    shared.outbox.event(Event::Overdue {
                        pid: call.pid(),
                        tid: suspect.tid,
                        call: overdue.describe(now),
                    });
                }
            }
        }
        presence.gone.iter().for_each(|call| self.call_ended(call, now, shared));
    }

    fn call_ended(&mut self, call: &Call, at: Duration, shared: &mut Shared) {
        let Some(suspect) = self.suspects.get_mut(&call.worker()) else { return };
        if suspect.call_ended(call, at, &mut Context { shared, process: &self.facts }) {
            self.close_incident(call.worker(), Ending::LeftLoop, shared);
        }
    }

    /// An answer shows that cancelling has worked, though the next request may hang in the same place at once.
    fn answered(&mut self, worker: Worker, shared: &mut Shared) {
        let Some(suspect) = self.suspects.get_mut(&worker) else { return };
        suspect.has_answered = true;
        if suspect.incident.as_ref().is_some_and(OpenIncident::is_being_cancelled) {
            suspect.start_afresh(shared.now.monotonic, &mut Context { shared, process: &self.facts });
            self.close_incident(worker, Ending::LeftLoop, shared);
        }
    }

    /// A pool's thread reads no request. Its own is known to have been answered once all that fitted it have been.
    fn answered_listed(&mut self, started: Duration, shared: &mut Shared) {
        let mut freed = Vec::new();
        for suspect in self.suspects.values_mut() {
            let Some(open) = &mut suspect.incident else { continue };
            let was_its_last = open.requests_started == [started];
            open.requests_started.retain(|&other| other != started);
            freed.extend((was_its_last && open.is_being_cancelled()).then_some(suspect.worker));
        }
        freed.into_iter().for_each(|worker| self.answered(worker, shared));
    }

    /// Acts on the worker's incident, if its last look calls for that.
    pub fn decide(&mut self, worker: Worker, shared: &mut Shared) {
        let context = &mut Context { shared, process: &self.facts };
        let Some(suspect) = self.suspects.get(&worker).filter(|_| !self.is_checking()) else { return };
        match action::judge_case(suspect, self.signalled_incident(), context) {
            Some(Ok((permit, taken))) => {
                self.checking = Some((action::attempt(permit, taken, suspect, context), Vec::new()));
            }
            Some(Err(refusal)) => {
                action::refused(refusal, self.suspects.get_mut(&worker).expect("it is there"), context)
            }
            None => {}
        }
    }

    /// One action on a whole process serves all its looping threads.
    fn signalled_incident(&self) -> Option<&OpenIncident> {
        self.incidents()
            .find(|incident| incident.state.taken().is_some_and(|taken| taken.action.is_process_wide()))
    }

    fn close_incident(&mut self, worker: Worker, ending: Ending, shared: &mut Shared) {
        let context = &mut Context { shared, process: &self.facts };
        let closed =
            self.suspects.get_mut(&worker).and_then(|suspect| suspect.close_incident(ending, context));
        if let Some(closed) = closed.as_ref().filter(|closed| closed.record.outcome == Outcome::Cancelled) {
            self.cancelled.add(&closed.record.fingerprint, context.now());
        }
        self.closing.extend(closed);
    }

    fn end_suspects(&mut self, ending: impl Fn(&OpenIncident) -> Ending, shared: &mut Shared) {
        let incidents = self.suspects.values_mut().flat_map(|suspect| &mut suspect.incident);
        let (signalled, others): (Vec<_>, Vec<_>) =
            incidents.partition(|incident| incident.state.taken().is_some());
        if let Some(signalled) = signalled.first() {
            others.into_iter().for_each(|incident| incident.share_action(signalled));
        }
        let context = &mut Context { shared, process: &self.facts };
        for mut suspect in std::mem::take(&mut self.suspects).into_values() {
            context.shared.refuse(&mut suspect.order, "it is over");
            let ending = suspect.incident.as_ref().map(&ending);
            self.closing.extend(ending.and_then(|ending| suspect.close_incident(ending, context)));
        }
    }

    fn drop_cleared_suspects(&mut self, shared: &mut Shared) {
        for (_, mut suspect) in self.suspects.extract_if(.., |_, suspect| suspect.is_cleared()) {
            shared.refuse(&mut suspect.order, "it is a suspect no more");
            history::end_hold(&mut suspect, &mut Context { shared, process: &self.facts });
            if suspect.told.is_some() {
                let elapsed_ms = milliseconds(shared.now.monotonic.saturating_sub(suspect.since.at));
                shared.outbox.event(Event::Cleared {
                    pid: self.facts.identity.pid,
                    tid: suspect.tid,
                    elapsed_ms,
                });
            }
        }
    }

    /// Does whatever has fallen due, other than looks.
    pub fn keep_time(&mut self, shared: &mut Shared) {
        if self.is_checking() {
            return;
        }
        let (now, is_being_ended) = (shared.now.monotonic, self.signalled_incident().is_some());
        let context = &mut Context { shared, process: &self.facts };
        for suspect in self.suspects.values_mut() {
            action::end_grace(suspect, self.life == Life::Exiting, context);
            if !is_being_ended {
                action::hasten_if_due(suspect, context);
            }
            let of_incident = suspect.incident.as_mut().map(|open| &mut open.order);
            for order in of_incident.into_iter().chain([&mut suspect.order]) {
                if order.as_ref().is_some_and(|(_, given)| now >= *given + ORDER_LIFETIME) {
                    context.shared.refuse(order, "no fresh look could be had in time");
                }
            }
        }
        self.tell_news(shared);
        self.track_suspects(shared);
    }

    fn tell_news(&mut self, shared: &mut Shared) {
        let (now, measured) = (shared.now.monotonic, self.facts.cpu.latest().at);
        let open = self.suspects.values_mut().flat_map(|suspect| &mut suspect.incident);
        for incident in open.chain(&mut self.closing) {
            match incident.news_at() {
                Some(at) if at <= measured => {
                    incident.finish_news(&self.facts.cpu);
                    shared.tell(incident, self.facts.watch.label());
                }
                Some(at) if at <= now && !std::mem::replace(&mut self.is_measuring, true) => {
                    shared.outbox.push(Effect::Measure(self.facts.id));
                }
                _ => {}
            }
        }
        self.closing.retain(|incident| incident.news_at().is_some());
    }

    fn track_suspects(&mut self, shared: &mut Shared) {
        let tracked = self.suspects.values().map(|suspect| Tracked {
            worker: suspect.worker,
            call_words: suspect
                .is_at_work()
                .then(|| suspect.last.iter().flat_map(|last| &last.found.call_words).copied().collect()),
            needs_memory: suspect.streak.as_ref().is_some_and(|streak| streak.takes_memory()),
            is_stuck: suspect.is_in_loop_incident(),
        });
        let tracked: Vec<_> = tracked.collect();
        if self.is_watched() && tracked != self.tracked {
            self.tracked.clone_from(&tracked);
            shared.outbox.push(Effect::Track(self.facts.id, tracked));
        }
    }

    /// The looks that it wants, now or later. Goroutines share threads, and a thread can have only one tracer.
    pub fn wanted_looks(&self, shared: &Shared) -> impl Iterator<Item = (Priority, Duration, Worker)> {
        let is_tracing = self.suspects.values().any(|suspect| {
            matches!(suspect.worker, Worker::Goroutine(_)) && suspect.looks.running().is_some()
        });
        let is_free = !is_tracing && !self.is_checking() && self.life == Life::Running;
        let suspects = self.suspects.values().filter(move |_| is_free);
        suspects.flat_map(|suspect| {
            let looks = suspect.next_looks(history::waits(suspect, &self.facts, shared));
            looks.map(|(priority, due)| (priority, due, suspect.worker))
        })
    }

    pub fn deadlines(&self) -> impl Iterator<Item = Deadline> {
        let orders = self.suspects.values().filter_map(Suspect::waiting_order);
        let of_incidents = self.incidents().chain(&self.closing).flat_map(|incident| {
            [(incident.state.grace_end(), Timer::Grace), (incident.news_at(), Timer::Measure)]
                .into_iter()
                .filter_map(|(at, timer)| Some((at?, timer)))
        });
        of_incidents.chain(orders.map(|(_, given)| (*given + ORDER_LIFETIME, Timer::Order)))
    }
}

/// `None` if the suspect has been cleared since the look began.
fn looked_at(suspects: &mut BTreeMap<Worker, Suspect>, look: LookId) -> Option<&mut Suspect> {
    suspects.values_mut().find(|suspect| suspect.looks.running() == Some(look))
}
