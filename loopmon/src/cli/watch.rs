//! `loopmon watch`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args};
use nix::sys::signal::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::policy::PolicyArguments;
use super::print::{self, EventPrinter};
use super::target::TargetArguments;
use super::{Globals, ask};
use crate::agent::{Agent, Launch, Remote, Streams};
use crate::model::{Action, Observer, Origin, Target, WatchSpec};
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
    /// A command to start and watch
    #[arg(last = true, group = "target")]
    command: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyArguments,
}

pub fn run(arguments: Arguments, globals: &Globals) -> Result<ExitCode> {
    let Arguments { target, function: functions, user, calls, command, policy } = arguments;
    let policy = policy.into_policy(globals)?;
    let asks = policy.action == Action::Ask;
    if command.is_empty() {
        let spec = target.into_spec(functions, policy)?;
        let mut agent = new_agent(asks, globals)?.telling_calls(calls);
        stop_on_signal(agent.remote(), None)?;
        agent.start_watch(agent.remote().prepare(spec).strictly()?, Origin::Foreground);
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
    guard_command(
        new_agent(asks, globals)?.telling_calls(calls),
        WatchSpec { name, target, functions, policy },
        launch,
    )
}

fn new_agent(asks: bool, globals: &Globals) -> Result<Agent> {
    let printer: Box<dyn Observer> = Box::new(EventPrinter::new(globals.json));
    if !asks {
        return Agent::new(globals.state_dir(), printer);
    }
    let (observer, questions) = ask::relay(printer);
    let agent = Agent::new(globals.state_dir(), observer)?;
    questions.put_to_user(agent.remote())?;
    Ok(agent)
}

/// Runs a prepared command under a watch, and returns the status to pass on.
pub fn guard_command(mut agent: Agent, spec: WatchSpec, mut launch: Launch) -> Result<ExitCode> {
    let command = Arc::new(Process::open(launch.pid())?);
    let stop_signal = stop_on_signal(agent.remote(), Some((command.clone(), spec.policy.grace)))?;
    agent.watch_launch(agent.remote().prepare_launch(spec, &launch)?, launch.pid());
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
fn stop_on_signal(agent: Remote, command: Option<(Arc<Process>, Duration)>) -> Result<Arc<AtomicI32>> {
    let mut signals = SignalsInfo::<WithRawSiginfo>::new([SIGINT, SIGTERM])?;
    // `nohup` asks for it to be ignored.
    if !Process::own()?.ignores(SIGHUP) {
        signals.add_signal(SIGHUP)?;
    }
    let noted = Arc::new(AtomicI32::new(0));
    let note = noted.clone();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        let Some(received) = signals.forever().next() else { return };
        note.store(received.si_signo, Ordering::SeqCst);
        if let (Some((command, grace)), Ok(signal)) = (command, Signal::try_from(received.si_signo)) {
            // The terminal sends Ctrl-C to the command as well, and many take a second one as "at once".
            if received.si_code != libc::SI_KERNEL {
                let _ = crate::respond::send(&command, None, signal);
            }
            command.wait_for_exit(grace);
        }
        agent.stop();
    })?;
    Ok(noted)
}

fn exit_code(status: ExitStatus, stop_signal: i32) -> ExitCode {
    match status.signal() {
        Some(signal) if signal == stop_signal => ExitCode::SUCCESS,
        Some(signal) => ExitCode::from(128 + signal as u8),
        None => ExitCode::from(status.code().unwrap_or(1) as u8),
    }
}
