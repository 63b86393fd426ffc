//! `loopmon watch`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args};
use nix::sys::signal::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::Globals;
use super::policy::PolicyArguments;
use super::print::{self, EventPrinter};
use crate::agent::{Agent, Launch, Stopper, WatchSpec};
use crate::model::{Pid, Policy};
use crate::process::Process;

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true)))]
pub struct Arguments {
    /// A process to watch, with its present and future descendants
    #[arg(long, group = "target", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Vec<i32>,
    /// A function to time: a glob, plain or demangled. LOOPMON_CALL scopes are always timed
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// Who COMMAND runs as [default: sudo's caller]
    #[arg(long, conflicts_with = "pid")]
    user: Option<String>,
    /// A command to start and watch
    #[arg(last = true, group = "target")]
    command: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyArguments,
}

pub fn run(arguments: Arguments, globals: &Globals) -> Result<ExitCode> {
    let Arguments { mut pid, function: functions, user, command, policy } = arguments;
    let (policy, printer) = (Policy::from(policy), Box::new(EventPrinter::new(globals.json)));
    let Some(program) = command.first() else {
        pid.sort_unstable();
        pid.dedup();
        let roots = pid.into_iter().map(|pid| Process::open(Pid(pid))).collect::<Result<Vec<_>, _>>()?;
        let name = roots[0].name()?;
        let mut agent = Agent::new(globals.state_dir(), printer)?;
        stop_on_signal(agent.stopper(), None)?;
        agent.watch_processes(WatchSpec { name, functions, policy }, roots)?;
        return agent.run().map(|()| ExitCode::SUCCESS);
    };

    let name = std::path::Path::new(program).file_name().unwrap_or(program).to_string_lossy().into_owned();
    // Before the agent, whose raised limits and signal handlers the command must not inherit.
    let launch = Launch::prepare(&command, user.as_deref(), globals.json)?;
    let agent = Agent::new(globals.state_dir(), printer)?;
    guard_command(agent, WatchSpec { name, functions, policy }, launch)
}

/// Runs a prepared command under a watch, and returns the status to pass on.
pub fn guard_command(mut agent: Agent, spec: WatchSpec, mut launch: Launch) -> Result<ExitCode> {
    let command = Arc::new(Process::open(launch.pid())?);
    let stop_signal = stop_on_signal(agent.stopper(), Some((command.clone(), spec.policy.grace)))?;
    agent.watch_launch(spec, &launch)?;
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
fn stop_on_signal(stopper: Stopper, command: Option<(Arc<Process>, Duration)>) -> Result<Arc<AtomicI32>> {
    let mut signals = SignalsInfo::<WithRawSiginfo>::new([SIGINT, SIGTERM])?;
    // `nohup` asks for it to be ignored.
    if !Process::open(Pid(std::process::id().cast_signed()))?.ignores(SIGHUP) {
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
        stopper.stop();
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
