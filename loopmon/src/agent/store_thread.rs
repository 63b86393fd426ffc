//! Gives the store a thread of its own, so that a slow disk or another writer's lock holds up no decision.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::SystemTime;

use loopmon_core::Input;

use super::message::{Message, Sender};
use crate::model::{CallStatistics, Evidence, FunctionKey, Incident, WatchId, WatchSpec};
use crate::store::Recorder;

enum Request {
    Record(Box<Incident>, Option<Arc<Evidence>>),
    Statistics(FunctionKey, mpsc::Sender<Option<CallStatistics>>),
    StatisticsOfWatch(String, mpsc::Sender<Vec<(FunctionKey, CallStatistics)>>),
    SaveStatistics(Vec<(FunctionKey, CallStatistics)>),
    /// The sender is dropped once they are written.
    SaveWatches(Vec<(WatchId, WatchSpec)>, mpsc::Sender<()>),
    Prune(SystemTime),
    Close,
}

pub struct StoreThread {
    store: Store,
    thread: JoinHandle<Vec<String>>,
}

#[derive(Clone)]
pub struct Store {
    requests: mpsc::Sender<Request>,
    is_well: Arc<AtomicBool>,
}

impl StoreThread {
    pub fn start(recorder: Recorder, driver: Sender) -> io::Result<Self> {
        let (sender, requests) = mpsc::channel();
        let store = Store { requests: sender, is_well: Arc::new(recorder.is_well().into()) };
        let is_well = store.is_well.clone();
        let serve = move || serve(recorder, &requests, &is_well, &driver);
        Ok(Self { store, thread: std::thread::Builder::new().name("store".into()).spawn(serve)? })
    }

    pub fn handle(&self) -> Store {
        self.store.clone()
    }

    /// Returns the last warnings, which say what is lost.
    pub fn close(self) -> Vec<String> {
        self.store.send(Request::Close);
        self.thread.join().unwrap_or_default()
    }
}

fn serve(
    mut recorder: Recorder,
    requests: &mpsc::Receiver<Request>,
    is_well: &AtomicBool,
    driver: &Sender,
) -> Vec<String> {
    let report = |recorder: &mut Recorder| {
        is_well.store(recorder.is_well(), Ordering::SeqCst);
        recorder.take_warnings().into_iter().for_each(|warning| driver.send(Message::Warning(warning)));
    };
    report(&mut recorder);
    for request in requests {
        match request {
            Request::Record(mut incident, evidence) => {
                let evidence = evidence.and_then(|evidence| serde_json::to_value(&*evidence).ok());
                recorder.record(&mut incident, evidence.as_ref());
                report(&mut recorder);
                driver.send(Message::Input(Input::Stored { id: incident.id }));
            }
            Request::Statistics(key, reply) => drop(reply.send(recorder.statistics(&key))),
            Request::StatisticsOfWatch(name, reply) => drop(reply.send(recorder.statistics_of_watch(&name))),
            Request::SaveStatistics(learned) => recorder.save_statistics(learned),
            Request::SaveWatches(attached, _done) => {
                recorder.save_watches(attached);
                report(&mut recorder);
            }
            Request::Prune(before) => recorder.prune(before),
            Request::Close => break,
        }
        report(&mut recorder);
    }
    recorder.close()
}

impl Store {
    /// [`Input::Stored`] follows.
    pub fn record(&self, incident: Box<Incident>, evidence: Option<Arc<Evidence>>) {
        self.send(Request::Record(incident, evidence));
    }

    /// It waits for the store.
    pub fn statistics(&self, key: &FunctionKey) -> Option<CallStatistics> {
        let (reply, answer) = mpsc::channel();
        self.send(Request::Statistics(key.clone(), reply));
        answer.recv().ok().flatten()
    }

    /// It waits for the store.
    pub fn statistics_of_watch(&self, name: &str) -> Vec<(FunctionKey, CallStatistics)> {
        let (reply, answer) = mpsc::channel();
        self.send(Request::StatisticsOfWatch(name.into(), reply));
        answer.recv().unwrap_or_default()
    }

    pub fn save_statistics(&self, learned: Vec<(FunctionKey, CallStatistics)>) {
        self.send(Request::SaveStatistics(learned));
    }

    /// It waits for the store, so that a watch which has been confirmed outlasts a crash.
    pub fn save_watches(&self, attached: Vec<(WatchId, WatchSpec)>) {
        let (done, wait) = mpsc::channel();
        self.send(Request::SaveWatches(attached, done));
        let _ = wait.recv();
    }

    pub fn prune(&self, before: SystemTime) {
        self.send(Request::Prune(before));
    }

    /// Nothing waits in memory.
    pub fn is_well(&self) -> bool {
        self.is_well.load(Ordering::SeqCst)
    }

    fn send(&self, request: Request) {
        // It has ended only once the agent has.
        let _ = self.requests.send(request);
    }
}
