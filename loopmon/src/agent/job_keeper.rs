//! The hidden mode that stands between `loopmon run` and its command, and the handle on it.
//!
//! As a subreaper it keeps every process of the job, so the job is exactly its descendants, apart from loopmon's
//! helpers. It does the waiting too, which in loopmon itself could take a pause's stop for a child's.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::signalfd::SignalFd;
use nix::unistd::{getpgrp, getpid, getppid};

use crate::model::Pid;
use crate::process::{Process, descendants};
use crate::respond::signal_own_child;

pub const JOB_MODE: &str = "__job";
/// As a shell exits for a command that it cannot run, or cannot find.
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A process that is another user's, or is deep in the kernel, may outlast any number of signals.
const LONGEST_KILL: Duration = Duration::from_secs(3);

pub struct Job {
    child: Child,
    pub keeper: Process,
}

impl Job {
    /// With no terminal, the job gets a process group of its own. A signal to loopmon's group, as a CI's timeout
    /// sends, then reaches the job only after loopmon has seen where it is.
    pub fn start(command: &[OsString]) -> Result<Self> {
        let mut keeper = Command::new("/proc/self/exe");
        if File::open("/dev/tty").is_err() {
            keeper.process_group(0);
        }
        let child =
            keeper.arg0("loopmon").arg(JOB_MODE).args(command).spawn().context("cannot start the command")?;
        Ok(Self { keeper: Process::open(Pid(child.id().cast_signed()))?, child })
    }

    pub fn pass_on(&self, signal: Signal) {
        let _ = signal_own_child(&self.keeper, signal);
    }

    /// The command's, once the keeper has exited.
    pub fn exit_code(mut self) -> io::Result<ExitCode> {
        self.child.wait().map(|status| code_of(status).into())
    }

    /// Sends every process `first`, and SIGKILL after the grace. Returns those that could not be ended.
    pub fn end(&self, first: Signal, grace: Duration) -> Vec<Pid> {
        // It would exit with the command, and let go of the rest.
        self.pass_on(Signal::SIGSTOP);
        let members = descendants(&self.keeper).unwrap_or_default();
        for signal in [first, Signal::SIGCONT] {
            members.iter().for_each(|member| drop(signal_own_child(member, signal)));
        }
        let end = Instant::now() + grace;
        members
            .iter()
            .for_each(|member| _ = member.wait_for_exit(end.saturating_duration_since(Instant::now())));
        let left = kill_descendants(&self.keeper);
        self.pass_on(Signal::SIGCONT);
        self.keeper.wait_for_exit(LONGEST_KILL);
        left
    }
}

/// A process may fork between being listed and being killed.
fn kill_descendants(keeper: &Process) -> Vec<Pid> {
    let end = Instant::now() + LONGEST_KILL;
    loop {
        let left = descendants(keeper).unwrap_or_default();
        if left.is_empty() || Instant::now() > end {
            return left.iter().map(Process::pid).collect();
        }
        left.iter().for_each(|member| drop(signal_own_child(member, Signal::SIGKILL)));
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn code_of(status: ExitStatus) -> u8 {
    status.signal().map_or(status.code().unwrap_or(1), |signal| 128 + signal) as u8
}

/// Its arguments are the command.
pub fn job_main(command: &[OsString]) -> ExitCode {
    ExitCode::from(keep(command).unwrap_or_else(|error| {
        crate::cli::print::error(&format!("{error:#}"));
        let is_missing =
            error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::NotFound);
        if is_missing { NOT_FOUND } else { CANNOT_EXECUTE }
    }))
}

fn keep(command: &[OsString]) -> Result<u8> {
    let (name, arguments) = command.split_first().context("this mode is internal")?;
    let (loopmon, has_own_group) = (getppid(), getpgrp() == getpid());
    let inherited = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let signals = SignalFd::with_flags(&SigSet::all(), nix::sys::signalfd::SfdFlags::SFD_CLOEXEC)?;
    prctl::set_child_subreaper(true)?;
    prctl::set_pdeathsig(Signal::SIGCHLD)?;
    let mut job = Command::new(name);
    // SAFETY: the closure only makes a system call, which is allowed between fork and exec.
    unsafe { job.args(arguments).pre_exec(move || Ok(inherited.thread_set_mask()?)) };
    let pid = job.spawn().with_context(|| format!("cannot run `{}`", name.display()))?.id().cast_signed();
    loop {
        let Some(received) = signals.read_signal()? else { continue };
        // A SIGKILL to loopmon's group was meant for the job too.
        if getppid() != loopmon && has_own_group {
            kill_descendants(&Process::own()?);
        }
        let signal = Signal::try_from(received.ssi_signo.cast_signed()).ok();
        let is_passed = received.ssi_pid.cast_signed() == loopmon.as_raw();
        if let Some(signal) =
            signal.filter(|signal| is_passed && ![Signal::SIGCHLD, Signal::SIGCONT].contains(signal))
        {
            let _ = kill(nix::unistd::Pid::from_raw(if has_own_group { 0 } else { pid }), signal);
        }
        let reap = || rustix::process::wait(rustix::process::WaitOptions::NOHANG).ok().flatten();
        let ended: Vec<_> = std::iter::from_fn(reap).collect();
        if let Some((_, status)) = ended.iter().find(|(child, _)| child.as_raw_nonzero().get() == pid) {
            return Ok(code_of(ExitStatus::from_raw(status.as_raw())));
        }
    }
}
