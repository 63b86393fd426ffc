//! `loopmon run`.

mod diagnosis;
mod github;
mod test_name;
mod whereabouts;

use std::ffi::OsString;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use clap::Args;
use nix::sys::signal::Signal::{self, *};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::policy::PolicyArguments;
use super::{Globals, print};
use crate::agent::{Job, guard_job};
use crate::model::{
    ActOn, Action, Event, Incident, Observer, Outcome, Policy, ProcessReport, SCHEMA, Target, Verdict,
    WatchSpec,
};
use crate::process::Process;

const HUNG: u8 = 3;
const REQUESTS_TO_STOP: [Signal; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
const OTHER_PASSED_SIGNALS: [Signal; 3] = [SIGUSR1, SIGUSR2, SIGALRM];

#[derive(Args)]
#[command(
    after_help = "Here the defaults are --action terminate, --act-on infinite,repeating,runaway,deadlocked, \
                        --patience 4s and --grace 2s. `terminate` and `kill` end the whole job.\n\
                        Exit codes: 3 if the job was ended for a hang, and else the command's own."
)]
pub struct Arguments {
    /// Write the findings to this file, as `check --json` would
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The job
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyArguments,
}

enum News {
    Incident(Box<Incident>),
    Signal { signal: Signal, is_from_terminal: bool },
    Exited,
}

pub fn run(arguments: Arguments, globals: &Globals) -> Result<ExitCode> {
    let policy = policy_of(arguments.policy, globals)?;
    let mut report = Report::create(arguments.report)?;
    let (sender, news) = mpsc::channel();
    let job = Job::start(&arguments.command)?;
    listen(&job, sender.clone())?;
    let ends_job = matches!(policy.action, Action::Terminate | Action::Kill);
    // The supervisor only holds the stuck process still, so that the job can be read before it is ended.
    let action = if ends_job { Action::Stop } else { policy.action };
    if let Err(error) = guard(&job, Policy { action, ..policy.clone() }, sender) {
        print::warning(&format!("the command runs, but no hang of it can be seen: {error:#}"));
    }

    let mut told = Vec::new();
    loop {
        match news.recv()? {
            News::Exited => return Ok(job.exit_code()?),
            News::Signal { is_from_terminal: true, .. } => {}
            News::Signal { signal, .. } => {
                if REQUESTS_TO_STOP.contains(&signal) {
                    diagnosis::of_stop(signal, &whereabouts::of(&job.keeper, None, policy.capture));
                }
                job.pass_on(signal);
            }
            News::Incident(incident) => {
                let is_the_end = ends_job && !incident.signals.is_empty();
                if !is_the_end
                    && (incident.outcome != Outcome::StillLooping || told.contains(&incident.fingerprint))
                {
                    continue;
                }
                told.push(incident.fingerprint.clone());
                let found = report_of(&incident);
                let around = whereabouts::of(&job.keeper, Some(incident.pid), false);
                diagnosis::of_hang(&incident, &found, &around, is_the_end);
                report.add(found);
                if is_the_end {
                    let first = if policy.action == Action::Kill { SIGKILL } else { policy.first_signal };
                    for pid in job.end(first, policy.grace) {
                        print::warning(&format!("pid {pid} of the job could not be ended"));
                    }
                    return Ok(HUNG.into());
                }
            }
        }
    }
}

fn policy_of(given: PolicyArguments, globals: &Globals) -> Result<Policy> {
    let act_on =
        [ActOn::default(), ActOn::parse("deadlocked").expect("it is a verdict")].into_iter().collect();
    let (patience, grace) = (Some(Duration::from_secs(4)), Duration::from_secs(2));
    let defaults = Policy { action: Action::Terminate, act_on, patience, grace, ..Policy::default() };
    let policy = given.over(defaults.clone(), globals)?;
    ensure!(
        !matches!(policy.or_else, Action::Terminate | Action::Kill | Action::Ask),
        "under `run`, --or-else takes only report, stop or a signal"
    );
    ensure!(policy.action != Action::Ask, "`run` cannot ask, since the input is the job's; use `watch`");
    ensure!(
        (policy.limit, policy.bound, &policy.first_bounds) == (None, defaults.bound, &defaults.first_bounds)
            && !policy.requests,
        "`run` times no calls, so it takes no --limit, --bound, --requests or --flow; use `watch`"
    );
    Ok(policy)
}

fn listen(job: &Job, news: mpsc::Sender<News>) -> Result<()> {
    // `nohup` and a shell's `&` ask for some to be ignored.
    let own = Process::own()?;
    let numbers = REQUESTS_TO_STOP.into_iter().chain(OTHER_PASSED_SIGNALS).map(|signal| signal as i32);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(numbers.filter(|&number| !own.ignores(number)))?;
    // A keeper that has exited already can no longer be opened.
    let (keeper, exits) = (Process::open(job.keeper.pid()).ok(), news.clone());
    std::thread::Builder::new().name("exit".into()).spawn(move || {
        while keeper.as_ref().is_some_and(|keeper| !keeper.wait_for_exit(Duration::from_secs(3600))) {}
        exits.send(News::Exited)
    })?;
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for received in &mut signals {
            // The terminal sends its signals to the job as well.
            let is_from_terminal = received.si_code == libc::SI_KERNEL;
            let _ = Signal::try_from(received.si_signo)
                .map(|signal| news.send(News::Signal { signal, is_from_terminal }));
        }
    })?;
    Ok(())
}

fn guard(job: &Job, policy: Policy, news: mpsc::Sender<News>) -> Result<()> {
    let Ok(keeper) = Process::open(job.keeper.pid()) else { return Ok(()) };
    let refusal = keeper.live_thread().and_then(|thread| thread.system_call()).err();
    if let Some(error) = refusal.filter(|_| !keeper.has_exited()) {
        return Err(error)
            .context("loopmon may not trace its own children; see /proc/sys/kernel/yama/ptrace_scope");
    }
    crate::process::allow_many_open_files()?;
    let spec = WatchSpec {
        name: "job".into(),
        target: Target::Processes(Vec::new()),
        functions: Vec::new(),
        policy,
    };
    guard_job(keeper, spec, Box::new(Relay { news, unseen: Vec::new() }))
}

struct Relay {
    news: mpsc::Sender<News>,
    /// The reasons that have been given for a thread that could not be examined.
    unseen: Vec<String>,
}

impl Observer for Relay {
    fn event(&mut self, _: SystemTime, event: &Event) {
        match event {
            Event::Incident(incident) => _ = self.news.send(News::Incident(incident.clone())),
            Event::Verdict { pid, thread } if thread.judgement.verdict == Verdict::Unknown => {
                let reason = &thread.judgement.reason;
                if !self.unseen.contains(reason) {
                    print::warning(&format!("a loop in pid {pid} cannot be seen: {reason}"));
                    self.unseen.push(reason.clone());
                }
            }
            _ => {}
        }
    }

    fn warning(&mut self, message: &str) {
        print::warning(message);
    }
}

fn report_of(incident: &Incident) -> ProcessReport {
    ProcessReport {
        schema: SCHEMA,
        pid: incident.pid,
        command: incident.command.clone(),
        verdict: incident.thread.judgement.verdict,
        progress: incident.thread.judgement.progress,
        paused_us: None,
        threads: vec![incident.thread.clone()],
        cpu_bound_descendants: Vec::new(),
        deadlocked_descendants: Vec::new(),
        goroutines: Default::default(),
    }
}

/// It is written again at each finding, since the job may be killed at any time.
struct Report {
    file: Option<(PathBuf, File)>,
    findings: Vec<ProcessReport>,
}

impl Report {
    fn create(path: Option<PathBuf>) -> Result<Self> {
        let open = |path: PathBuf| {
            let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
            let file = file.and_then(|mut file| file.write_all(b"[]\n").map(|()| file));
            let file = file.with_context(|| format!("cannot write the report to {}", path.display()))?;
            anyhow::Ok((path, file))
        };
        Ok(Self { file: path.map(open).transpose()?, findings: Vec::new() })
    }

    fn add(&mut self, found: ProcessReport) {
        self.findings.push(found);
        self.findings.sort_by_key(|found| std::cmp::Reverse(found.verdict));
        let Some((path, file)) = &mut self.file else { return };
        let line = serde_json::to_string(&self.findings).expect("a report is plain data") + "\n";
        if let Err(error) = file.rewind().and_then(|()| file.write_all(line.as_bytes())) {
            print::warning(&format!("cannot write the report to {}: {error}", path.display()));
        }
    }
}
