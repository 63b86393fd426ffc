//! The hidden mode that stands between the agent and a hook, so that nothing which the hook starts outlives
//! the agent, however the agent ends.
//!
//! Its standard output is a socket to the agent. When that closes, it kills every descendant. As a subreaper,
//! it keeps even those that have left their parent and their session.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::Pid;

use crate::process::{Process, descendants};
use crate::trust;

pub const HOOK_MODE: &str = "__hook";
/// A process may fork between being listed and being killed.
const KILL_INTERVAL: Duration = Duration::from_millis(50);

/// Its arguments are the hook's command.
pub fn hook_main(command: &[OsString]) -> ExitCode {
    let failure = run(command).err().map(|why| format!("{why:#}").replace('\n', " "));
    let _ = writeln!(io::stdout(), "{}", failure.unwrap_or_default());
    while wait() != Err(Errno::ECHILD) {}
    ExitCode::SUCCESS
}

fn run(command: &[OsString]) -> Result<()> {
    let (name, arguments) = command.split_first().context("this mode is internal")?;
    prctl::set_child_subreaper(true)?;
    let (lifeline, own) = (File::from(io::stdout().as_fd().try_clone_to_owned()?), Process::own()?);
    std::thread::Builder::new().spawn(move || kill_descendants_after(lifeline, &own))?;
    // Again each time, since the file may have changed hands since the configuration was read.
    let mut hook = Command::new(trust::check_file(name.as_ref())?);
    hook.arg0(name).args(arguments).stdout(Stdio::null()).process_group(0);
    // SAFETY: the closure only makes a system call, which is allowed between fork and exec.
    unsafe { hook.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
    let hook = Pid::from_raw(hook.spawn()?.id().cast_signed());
    loop {
        match wait()? {
            WaitStatus::Exited(pid, code) if pid == hook => {
                ensure!(code == 0, "exit status: {code}");
                return Ok(());
            }
            WaitStatus::Signaled(pid, signal, _) => {
                ensure!(pid != hook, "signal: {} ({signal})", signal as i32)
            }
            _ => {}
        }
    }
}

/// It never returns: the keeper exits once it has no child left.
fn kill_descendants_after(mut lifeline: File, own: &Process) {
    let _ = lifeline.read(&mut [0]);
    loop {
        for process in descendants(own).unwrap_or_default() {
            let _ = crate::respond::signal_own_child(&process, Signal::SIGKILL);
        }
        std::thread::sleep(KILL_INTERVAL);
    }
}
