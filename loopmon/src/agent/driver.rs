//! The event loop: it gives the supervisor its inputs and the time, and carries out its effects.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use loopmon_core::{Checked, Effect, Input, News, Now, Order, OrderId, Permit, Supervisor};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::look::{Instruments, LookJob};
use super::message::{Message, ProbeCounts, Receiver};
use super::output::Output;
use super::store_thread::Store;
use super::tracker::{Catalogue, Note, Request};
use super::{Examiner, hook};
use crate::model::{Event, Incident, Look, ProcessId, SCHEMA, Status, Totals};
use crate::process::{Process, cpu_time_of, monotonic_now, own_pid};
use crate::respond;

/// Keeps a flood of messages from putting off the timers and the other tasks.
const MOST_MESSAGES_A_TURN: usize = 256;
/// A script that has seen a loop verdict expects `status` to name its incident, unless the store is stuck.
const WAIT_FOR_ID: Duration = Duration::from_secs(2);

pub struct Driver {
    supervisor: Supervisor,
    messages: Receiver,
    instruments: Instruments,
    /// `None` under `loopmon run`, which keeps nothing.
    store: Option<Store>,
    last_unstored: u64,
    output: Output,
    processes: HashMap<ProcessId, Handle>,
    orders: HashMap<OrderId, oneshot::Sender<Result<Incident>>>,
    last_order: u64,
    status_requests: Vec<StatusRequest>,
    meter: LookMeter,
    phase: Phase,
    pub ends_with_last_watch: bool,
    was_told_to_stop: bool,
    refused_config: Option<String>,
    started: Duration,
}

struct Handle {
    process: Arc<Process>,
    catalogue: Arc<Catalogue>,
    /// Of its latest permit.
    is_revoked: Arc<AtomicBool>,
}

struct StatusRequest {
    answer_by: Duration,
    probes: ProbeCounts,
    reply: oneshot::Sender<(Status, Totals)>,
}

enum Phase {
    Running,
    Stopping,
    Draining(Result<()>),
}

pub fn now() -> Now {
    Now { monotonic: monotonic_now(), wall: SystemTime::now() }
}

impl Driver {
    pub fn new(
        supervisor: Supervisor,
        messages: Receiver,
        instruments: Instruments,
        store: Option<Store>,
        output: Output,
    ) -> Self {
        Self {
            supervisor,
            messages,
            instruments,
            store,
            last_unstored: 0,
            output,
            processes: HashMap::new(),
            orders: HashMap::new(),
            last_order: 0,
            status_requests: Vec::new(),
            meter: LookMeter::default(),
            phase: Phase::Running,
            ends_with_last_watch: true,
            was_told_to_stop: false,
            refused_config: None,
            started: monotonic_now(),
        }
    }

    pub async fn run(&mut self) -> Result<()> {
        let mut turn = Vec::new();
        loop {
            let timers = self.supervisor.next_timeout().map(|(at, _)| at).into_iter();
            let deadline = timers
                .chain(self.status_requests.first().map(|first| first.answer_by))
                .fold(Duration::MAX, Ord::min);
            let receiving = self.messages.recv_many(&mut turn, MOST_MESSAGES_A_TURN);
            let _ = timeout(deadline.saturating_sub(monotonic_now()), receiving).await;
            turn.drain(..).for_each(|message| self.receive(message));
            if self.ends_with_last_watch && !self.supervisor.has_watches() && self.messages.is_empty() {
                self.stop();
            }
            while let Some(effect) = self.supervisor.poll(now()) {
                self.carry_out(effect);
            }
            self.answer_status_requests();
            if let Phase::Draining(ended) = &mut self.phase
                && self.supervisor.is_drained()
            {
                return std::mem::replace(ended, Ok(()));
            }
        }
    }

    /// Waits for a slow reader to take the rest, unless the user says stop.
    pub async fn close_output(mut self, last_warnings: Vec<String>) {
        const POLL_INTERVAL: Duration = Duration::from_millis(5);
        last_warnings.into_iter().for_each(|warning| self.output.warning(warning));
        while !self.output.try_close() && !self.was_told_to_stop {
            match timeout(POLL_INTERVAL, self.messages.recv()).await {
                Ok(Some(Message::Stop)) => return,
                Ok(Some(Message::Warning(warning))) => self.output.warning(warning),
                _ => {}
            }
        }
    }

    fn handle(&mut self, input: Input) {
        self.supervisor.handle(now(), input);
    }

    fn stop(&mut self) {
        if matches!(self.phase, Phase::Running) {
            self.phase = Phase::Stopping;
            self.handle(Input::Stop);
            self.instruments.tracker.send(Request::Finish);
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Input(input) => {
                if let Input::Configure(settings) = &input {
                    self.instruments.memory.set_limit(settings.budget.memory);
                }
                self.handle(input);
            }
            Message::Batch(messages) => messages.into_iter().for_each(|message| self.receive(message)),
            Message::Handle { id, process, catalogue } => {
                self.processes.insert(id, Handle { process, catalogue, is_revoked: Arc::default() });
            }
            Message::Looked { process, look, found, replica_time } => {
                let cost = self.meter.finish() + replica_time;
                self.handle(Input::Process(process, News::Looked { look, found, cost }));
            }
            Message::Event(event) => self.output.event(event),
            Message::Warning(warning) => self.output.warning(warning),
            Message::Reloaded { refusal } => {
                match &refusal {
                    Some(why) => self.output.warning(format!("{why}. The old configuration stays in force")),
                    None => self.output.event(Event::Reloaded),
                }
                self.refused_config = refusal;
            }
            Message::Status(probes, reply) => self.status_requests.push(StatusRequest {
                answer_by: monotonic_now() + WAIT_FOR_ID,
                probes,
                reply,
            }),
            Message::Act { subject, action, shown, reply } => {
                self.last_order += 1;
                let id = OrderId(self.last_order);
                self.orders.insert(id, reply);
                self.handle(Input::Order(Order { id, subject, action, shown }));
            }
            Message::Stop => {
                self.was_told_to_stop = true;
                self.stop();
            }
            Message::TrackerEnded(ended) => {
                self.stop();
                self.phase = Phase::Draining(ended);
            }
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Look(look) => self.start_look(*look),
            Effect::Signal(permit) => self.start_last_check(*permit),
            Effect::Revoke(id) => self.processes[&id].is_revoked.store(true, Ordering::SeqCst),
            Effect::Store { incident, evidence } => match &self.store {
                Some(store) => store.record(incident, evidence),
                None => {
                    self.last_unstored += u64::from(incident.id == 0);
                    self.handle(Input::Stored {
                        id: if incident.id == 0 { self.last_unstored } else { incident.id },
                    });
                }
            },
            Effect::RunHook(run) => drop(tokio::spawn(hook::run(*run, self.instruments.driver.clone()))),
            Effect::Event(event) => self.output.event(event),
            Effect::Warning(warning) => self.output.warning(warning),
            Effect::Answer(order, answer) => {
                let answer = answer.map(|incident| *incident).map_err(|why| anyhow!(why));
                if let Some(reply) = self.orders.remove(&order) {
                    let _ = reply.send(answer);
                }
            }
            Effect::Track(id, workers) => self.note(id, Note::Track(workers)),
            Effect::DoNotLearn(id, worker) => self.note(id, Note::DoNotLearn(worker)),
            Effect::Learn(place, length) => {
                self.store.iter().for_each(|store| {
                    store.save_statistics(vec![(place.clone(), [length].into_iter().collect())])
                });
            }
            Effect::Measure(id) => {
                let (process, driver) =
                    (self.processes[&id].process.clone(), self.instruments.driver.clone());
                tokio::task::spawn_blocking(move || {
                    driver.send(Message::news(id, News::Cpu(process.cpu_sample(None))))
                });
            }
            Effect::Forget(id) => drop(self.processes.remove(&id)),
        }
    }

    fn note(&self, id: ProcessId, note: Note) {
        self.instruments.tracker.send(Request::Note(self.processes[&id].process.clone(), note));
    }

    fn start_look(&mut self, look: Look) {
        let (id, Handle { process, catalogue, .. }) = (look.id, &self.processes[&look.process]);
        let unstarted =
            Message::Looked { process: look.process, look: id, found: None, replica_time: Duration::ZERO };
        let job = LookJob::new(look, process.clone(), catalogue.clone(), self.instruments.clone());
        self.meter.start();
        if let Err(error) = spawn("look", move || job.run()) {
            self.output.warning(format!("cannot start a look: {error}"));
            self.instruments.driver.send(unstarted);
        }
    }

    fn start_last_check(&mut self, permit: Permit) {
        let id = permit.process();
        let handle = self.processes.get_mut(&id).expect("a permit is for a process that is watched");
        handle.is_revoked = Arc::default();
        let (process, is_revoked) = (handle.process.clone(), handle.is_revoked.clone());
        let (calls, driver) = (self.instruments.calls.clone(), self.instruments.driver.clone());
        let symbols = self.instruments.symbols.clone();
        let started = spawn("signal", move || {
            let before = News::Cpu(process.cpu_sample(None));
            // A check that never reported would hold up all news of its process.
            let checked = catch_unwind(AssertUnwindSafe(|| {
                respond::carry_out(permit, &process, &calls, &symbols, &is_revoked)
            }));
            let checked = News::Checked(checked.unwrap_or_else(|_| Checked::Unsure(Examiner::BUG.into())));
            driver.send(Message::Batch([before, checked].map(|news| Message::news(id, news)).into()));
        });
        if let Err(error) = started {
            self.instruments
                .driver
                .send(Message::news(id, News::Checked(Checked::Unsure(error.to_string()))));
        }
    }

    fn answer_status_requests(&mut self) {
        let is_overdue = |request: &StatusRequest| request.answer_by <= monotonic_now();
        if self.status_requests.first().is_some_and(|first| is_overdue(first) || !self.supervisor.awaits_id())
        {
            for StatusRequest { probes, reply, .. } in std::mem::take(&mut self.status_requests) {
                let _ = reply.send((self.status(&probes), self.supervisor.totals().clone()));
            }
        }
    }

    fn status(&self, probes: &ProbeCounts) -> Status {
        let now = monotonic_now();
        let mut watches = self.supervisor.watches(now);
        watches
            .iter_mut()
            .for_each(|watch| watch.routes = probes.routes.get(&watch.id).cloned().unwrap_or_default());
        Status {
            schema: SCHEMA,
            pid: own_pid(),
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_seconds: (now - self.started).as_secs(),
            watches,
            questions: self.supervisor.questions(),
            dropped_calls: probes.dropped_calls,
            store_is_writable: self.store.as_ref().is_none_or(Store::is_well),
            refused_config: self.refused_config.clone(),
            refused_by_host: crate::inspect::refusals::all(),
            open_calls: probes.open_calls,
            enrolled_processes: probes.enrolled_processes,
        }
    }
}

/// Looks and last checks pause a thread, and ptrace belongs to a plain thread.
fn spawn(name: &str, job: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(job).map(drop)
}

/// Charges the agent's own CPU to the looks. Each pause has a thread of its own, so only the sum can be read.
/// What overlapping looks have used goes to the next of them that ends.
#[derive(Default)]
struct LookMeter {
    running: usize,
    reading: Duration,
}

impl LookMeter {
    fn start(&mut self) {
        self.running += 1;
        if self.running == 1 {
            self.take();
        }
    }

    fn finish(&mut self) -> Duration {
        self.running -= 1;
        self.take()
    }

    fn take(&mut self) -> Duration {
        let now = cpu_time_of(own_pid()).unwrap_or(self.reading);
        now.saturating_sub(std::mem::replace(&mut self.reading, now))
    }
}
