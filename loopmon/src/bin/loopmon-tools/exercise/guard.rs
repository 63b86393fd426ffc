//! The watch under which inputs are sent. Its policy only asks, and each question is answered with an order.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use loopmon_core::schedule::Budget;

use crate::agent::{Agent, Launch, Prepared, Remote};
use crate::model::{
    Action, Event, Incident, IncidentKind, Observer, Outcome, Pid, Policy, Target, ThreadReport, Tid,
    WatchId, WatchSpec,
};
use crate::process::Process;

/// For a process that was sent SIGKILL to let go of its port.
const EXIT_TIME: Duration = Duration::from_secs(10);
/// Of one core. A test waits for each verdict, and has no production load to spare.
const INSPECTION_PERCENT: f64 = 100.0;
/// How the reason starts for which `--ignore` withholds an action.
const IGNORED: &str = "it is ignored";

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
    /// The threads that get nowhere without such a verdict, each with its process and when that was first seen.
    stalled: HashMap<Tid, (Pid, Instant)>,
    warn: Warn,
}

pub type Warn = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Default)]
pub struct News {
    pub was_overdue: bool,
    /// A hang was found, and `--ignore` names it.
    pub is_ignored: bool,
    /// The last thread to get a verdict.
    pub suspect: Option<Box<ThreadReport>>,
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
            let mut agent = Agent::new(&state_dir, Default::default(), observer)?;
            agent.outlast_watches();
            let _ = started.send(agent.remote());
            agent.run()
        })?;
        let Ok(remote) = remote.recv() else {
            return Err(event_loop.join().expect("it does not panic").expect_err("it did not start"));
        };
        remote.set_budget(Budget { cpu_percent: INSPECTION_PERCENT, ..Budget::default() });
        let (policy, event_loop) = (Policy { action: Action::Ask, ..policy }, Some(event_loop));
        Ok(Self {
            remote,
            events,
            event_loop,
            functions,
            policy,
            first_launch: None,
            looping: HashSet::new(),
            stalled: HashMap::new(),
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

    pub fn sees_a_stall(&self) -> bool {
        !self.stalled.is_empty()
    }

    pub fn stall_after(&self) -> Duration {
        self.policy.stall_after.unwrap_or_default()
    }

    /// A process that is busy with no input to work on may be about to be judged.
    pub fn sees_work(&self) -> bool {
        let status = self.remote.status().wait();
        status.is_ok_and(|(status, _)| status.watches.iter().any(|watch| watch.cpu_percent > 10.0))
    }

    /// Reads the events so far, and ends a hang whose time has come.
    pub fn attend(&mut self, news: &mut News) {
        while news.hang.is_none()
            && let Ok(event) = self.events.try_recv()
        {
            if let Event::Verdict { thread, .. } = &event {
                news.suspect = Some(thread.clone());
            }
            match event {
                Event::Overdue { .. } => news.was_overdue = true,
                Event::Verdict { thread, .. } if self.policy.act_on.contains(&thread.judgement.verdict) => {
                    self.looping.insert(thread.tid);
                }
                Event::Verdict { pid, thread } if self.policy.act_on.covers(&thread.judgement) => {
                    self.looping.remove(&thread.tid);
                    self.stalled.entry(thread.tid).or_insert((pid, Instant::now()));
                }
                Event::Verdict { thread, .. } => self.forget(thread.tid),
                Event::Cleared { tid, .. } => self.forget(tid),
                Event::Incident(incident)
                    if incident.outcome != Outcome::StillLooping || incident.withheld.is_some() =>
                {
                    news.is_ignored |= incident.withheld.is_some_and(|why| why.starts_with(IGNORED));
                    self.forget(incident.thread.tid);
                }
                Event::Question(incident) => {
                    self.end(
                        incident.pid,
                        |remote| remote.act(incident.id, Action::Kill, None).wait().flatten(),
                        news,
                    );
                }
                _ => {}
            }
        }
    }

    /// For an input that was sent at `since` and has timed out: ends a process that has stalled since then for at least
    /// `least`. A watch takes a thread that polls right after its start for a poller by design, and opens no incident.
    /// Here the missing answer shows otherwise.
    pub fn end_stall(&mut self, since: Instant, least: Duration, news: &mut News) {
        let stalls = self.stalled.values().filter(|(_, seen)| *seen >= since && seen.elapsed() >= least);
        let Some(&(pid, _)) = stalls.min_by_key(|(_, seen)| *seen) else { return };
        let order = |remote: &Remote| {
            let once = || remote.act_on_process(pid, Action::Kill).wait().flatten();
            // An order is refused if two looks differ on the call, as a first look often does from the next.
            once().or_else(|_| once())
        };
        self.end(pid, order, news);
        if let Some(hang) = news.hang.as_mut().filter(|hang| hang.kind == IncidentKind::Order) {
            hang.kind = IncidentKind::Stall;
        }
    }

    fn end(&mut self, pid: Pid, order: impl FnOnce(&Remote) -> Result<Incident>, news: &mut News) {
        let Ok(process) = Process::open(pid) else { return };
        match order(&self.remote) {
            Ok(ended) => {
                let outcome = if process.wait_for_exit(EXIT_TIME) { Outcome::Ended } else { ended.outcome };
                self.forget_loops();
                news.hang = Some(Incident { outcome, ..ended });
            }
            Err(why) if why.to_string().contains(IGNORED) => news.is_ignored = true,
            Err(why) => (self.warn)(&format!("{why:#}")),
        }
    }

    fn forget(&mut self, tid: Tid) {
        self.looping.remove(&tid);
        self.stalled.remove(&tid);
    }

    pub fn forget_loops(&mut self) {
        self.looping.clear();
        self.stalled.clear();
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.remote.stop();
        self.event_loop.take().map(JoinHandle::join);
    }
}
