//! Sends a request, and notes when each method would have ended it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use loopmon_tests::{Agent, Host, Json, Pid, Process, Watch, procfs};
use serde_json::{Value, json};

use super::load::Request;
use super::services::{Build, Call, Services};

/// A hang that loopmon's default has not caught by then is missed. It is gunicorn's timeout.
pub const HORIZON: Duration = Duration::from_secs(30);
/// Time for two readings of the anomaly score.
const SHORTEST_HANG: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(50);
/// An incident is told this long after its action fell due.
const TELLING: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Method {
    Default,
    Paper,
    Anomaly,
}

/// When each method has called for the end of each worker.
pub type Sightings = Mutex<HashMap<(Method, Pid), Vec<Instant>>>;

pub struct Monitors {
    agent: Agent,
    paper: Watch,
}

pub struct Record {
    pub request: Request,
    worker: Pid,
    start: Instant,
    /// Until its answer or, for a hang, until it was no longer followed.
    pub time: Duration,
    pub cpu: Duration,
    pub default: Option<Duration>,
    pub paper: Option<Duration>,
    pub anomaly: Option<Duration>,
}

impl Monitors {
    pub fn start(host: &Host, services: &Services) -> Self {
        let pids = |builds: &[Build]| {
            let masters = services.0.iter().filter(|service| builds.contains(&service.build));
            masters.map(|service| service.master.pid().to_string()).collect::<Vec<_>>().join(" ")
        };
        let long_lived =
            |arguments: &str| Process::spawn_for(&mut host.loopmon(arguments), Duration::from_secs(7200));
        let agent = Agent::when_answering(host, long_lived("agent --json --config /dev/null"));
        host.run(&format!("attach --pid {}", pids(&[Build::Marked, Build::Unmarked, Build::Python])))
            .assert_code(0);
        let flags = "--state-dir paper --bound emti --rule paper --patience 0s";
        let paper =
            Watch::when_ready(long_lived(&format!("watch --json {flags} --pid {}", pids(&[Build::Marked]))));
        for n in 0..100 {
            Call::send(services.golden(Build::Marked).port, &format!("/count/{}", 5 + n % 20))
                .result_within(HORIZON);
        }
        Self { agent, paper }
    }

    /// Each method's answer is filled in afterwards, since news of a request can come after its end.
    pub fn while_listening(
        mut self,
        host: &Host,
        work: impl FnOnce(&Sightings) -> Vec<Record> + Send,
    ) -> Vec<Record> {
        let sightings = Sightings::default();
        let note = |method, pid: &Value, at| {
            sightings.lock().unwrap().entry((method, pid.as_i64().unwrap() as Pid)).or_default().push(at)
        };
        let mut records = std::thread::scope(|scope| {
            let clients = scope.spawn(|| (work(&sightings), std::thread::sleep(2 * TELLING)).0);
            for round in (0..).take_while(|_| !clients.is_finished()) {
                for (method, watch) in [(Method::Default, &mut *self.agent), (Method::Paper, &mut self.paper)]
                {
                    let is_due = |incident: &Value| {
                        incident["event"] == "incident"
                            && incident["due"] == true
                            && incident["outcome"] == "still_looping"
                    };
                    for incident in watch.take_events(POLL).into_iter().filter(is_due) {
                        note(method, &incident["pid"], Instant::now() - TELLING);
                    }
                }
                if round % 5 == 0 {
                    host.status()["watches"][0]
                        .list("anomalous_pids")
                        .iter()
                        .for_each(|pid| note(Method::Anomaly, pid, Instant::now()));
                }
            }
            clients.join().unwrap()
        });
        for record in &mut records {
            let sighted = |method| {
                first_sighting(&sightings, method, record.worker, record.start)
                    .filter(|&after| after <= record.time)
            };
            [record.default, record.paper, record.anomaly] =
                [Method::Default, Method::Paper, Method::Anomaly].map(sighted);
        }
        records
    }
}

pub fn follow(request: Request, sightings: &Sightings) -> Record {
    let mut call = Call::send(request.port, &request.path);
    let (start, worker) = (Instant::now(), call.worker);
    let (cpu_before, mut answer) = (procfs::cpu_time(worker), None);
    let is_caught = || first_sighting(sightings, Method::Default, worker, start).is_some();
    let is_settled = || start.elapsed() > HORIZON || start.elapsed() > SHORTEST_HANG && is_caught();
    while answer.is_none() && !(request.hangs && is_settled()) {
        answer = call.result_within(POLL);
    }
    let (time, cpu) = (start.elapsed(), procfs::cpu_time(worker).saturating_sub(cpu_before));
    assert_eq!(
        answer.is_none_or(|answer| answer.is_empty()),
        request.hangs,
        "the truth about {} is wrong",
        request.path
    );
    if request.hangs {
        call.kill();
    }
    Record { request, worker, start, time, cpu, default: None, paper: None, anomaly: None }
}

fn first_sighting(sightings: &Sightings, method: Method, worker: Pid, start: Instant) -> Option<Duration> {
    sightings.lock().unwrap().get(&(method, worker))?.iter().find_map(|at| at.checked_duration_since(start))
}

impl Record {
    pub fn json(&self) -> Value {
        let Request { build, kind, path, hangs, .. } = &self.request;
        let [default, paper, anomaly] =
            [self.default, self.paper, self.anomaly].map(|after| after.map(|after| after.as_secs_f64()));
        json!({
            "build": format!("{build:?}"), "kind": kind, "path": path, "hangs": hangs, "seconds": self.time.as_secs_f64(),
            "cpu_seconds": self.cpu.as_secs_f64(), "default": default, "paper": paper, "anomaly": anomaly,
        })
    }
}
