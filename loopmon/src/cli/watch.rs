//! `loopmon watch`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::pin::Pin;
use std::process::{ExitCode, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args};
use futures_core::Stream;
use loopmon_core::schedule::Budget;
use loopmon_symbols::Symbols;
use nix::sys::signal::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook_tokio::SignalsInfo;

use super::policy::PolicyArguments;
use super::print::{self, EventPrinter};
use super::target::TargetArguments;
use super::{Globals, ask};
use crate::agent::{Agent, Launch, Prepared, Streams};
use crate::model::{Action, Observer, Target, WatchSpec, settings};
use crate::process::Process;

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true)))]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    /// A function to time: a glob, plain or demangled. LOOPMON_CALL scopes are always timed
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// Who COMMAND runs as [default: sudo's caller]
    #[arg(long, conflicts_with_all = TargetArguments::FLAGS)]
    user: Option<String>,
    /// Tell of every timed call that finishes, as `flow diagnose --stream` takes them
    #[arg(long)]
    calls: bool,
    /// The CPU that all looks together may use, of one core, over a minute [default: 10%]
    #[arg(long, value_name = "PERCENT|off", value_parser = settings::share_of_core)]
    inspection_cpu: Option<f64>,
    /// The memory that all looks together may use [default: 256MB]
    #[arg(long, value_name = "SIZE", value_parser = settings::memory)]
    inspection_memory: Option<u64>,
    /// A command to start and watch
    #[arg(last = true, group = "target")]
    command: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyArguments,
}

pub fn run(arguments: Arguments, globals: &Globals) -> Result<ExitCode> {
    let Arguments {
        target,
        function: functions,
        user,
        calls,
        inspection_cpu,
        inspection_memory,
        command,
        policy,
    } = arguments;
    let default = Budget::default();
    let budget = Budget {
        cpu_percent: inspection_cpu.unwrap_or(default.cpu_percent),
        memory: inspection_memory.unwrap_or(default.memory),
    };
    let policy = policy.into_policy(globals)?;
    let asks = policy.action == Action::Ask;
    let symbols = Arc::<Symbols>::default();
    let new_agent = || {
        let agent = new_agent(asks, symbols.clone(), globals)?;
        agent.remote().set_budget(budget);
        calls.then(|| agent.remote().tell_calls());
        anyhow::Ok(agent)
    };
    if command.is_empty() {
        let spec = target.into_spec(functions, policy)?;
        crate::process::allow_many_open_files()?;
        let symbols = symbols.clone();
        let preparing =
            std::thread::Builder::new().name("scan".into()).spawn(move || Prepared::of(spec, &symbols))?;
        let agent = new_agent()?;
        stop_on_signal(&agent, None)?;
        let prepared = preparing.join().expect("preparing does not panic");
        agent.remote().start_watch(prepared.strictly()?).wait()?;
        return agent.run().map(|()| ExitCode::SUCCESS);
    }

    let mut streams = Streams::inherited(globals.json);
    // The answers are not the command's to read.
    if asks {
        streams.input = Stdio::null();
    }
    // Before the agent, whose raised limits and signal handlers the command must not inherit.
    let launch = Launch::prepare(&command, user.as_deref(), streams)?;
    let name = launch.name();
    let target = Target::Processes(vec![Process::open(launch.pid())?.identity()?]);
    guard_command(new_agent()?, WatchSpec { name, target, functions, policy }, launch)
}

fn new_agent(asks: bool, symbols: Arc<Symbols>, globals: &Globals) -> Result<Agent> {
    let printer: Box<dyn Observer> = Box::new(EventPrinter::new(globals.json));
    if !asks {
        return Agent::new(globals.state_dir(), symbols, printer);
    }
    let (observer, questions) = ask::relay(printer);
    let agent = Agent::new(globals.state_dir(), symbols, observer)?;
    questions.put_to_user(agent.remote())?;
    Ok(agent)
}

/// Runs a prepared command under a watch, and returns the status to pass on.
pub fn guard_command(agent: Agent, spec: WatchSpec, mut launch: Launch) -> Result<ExitCode> {
    let command = Arc::new(Process::open(launch.pid())?);
    let stop_signal = stop_on_signal(&agent, Some((command.clone(), spec.policy.grace)))?;
    agent.remote().watch_launch(agent.remote().prepare_launch(spec, &launch)?, launch.pid()).wait()?;
    launch.release()?;
    agent.run()?;
    if !command.has_exited() {
        print::warning(&format!(
            "the command, pid {}, is still running, and no longer watched",
            command.pid()
        ));
        return Ok(ExitCode::SUCCESS);
    }
    Ok(exit_code(launch.reap()?, stop_signal.load(Ordering::SeqCst)))
}

/// A command is passed the signal, and given its grace to exit. Returns where the signal is noted.
fn stop_on_signal(agent: &Agent, command: Option<(Arc<Process>, Duration)>) -> Result<Arc<AtomicI32>> {
    let _in_runtime = agent.runtime().enter();
    // tokio's own signals do not say who sent them.
    let mut signals = SignalsInfo::<WithRawSiginfo>::new([SIGINT, SIGTERM])?;
    // `nohup` asks for it to be ignored.
    if !Process::own()?.ignores(SIGHUP) {
        signals.handle().add_signal(SIGHUP)?;
    }
    let noted = Arc::new(AtomicI32::new(0));
    let (note, remote) = (noted.clone(), agent.remote());
    tokio::spawn(async move {
        let received = std::future::poll_fn(|context| Pin::new(&mut signals).poll_next(context)).await;
        let Some((number, sender)) = received.map(|received| (received.si_signo, received.si_code)) else {
            return;
        };
        note.store(number, Ordering::SeqCst);
        if let (Some((command, grace)), Ok(signal)) = (command, Signal::try_from(number)) {
            // The terminal sends Ctrl-C to the command as well, and many take a second one as "at once".
            if sender != libc::SI_KERNEL {
                let _ = crate::respond::signal_own_child(&command, signal);
            }
            let _ = tokio::task::spawn_blocking(move || command.wait_for_exit(grace)).await;
        }
        remote.stop();
    });
    Ok(noted)
}

fn exit_code(status: ExitStatus, stop_signal: i32) -> ExitCode {
    match status.signal() {
        Some(signal) if signal == stop_signal => ExitCode::SUCCESS,
        Some(signal) => ExitCode::from(128 + signal as u8),
        None => ExitCode::from(status.code().unwrap_or(1) as u8),
    }
}
