//! Runs one of the operator's commands on an incident: with no shell, and under a deadline.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::OwnedFd;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use loopmon_core::{HookRun, Input, Moment};
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use super::hook_keeper::HOOK_MODE;
use super::message::{Message, Sender};
use crate::model::Stamped;

pub async fn run(hook: HookRun, driver: Sender) {
    let report = |ended: Result<()>| {
        let failure = ended.err().map(|why| format!("{why:#}"));
        driver.send(Message::Input(Input::HookEnded { hook: hook.id, failure }));
    };
    let (mut keeper, mut lifeline) = match start_keeper(&hook) {
        Ok(started) => started,
        Err(error) => return report(Err(error)),
    };
    match tokio::time::timeout(hook.deadline, ending(&mut lifeline)).await {
        // The lifeline stays open, so that what the hook left running in the background may finish.
        Ok(ended) => report(ended),
        Err(_) => {
            drop(lifeline);
            report(Err(anyhow!(
                "it was killed at its deadline of {}",
                humantime::format_duration(hook.deadline)
            )));
        }
    }
    let _ = keeper.wait().await;
}

fn start_keeper(hook: &HookRun) -> Result<(Child, UnixStream)> {
    let mut input = json!(Stamped::new(SystemTime::now(), &hook.incident));
    input["hook"] = hook.moment.name().into();
    if let Moment::Before(action) = hook.moment {
        input["planned_action"] = action.to_string().into();
    }
    // A file, so that a hook which never reads cannot block the writing.
    let mut stdin = File::from(memfd_create("incident", MFdFlags::MFD_CLOEXEC)?);
    stdin.write_all(format!("{input}\n").as_bytes())?;
    stdin.rewind()?;
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;

    let mut keeper = Command::new("/proc/self/exe");
    keeper.arg0("loopmon").arg(HOOK_MODE).args(&hook.command).env_remove("NOTIFY_SOCKET");
    keeper.stdin(stdin).stdout(OwnedFd::from(theirs)).current_dir("/").process_group(0);
    // SAFETY: the function only makes a system call, which is allowed between fork and exec.
    unsafe { keeper.pre_exec(crate::process::restore_open_file_limit) };
    Ok((keeper.spawn()?, UnixStream::from_std(ours)?))
}

/// The keeper writes one line: why the hook failed, or nothing.
async fn ending(lifeline: &mut UnixStream) -> Result<()> {
    let failure = BufReader::new(lifeline).lines().next_line().await?.context("its keeper was killed")?;
    ensure!(failure.is_empty(), failure);
    Ok(())
}
