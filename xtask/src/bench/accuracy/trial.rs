//! One request that hangs or is slow, among ordinary ones, on a server that has its library.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use anyhow::{Context, Result};
use loopmon_tests::shop::{Server, Shop, free_port};
use loopmon_tests::{Cgroup, Host, Json, Pid, Signal, as_owner, fixtures, procfs};
use serde_json::Value;

use crate::bench::corpus::case::{Case, Side};
use crate::bench::figure::Figure;
use crate::bench::traffic::Traffic;
use crate::shell;

/// A hang that has not been ended by then is missed. It is gunicorn's timeout.
pub const HORIZON: Duration = Duration::from_secs(30);
const LONGEST_HEALTHY: Duration = Duration::from_secs(50);
/// The corpus sizes its healthy runs to last this long.
const RUN_SECONDS: f64 = 60.0;
/// Before each slow request or hang, so that those stay under one in a hundred.
const ORDINARY: usize = 150;
const POLL: Duration = Duration::from_millis(50);

pub struct Trial<'a> {
    server: Server,
    case: &'a Case,
    folder: PathBuf,
    query: String,
    /// What a healthy one was sized for.
    planned: Duration,
}

pub struct Record {
    pub server: Server,
    name: String,
    pub hangs: bool,
    family: Vec<Pid>,
    /// Until it was answered, cut off or given up on, and the CPU that its server used meanwhile.
    pub time: Duration,
    pub cpu: Duration,
    /// How long it takes if it is left alone.
    pub length: Duration,
    was_cut: bool,
    /// The incident in which loopmon ended it.
    pub ended_by: Option<Value>,
}

impl<'a> Trial<'a> {
    pub fn prepare(server: Server, case: &'a Case, seconds: f64) -> Result<Self> {
        let words = case.prepare()?;
        let folder =
            PathBuf::from(words.iter().skip_while(|word| *word != "-C").nth(1).context("it has no folder")?);
        let [.., job, size, rounds] = &words[..] else { anyhow::bail!("{} is no driver's job", case.name) };
        let (mut size, mut rounds): (f64, f64) = (size.parse()?, rounds.parse()?);
        if case.side() == Side::Healthy {
            rounds *= seconds / RUN_SECONDS;
            size *= rounds.min(1.0);
        }
        if server == Server::Go {
            build_go_server(&folder)?;
        }
        let query = format!("job={job},{},{}", size.ceil(), rounds.round().max(1.0));
        Ok(Self { server, case, folder, query, planned: Duration::from_secs_f64(seconds) })
    }
}

fn build_go_server(folder: &Path) -> Result<()> {
    if folder.join("shop").exists() {
        return Ok(());
    }
    let driver = fs::read_to_string(folder.join("driver.go"))?;
    fs::write(
        folder.join("driven.go"),
        driver.replace("func main()", "func init() { driver = drive }\n\nfunc drive()"),
    )?;
    fs::copy(fixtures::source("shop/shop.go"), folder.join("shop.go"))?;
    let mut go = Command::new("go");
    go.args(["build", "-trimpath", "-o", "shop", "shop.go", "driven.go", "harness.go"]).current_dir(folder);
    shell::run(as_owner(go.env("GO111MODULE", "off").env("GOPATH", folder)))
}

pub struct Testbed<'a> {
    host: &'a Host,
    cgroup: &'a Cgroup,
    ordinary: Mutex<BTreeMap<Server, Vec<Duration>>>,
}

impl<'a> Testbed<'a> {
    pub fn new(host: &'a Host, cgroup: &'a Cgroup) -> Self {
        Self { host, cgroup, ordinary: Mutex::default() }
    }

    /// The 99th percentile of each route's ordinary requests.
    pub fn usual_times(&self) -> BTreeMap<Server, Duration> {
        let usual =
            |times: &Vec<Duration>| Figure::new(times.iter().map(Duration::as_secs_f64), "s").quantile(0.99);
        self.ordinary
            .lock()
            .unwrap()
            .iter()
            .map(|(&server, times)| (server, Duration::from_secs_f64(usual(times))))
            .collect()
    }

    fn start(&self, trial: &Trial) -> Shop {
        let port = free_port();
        let plain = trial.server.command(self.host, port, &trial.folder);
        let program = if trial.server == Server::Go { "./shop".as_ref() } else { plain.get_program() };
        let mut command = self.host.command("sh");
        // Some hangs print without end.
        command
            .args(["-c", "echo $$ >\"$0\" && exec \"$@\" >/dev/null 2>&1"])
            .arg(self.cgroup.folder.join("cgroup.procs"));
        command.arg(program).args(plain.get_args()).current_dir(&trial.folder);
        command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Shop::of(trial.server, port, &mut command)
    }

    pub fn conduct(&self, trial: Trial) -> Record {
        // One watch has all the servers, so each needs a route of its own. Only FastAPI's heeds its path.
        let route = match trial.server {
            Server::Uvicorn => "/orders/7".into(),
            other => format!("/{other:?}/7").to_lowercase(),
        };
        let shop = self.start(&trial);
        let (mut traffic, ordinary) = (Traffic::default(), format!("{route}?ok"));
        // A process that moves into a watched cgroup joins the watch a moment later.
        std::thread::sleep(Duration::from_millis(300));
        (0..ORDINARY).for_each(|_| traffic.ask(&shop, &ordinary));
        self.ordinary.lock().unwrap().entry(trial.server).or_default().extend(&traffic.answered);

        let (hangs, family) = (trial.case.side() == Side::Hangs, procfs::family(shop.process.pid()));
        let mut used: Vec<_> = family.iter().copied().map(procfs::cpu_time).collect();
        let before: Duration = used.iter().sum();
        let (time, was_cut) = traffic.beside(&shop, &ordinary, || {
            let (get, began) = (shop.try_send(&format!("{route}?{}", trial.query)).unwrap(), Instant::now());
            while !get.ends_within(POLL) && began.elapsed() < if hangs { HORIZON } else { LONGEST_HEALTHY } {
                used.iter_mut()
                    .zip(&family)
                    .for_each(|(most, &pid)| *most = procfs::cpu_time(pid).max(*most));
            }
            let outcome = (began.elapsed(), get.ends_within(POLL) && get.status().is_none());
            // Each is a descendant of the server's, and the master is last, so that no pid can have passed on.
            for &pid in procfs::family(shop.process.pid()).iter().rev() {
                let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), Signal::SIGKILL);
            }
            outcome
        });
        let length = match (hangs, was_cut) {
            (true, _) => Duration::MAX,
            (false, true) => time.max(trial.planned),
            (false, false) => time,
        };
        let (server, name, cpu) =
            (trial.server, trial.case.name.clone(), used.iter().sum::<Duration>() - before);
        Record { server, name, hangs, family, time, cpu, length, was_cut, ended_by: None }
    }
}

impl Record {
    /// A hang can also end by running out of memory, which is no catch.
    pub fn settle(&mut self, incidents: &[Value]) {
        let is_its = |incident: &&Value| {
            incident["action"] == "kill" && self.family.iter().any(|&pid| incident["pid"] == pid)
        };
        self.ended_by = incidents.iter().find(is_its).filter(|_| self.was_cut).cloned();
    }

    pub fn was_harmed(&self) -> bool {
        !self.hangs && self.ended_by.is_some()
    }
}

impl fmt::Display for Record {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let server = format!("{:?}", self.server);
        let ending = self.ended_by.as_ref().map_or("not ended", |incident| incident.text("kind"));
        write!(out, "{server:<10}{:<58}{:>6.1} s  {ending}", self.name, self.time.as_secs_f64())?;
        match self.ended_by.as_ref().filter(|_| self.was_harmed()) {
            Some(incident) => write!(out, "\n    in {}: {}", incident["loop"], incident["progress_reason"]),
            None => Ok(()),
        }
    }
}
