//! Runs the operator's commands on an incident: with no shell, under a deadline, off the event loop.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{SigSet, Signal, killpg};
use serde_json::json;

use super::Core;
use super::mailbox::Message;
use crate::model::{Action, Incident, Pid, Stamped};
use crate::process::{Process, restore_open_file_limit};
use crate::trust;

/// Past this, a hook is skipped, so that a storm of incidents starts no storm of commands.
const MOST_AT_ONCE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// This action is due.
    Before(Action),
    After,
}

pub struct HookEnd {
    pub moment: Moment,
    pub pid: Pid,
    pub incident: u64,
    pub label: String,
    pub failure: Option<String>,
}

impl Core {
    /// Returns whether it was started. If so, its end comes as a message.
    pub(super) fn start_hook(&mut self, moment: Moment, incident: &Incident, label: &str) -> bool {
        let (name, command) = match moment {
            Moment::Before(_) => ("before", self.hooks.before.clone()),
            Moment::After => ("after", self.hooks.after.clone()),
        };
        let (deadline, id) = (self.hooks.deadline, incident.id);
        if command.is_empty() {
            return false;
        }
        if self.running_hooks >= MOST_AT_ONCE {
            self.outbox
                .warning(format!("the {name} hook of incident {id} was skipped: {MOST_AT_ONCE} are running"));
            return false;
        }
        let mut input = json!(Stamped::new(SystemTime::now(), incident));
        input["hook"] = name.into();
        if let Moment::Before(action) = moment {
            input["planned_action"] = action.to_string().into();
        }
        let end = HookEnd { moment, pid: incident.pid, incident: id, label: label.into(), failure: None };
        let job = move |_: &_| {
            let failure = run(&command, &format!("{input}\n"), deadline).err();
            let failure = failure.map(|why| format!("the {name} hook of incident {id} failed: {why:#}"));
            Message::HookEnded(HookEnd { failure, ..end })
        };
        let is_started = self.mailbox.spawn("hook", job).is_ok();
        self.running_hooks += usize::from(is_started);
        is_started
    }
}

fn run(command: &[String], input: &str, deadline: Duration) -> Result<()> {
    // Again each time, since the file may have changed hands since the configuration was read.
    let program = trust::check_file(command[0].as_ref())?;
    // A file, so that a hook which never reads cannot block the writing.
    let mut stdin = File::from(memfd_create("incident", MFdFlags::MFD_CLOEXEC)?);
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let mut hook = Command::new(program);
    hook.arg0(&command[0])
        .args(&command[1..])
        .stdin(stdin)
        .stdout(Stdio::null())
        .current_dir("/")
        .process_group(0);
    hook.env_remove("NOTIFY_SOCKET");
    let prepare = || {
        SigSet::empty().thread_set_mask()?;
        restore_open_file_limit()?;
        Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)
    };
    // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
    let mut child = unsafe { hook.pre_exec(prepare) }.spawn()?;
    let pid = child.id().cast_signed();
    // Until it is reaped, neither its pid nor its group's can pass to another.
    let is_late = Process::open(Pid(pid)).is_ok_and(|process| !process.wait_for_exit(deadline));
    if is_late {
        let _ = killpg(nix::unistd::Pid::from_raw(pid), Signal::SIGKILL);
        let _ = child.kill();
        // One that is stuck in the kernel must not hold up the action.
        std::thread::Builder::new().name("reap".into()).spawn(move || child.wait())?;
        anyhow::bail!("it was killed at its deadline of {}", humantime::format_duration(deadline));
    }
    let status = child.wait()?;
    ensure!(status.success(), "{status}");
    Ok(())
}
