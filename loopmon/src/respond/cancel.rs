//! Ends the stuck call and keeps its process, in whichever way its runtime allows.

use std::io::IoSlice;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail, ensure};
use loopmon_core::Checked;
use loopmon_runtimes::{Cancellation, Memory, Patch};
use loopmon_symbols::Symbols;
use nix::sys::signal::Signal;
use nix::sys::uio::{RemoteIoVec, process_vm_writev};

use super::inspector::Inspector;
use super::java_agent::JavaAgent;
use super::{Guard, sent, signal_process};
use crate::inspect::Language;
use crate::model::Tid;
use crate::process::{Modules, Process};

/// The error says why it cannot be cancelled.
pub fn carry_out(guard: &Guard, symbols: &Symbols) -> Result<Checked> {
    let (process, check) = (guard.process, guard.permit.last_check());
    ensure!(check.waits.is_empty(), "a deadlocked thread cannot be woken");
    let (thread, language) = (process.thread(check.tid), Modules::of(process.live_thread()?)?);
    let language = Language::of(process, &language, symbols);
    let reader = language.reader().context("it runs no runtime whose calls loopmon can cancel")?;
    let (tid, pages) = (thread.inner_tid()?, Arc::new(thread.memory()?));
    let memory = || Memory::new(pages.clone());
    let way = reader.cancellation(tid, &memory()).map_err(|why| anyhow!(why))?;

    // A runtime hears of it only between two of the program's own instructions.
    let holder = check.place.function.as_deref().filter(|_| check.place.module.is_none());
    let holder = || holder.context("its loop is in native code, which its runtime cannot interrupt");
    let refusing = |result: Result<()>| {
        result.map_or_else(|why| Checked::CannotCancel(format!("{why:#}")), |()| Checked::Sent)
    };
    Ok(match way {
        Cancellation::Interrupt => guard.if_still_stuck(|_| {
            let has_statement = reader.cancellation(tid, &memory()).is_ok();
            if has_statement { sent(ring(process, Signal::SIGINT)) } else { Checked::Left }
        }),
        Cancellation::Patches => {
            ensure!(
                !check.is_in_regex,
                "it is matching a regular expression, which its runtime does not interrupt"
            );
            let holder = holder()?;
            let patches = || reader.patches(tid, holder, &memory()).map_err(|why| anyhow!(why));
            guard.if_still_stuck(|_| {
                refusing(patches().and_then(|patches| write(process, check.tid, &patches)))
            })
        }
        Cancellation::JavaAgent { thread } => {
            let method = holder()?;
            let mut agent = JavaAgent::new(process)?;
            if !agent.is_listening() {
                agent.ask_to_listen()?;
                let rung =
                    guard.if_still_stuck(|_| refusing(ring(process, Signal::SIGQUIT).map_err(Into::into)));
                let Checked::Sent = rung else { return Ok(rung) };
            }
            let request = Mutex::new(agent.connect(thread, method)?);
            let asked = guard
                .if_still_stuck(|_| refusing(request.lock().expect("nothing panics under this lock").send()));
            let Checked::Sent = asked else { return Ok(asked) };
            agent.outcome(request.into_inner()?)?
        }
        Cancellation::Inspector => {
            ensure!(check.tid == process.pid().main_thread(), "it is one of Node's worker threads");
            ensure!(check.is_in_regex || holder().is_ok(), holder().unwrap_err());
            let known = process.listeners()?;
            let rung = guard.if_still_stuck(|_| refusing(ring(process, Signal::SIGUSR1).map_err(Into::into)));
            let Checked::Sent = rung else { return Ok(rung) };
            let inspector = Mutex::new(Inspector::connect(process, known)?);
            let lock = || inspector.lock().expect("nothing panics under this lock");
            if let Some(objection) = lock().prepare()? {
                bail!(objection);
            }
            let asked = guard.if_still_stuck(|_| refusing(lock().terminate()));
            if let Checked::Sent = asked {
                lock().finish();
            }
            asked
        }
    })
}

/// Sends a signal that the runtime has a handler for. Without one, each of them would end the process.
fn ring(process: &Process, signal: Signal) -> std::io::Result<()> {
    if process.live_thread()?.status()?.sigcgt & 1 << (signal as i32 - 1) == 0 {
        return Err(std::io::Error::other(format!("it does not handle {signal}")));
    }
    signal_process(process, signal)
}

/// In one system call, which honours the pages' protection.
fn write(process: &Process, tid: Tid, patches: &[Patch]) -> Result<()> {
    let local: Vec<_> = patches.iter().map(|patch| IoSlice::new(&patch.bytes)).collect();
    let remote =
        patches.iter().map(|patch| RemoteIoVec { base: patch.address as usize, len: patch.bytes.len() });
    // Read through the process's own folder, the state shows that the id is still its own.
    process.thread(tid).state()?;
    let written = process_vm_writev(nix::unistd::Pid::from_raw(tid.0), &local, &remote.collect::<Vec<_>>());
    let written = written.context("its memory cannot be written")?;
    ensure!(
        written == patches.iter().map(|patch| patch.bytes.len()).sum::<usize>(),
        "its memory cannot be written"
    );
    Ok(())
}
