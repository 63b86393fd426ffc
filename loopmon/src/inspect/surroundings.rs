//! What, outside a thread, could change its course.

use std::io;

use loopmon_symbols::Symbols;
use nix::sys::signal::Signal::{self, *};

use super::runtime::Runtime;
use crate::model::Surroundings;
use crate::process::{Modules, Thread};

/// A fault is the thread's own doing, and the others are sent to end the process.
const ENDING: [Signal; 11] =
    [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGTERM, SIGINT, SIGQUIT, SIGPIPE];
/// Sent to reload a server, to reopen its logs, or to change its number of workers.
const MANAGING: [Signal; 6] = [SIGHUP, SIGUSR1, SIGUSR2, SIGWINCH, SIGTTIN, SIGTTOU];
/// glibc's, to change every thread's user at once.
const SET_ID_SIGNAL: i32 = 33;
/// Beyond this many, some are bound to be the program's.
const MOST_NAMED_THREADS: usize = 256;

/// Telling the program's threads from the runtime's can mean unwinding them, so without `symbols` none is counted.
pub fn surroundings(
    thread: Thread,
    modules: &Modules,
    runtime: &Runtime,
    symbols: Option<&Symbols>,
) -> io::Result<Surroundings> {
    let mut others = thread.process.threads()?;
    others.retain(|other| other.tid != thread.tid);
    let is_programs = |(index, other): (usize, &Thread)| {
        symbols.is_some_and(|symbols| {
            index >= MOST_NAMED_THREADS || other.is_live() && !runtime.is_helper(*other, modules, symbols)
        })
    };
    let caught = thread.status()?.sigcgt;
    let handler = |number: i32| match Signal::try_from(number) {
        _ if caught >> (number - 1) & 1 == 0 || number == SET_ID_SIGNAL => None,
        Ok(signal) => (!ENDING.contains(&signal)).then(|| signal.to_string()),
        Err(_) => Some(format!("signal {number}")),
    };
    let is_ring = |name: &str| name.contains("[io_uring]") || name.starts_with("/[aio]");
    Ok(Surroundings {
        other_threads: others.len() as u32,
        other_program_threads: others.iter().enumerate().filter(|&other| is_programs(other)).count() as u32,
        handlers: (1..=64).filter_map(handler).collect(),
        handlers_are_runtimes: runtime.owns_signal_handlers,
        is_managed_server: false,
        has_timers: thread.process.has_timers(),
        has_asynchronous_io: modules.maps.0.iter().any(|mapping| is_ring(&mapping.name.to_string_lossy()))
            || others.is_empty() && thread.has_ring(),
        is_interpreted: runtime.knowledge.interprets,
        moves_data: false,
        bytes_written: thread.bytes_written().ok().filter(|_| runtime.go_runtime_code.is_none()),
        descriptors: Vec::new(),
    })
}

/// A process with a child or a timer may have arranged for any signal itself.
pub fn is_managed_server(thread: Thread, around: &Surroundings) -> bool {
    let is_managing = |handler: &String| MANAGING.iter().any(|signal| signal.as_str() == handler);
    around.is_interpreted
        && !around.handlers.is_empty()
        && around.handlers.iter().all(is_managing)
        && !around.has_timers
        && thread.process.children().is_empty()
        && super::waits::has_client(thread)
}
