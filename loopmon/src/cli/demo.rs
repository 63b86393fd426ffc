//! `loopmon demo`: a watch of the sample service, and a client that gives it something to find.

use std::num::NonZeroU16;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::Signal;

use super::Globals;
use super::print::{self, EventPrinter};
use super::watch::guard_command;
use crate::agent::{Agent, Launch, Streams};
use crate::demo::client::get;
use crate::demo::modules::MODULES;
use crate::demo::{SERVICE_MODE, WORKERS};
use crate::model::{Action, Event, Observer, Outcome, Policy, Target, WatchSpec};
use crate::process::{Process, descendants, host_cpu};

/// Past the 30 calls that a learned bound needs.
const TRAINING_CALLS: usize = 40;
const SLOW_SECONDS: u64 = 5;
/// Far below the default, to keep the demo short.
const PATIENCE: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(50);

#[derive(clap::Args)]
pub struct Arguments {
    /// Who the sample service runs as [default: sudo's caller]
    #[arg(long)]
    user: Option<String>,
    /// Only run the sample service, on this loopback port. /openapi.json describes it
    #[arg(long, value_name = "PORT", conflicts_with = "user")]
    serve: Option<NonZeroU16>,
}

pub fn run(arguments: &Arguments, globals: &Globals) -> Result<ExitCode> {
    if let Some(port) = arguments.serve {
        return Err(Command::new("/proc/self/exe")
            .arg0("loopmon")
            .args([SERVICE_MODE, &port.to_string()])
            .exec()
            .into());
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let port_folder = tempfile::tempdir()?;
    let port_file = port_folder.path().join("port");
    let command = [std::env::current_exe()?.into(), SERVICE_MODE.into(), port_file.clone().into()];
    let launch = Launch::prepare(&command, arguments.user.as_deref(), Streams::inherited(globals.json))?;
    let service = Process::open(launch.pid())?;

    let (ended, endings) = mpsc::channel();
    let observer = Relay { printer: EventPrinter::new(globals.json), ended };
    let agent = Agent::new(
        globals.state_dir.as_deref().unwrap_or(scratch.path()),
        Default::default(),
        Box::new(observer),
    )?;
    std::os::unix::fs::chown(&port_folder, Some(launch.user().as_raw()), None)?;
    let policy =
        Policy { action: Action::Terminate, patience: Some(PATIENCE), requests: true, ..Policy::default() };
    let spec = WatchSpec {
        name: "demo".into(),
        target: Target::Processes(vec![service.identity()?]),
        functions: Vec::new(),
        policy,
    };

    let client = Client { is_json: globals.json, service, endings };
    let client = std::thread::spawn(move || {
        let result = client.play(&port_file);
        // Ctrl-C ends the service under the client's feet.
        let was_interrupted = client.service.wait_for_exit(Duration::from_millis(100));
        let _ = crate::respond::signal_own_child(&client.service, Signal::SIGTERM);
        if was_interrupted { Ok(()) } else { result }
    });
    let status = guard_command(agent, spec, launch)?;
    client.join().expect("the client does not panic")?;
    Ok(status)
}

/// Prints as `watch` does, and tells the client of each loop that was ended.
struct Relay {
    printer: EventPrinter,
    ended: mpsc::Sender<()>,
}

impl Observer for Relay {
    fn event(&mut self, time: SystemTime, event: &Event) {
        self.printer.event(time, event);
        if matches!(event, Event::Incident(incident) if incident.outcome == Outcome::Ended) {
            let _ = self.ended.send(());
        }
    }

    fn warning(&mut self, message: &str) {
        self.printer.warning(message);
    }
}

struct Client {
    is_json: bool,
    service: Process,
    endings: mpsc::Receiver<()>,
}

impl Client {
    fn play(&self, port_file: &Path) -> Result<()> {
        let port = self.wait_for_port(port_file)?;
        self.say(&format!(
            "Training: {TRAINING_CALLS} finite requests to each of the {} modules.",
            MODULES.len()
        ));
        for module in &MODULES {
            for &input in module.finite.iter().cycle().take(TRAINING_CALLS) {
                let status = get(port, &module.path(input), TIMEOUT)?.status;
                ensure!(status == 200, "{} answered a finite request with {status}", module.name);
            }
        }

        self.say(&format!(
            "Sending a healthy request that computes for {SLOW_SECONDS} s, and nine endless ones."
        ));
        let start = host_cpu()?;
        let slow = std::thread::spawn(move || get(port, &format!("/slow?seconds={SLOW_SECONDS}"), TIMEOUT));
        // One at a time, so that each has a core to burn even on a small machine.
        let endless =
            MODULES.iter().map(|module| Ok(get(port, &module.path(module.endless), TIMEOUT)?.status));
        let statuses = endless.collect::<Result<Vec<_>>>()?;
        let while_stuck = host_cpu()?.percent_since(start).unwrap_or_default();
        let slow_status = slow.join().expect("a request does not panic")?.status;
        let ended = MODULES.iter().take_while(|_| self.endings.recv_timeout(TIMEOUT).is_ok()).count();

        let start = host_cpu()?;
        std::thread::sleep(Duration::from_millis(500));
        let afterwards = host_cpu()?.percent_since(start).unwrap_or_default();
        let refused = statuses.iter().filter(|&&status| status == 503).count();
        let workers = descendants(&self.service)?.len();
        self.say(&format!(
            "{ended} stuck workers were ended, {refused} clients got a 503, and {workers} of {WORKERS} workers are up."
        ));
        self.say(&format!("The slow request was left alone, and answered {slow_status}."));
        self.say(&format!("The host's CPU: {while_stuck:.0}% while they looped, {afterwards:.0}% now."));
        Ok(())
    }

    fn wait_for_port(&self, port_file: &Path) -> Result<u16> {
        let deadline = Instant::now() + TIMEOUT;
        while !self.service.wait_for_exit(Duration::from_millis(10)) && Instant::now() < deadline {
            if let Ok(port) = std::fs::read_to_string(port_file) {
                return Ok(port.trim().parse()?);
            }
        }
        bail!("the sample service did not start")
    }

    /// With `--json`, standard output holds only events.
    fn say(&self, text: &str) {
        print::narrate(text, self.is_json);
    }
}
