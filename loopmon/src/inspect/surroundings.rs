//! What, outside a thread, could change its course.

use std::io;

use loopmon_symbols::Symbols;
use nix::sys::signal::Signal::{self, *};

use super::runtimes::Runtime;
use crate::model::Surroundings;
use crate::process::{Modules, Thread};

/// A fault is the thread's own doing.
const FAULTS: [Signal; 8] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPIPE];
const REQUESTS_TO_END: [Signal; 3] = [SIGTERM, SIGINT, SIGQUIT];
/// The kernel sends these when a process has used as much CPU time as it asked to be told of.
const CPU_ALARMS: [Signal; 3] = [SIGVTALRM, SIGPROF, SIGXCPU];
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
        Ok(signal) if FAULTS.contains(&signal) || REQUESTS_TO_END.contains(&signal) => None,
        Ok(signal) => Some(signal.to_string()),
        Err(_) => Some(format!("signal {number}")),
    };
    let is_programs_own =
        |signal: &Signal| caught >> (*signal as i32 - 1) & 1 != 0 && !runtime.handles(*signal);
    let alarm = Some(SIGALRM).filter(|alarm| is_programs_own(alarm) && alarm_may_be_pending());
    let alarms = CPU_ALARMS.into_iter().filter(is_programs_own).chain(alarm);
    let is_ring = |name: &str| name.contains("[io_uring]") || name.starts_with("/[aio]");
    Ok(Surroundings {
        other_threads: others.len() as u32,
        other_program_threads: others.iter().enumerate().filter(|&other| is_programs(other)).count() as u32,
        handlers: (1..=64).filter_map(handler).collect(),
        handlers_are_runtimes: runtime.owns_signal_handlers && !is_programs_own(&SIGALRM),
        ending_handlers: REQUESTS_TO_END
            .into_iter()
            .filter(is_programs_own)
            .map(|signal| signal.to_string())
            .collect(),
        relayed_handlers: REQUESTS_TO_END
            .into_iter()
            .filter(|&signal| {
                runtime.relays_signals && runtime.handles(signal) && caught >> (signal as i32 - 1) & 1 != 0
            })
            .map(|signal| signal.to_string())
            .collect(),
        alarms: alarms.map(|signal| signal.to_string()).collect(),
        handles_faults: is_programs_own(&SIGSEGV),
        has_children: !thread.process.children().is_empty(),
        shares_locals: false,
        has_timers: thread.process.has_timers(),
        has_asynchronous_io: modules.maps.0.iter().any(|mapping| is_ring(&mapping.name.to_string_lossy()))
            || others.is_empty() && thread.has_ring(),
        is_interpreted: runtime.knowledge.interprets,
        moves_data: false,
        bytes_written: thread.bytes_written().ok().filter(|_| runtime.go_runtime_code.is_none()),
        descriptors: Vec::new(),
    })
}

/// The kernel does not say whose an alarm is, only that it has one to deliver. In a container it may say nothing.
pub(super) fn alarm_may_be_pending() -> bool {
    let timers = std::fs::read_to_string("/proc/timer_list").unwrap_or_default();
    // Where its symbols are left out, the list names no function at all.
    !timers.contains("tick_") || timers.contains("it_real_fn")
}
