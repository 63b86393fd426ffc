//! The watch under which inputs are sent. Its policy only asks, and each question is answered with an order.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use crate::agent::{Agent, Launch, Prepared, Remote};
use crate::model::{Action, Event, Incident, Observer, Outcome, Policy, Target, Tid, WatchId, WatchSpec};
use crate::process::Process;

/// For a process that was sent SIGKILL to let go of its port.
const EXIT_TIME: Duration = Duration::from_secs(10);

pub struct Guard {
    remote: Remote,
    events: mpsc::Receiver<Event>,
    event_loop: Option<JoinHandle<Result<()>>>,
    functions: Vec<String>,
    policy: Policy,
    /// It holds what was read of the command's files, for the next launch.
    first_launch: Option<Prepared>,
    /// The threads whose last verdict calls for the action.
    looping: HashSet<Tid>,
    warn: Warn,
}

pub type Warn = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Default)]
pub struct News {
    pub was_overdue: bool,
    /// It has been ended.
    pub hang: Option<Incident>,
}

struct Relay(mpsc::Sender<Event>, Warn);

impl Observer for Relay {
    fn event(&mut self, _: SystemTime, event: &Event) {
        let _ = self.0.send(event.clone());
    }

    fn warning(&mut self, message: &str) {
        self.1(message);
    }
}

impl Guard {
    pub fn start(state_dir: PathBuf, functions: Vec<String>, policy: Policy, warn: Warn) -> Result<Self> {
        let ((sender, events), (started, remote)) = (mpsc::channel(), mpsc::channel());
        let observer = Box::new(Relay(sender, warn.clone()));
        let event_loop = std::thread::Builder::new().name("watch".into()).spawn(move || {
            let mut agent = Agent::new(&state_dir, observer)?;
            agent.outlast_watches();
            let _ = started.send(agent.remote());
            agent.run()
        })?;
        let Ok(remote) = remote.recv() else {
            return Err(event_loop.join().expect("it does not panic").expect_err("it did not start"));
        };
        let (policy, event_loop) = (Policy { action: Action::Ask, ..policy }, Some(event_loop));
        Ok(Self {
            remote,
            events,
            event_loop,
            functions,
            policy,
            first_launch: None,
            looping: HashSet::new(),
            warn,
        })
    }

    fn spec(&self, name: String, target: Target) -> WatchSpec {
        WatchSpec { name, target, functions: self.functions.clone(), policy: self.policy.clone() }
    }

    pub fn watch(&self, name: String, target: Target) -> Result<WatchId> {
        let prepared = self.remote.prepare(self.spec(name, target)).strictly()?;
        self.remote.start_watch(prepared).wait()
    }

    pub fn watch_launch(&mut self, name: String, launch: &Launch) -> Result<WatchId> {
        let (pid, target) = (launch.pid(), Target::Processes(vec![Process::open(launch.pid())?.identity()?]));
        let first = match self.first_launch.take() {
            Some(first) => first,
            None => self.remote.prepare_launch(self.spec(name, target.clone()), launch)?,
        };
        let prepared = self.first_launch.insert(first).again(pid, target);
        self.remote.watch_launch(prepared, pid).wait()
    }

    pub fn processes(&self, watch: WatchId) -> Vec<Arc<Process>> {
        self.remote.processes_of(watch).wait().unwrap_or_default()
    }

    pub fn sees_a_loop(&self) -> bool {
        !self.looping.is_empty()
    }

    /// A process that is busy with no input to work on may be about to be judged.
    pub fn sees_work(&self) -> bool {
        let status = self.remote.status().wait();
        status.is_ok_and(|(status, _)| status.watches.iter().any(|watch| watch.cpu_percent > 10.0))
    }

    /// Reads the events so far, and ends a loop whose time has come.
    pub fn attend(&mut self, news: &mut News) {
        while let Some(event) = self.events.try_recv().ok().filter(|_| news.hang.is_none()) {
            match event {
                Event::Overdue { .. } => news.was_overdue = true,
                Event::Verdict { thread, .. } if self.policy.act_on.covers(&thread.judgement) => {
                    self.looping.insert(thread.tid);
                }
                Event::Verdict { thread, .. } => drop(self.looping.remove(&thread.tid)),
                Event::Cleared { tid, .. } => drop(self.looping.remove(&tid)),
                Event::Incident(incident)
                    if incident.outcome != Outcome::StillLooping || incident.withheld.is_some() =>
                {
                    self.looping.remove(&incident.thread.tid);
                }
                Event::Question(incident) => news.hang = self.end(&incident),
                _ => {}
            }
        }
    }

    fn end(&mut self, incident: &Incident) -> Option<Incident> {
        let process = Process::open(incident.pid).ok()?;
        let ended = self
            .remote
            .act(incident.id, Action::Kill, None)
            .wait()
            .flatten()
            .inspect_err(|why| (self.warn)(&format!("{why:#}")))
            .ok()?;
        let outcome = if process.wait_for_exit(EXIT_TIME) { Outcome::Ended } else { ended.outcome };
        self.forget_loops();
        Some(Incident { outcome, ..ended })
    }

    pub fn forget_loops(&mut self) {
        self.looping.clear();
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.remote.stop();
        self.event_loop.take().map(JoinHandle::join);
    }
}
