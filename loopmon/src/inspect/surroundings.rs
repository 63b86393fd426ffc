//! What, outside a thread, could change its course.

use std::io;

use nix::sys::signal::Signal::{self, *};

use super::runtime::Runtime;
use crate::model::Surroundings;
use crate::process::{Modules, Thread};

/// A fault is the thread's own doing, and the others are sent to end the process.
const ENDING: [Signal; 11] =
    [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGTERM, SIGINT, SIGQUIT, SIGPIPE];
/// glibc's, to change every thread's user at once.
const SET_ID_SIGNAL: i32 = 33;
/// Beyond this many, the threads' names make no difference.
const MOST_NAMED_THREADS: usize = 256;

pub fn surroundings(thread: Thread, modules: &Modules, runtime: &Runtime) -> io::Result<Surroundings> {
    let mut others = thread.process.threads()?;
    others.retain(|other| other.tid != thread.tid);
    let helpers = others
        .iter()
        .take(MOST_NAMED_THREADS)
        .filter(|other| runtime.is_helper(**other) || !other.is_live())
        .count();
    let caught = thread.status()?.sigcgt;
    let handler = |number: i32| match Signal::try_from(number) {
        _ if caught >> (number - 1) & 1 == 0 || number == SET_ID_SIGNAL => None,
        Ok(signal) => (!ENDING.contains(&signal)).then(|| signal.to_string()),
        Err(_) => Some(format!("signal {number}")),
    };
    let is_ring = |name: &str| name.contains("[io_uring]") || name.starts_with("/[aio]");
    Ok(Surroundings {
        other_threads: others.len() as u32,
        other_program_threads: (others.len() - helpers) as u32,
        handlers: (1..=64).filter_map(handler).collect(),
        handlers_are_runtimes: runtime.owns_signal_handlers,
        has_timers: thread.process.has_timers(),
        has_asynchronous_io: modules.maps.0.iter().any(|mapping| is_ring(&mapping.name.to_string_lossy()))
            || others.is_empty() && thread.has_ring(),
        is_interpreted: runtime.knowledge.interprets,
        moves_data: false,
        descriptors: Vec::new(),
    })
}
