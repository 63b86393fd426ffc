//! Tells a loop that waits for something from one that is stuck. Both make no progress, but a waiting one
//! is often healthy. A loop waits if its exit depends on something that it does not control, and somebody
//! exists who could change that.

use loopmon_replica::{CallResult, ServedCall, Walk};

use super::words::{self, Described};
use crate::model::{Exit, ReplicaEvidence, Run, Shape, Surroundings};

/// A pass with no more comparisons than this does little but test its condition.
const IDLE_COMPARISONS: u64 = 32;
const IDLE_INTERPRETED_COMPARISONS: u64 = 1500;

/// Errors that say that the call itself is wrong.
const LASTING_ERRORS: [i32; 6] =
    [libc::EBADF, libc::EFAULT, libc::ENOTSOCK, libc::ESPIPE, libc::ENOSYS, libc::ECHILD];
/// Errors that last for what is open, unless its other end can be opened again. What a path names can change.
const DESCRIPTOR_ERRORS: [i32; 6] =
    [libc::EINVAL, libc::EISDIR, libc::ENOTCONN, libc::EPIPE, libc::ECONNRESET, libc::EIO];

/// What it waits for, if it looks like a wait.
pub fn awaited(run: &Run, described: &Described, evidence: &ReplicaEvidence) -> Option<Vec<String>> {
    let (shape, outside, around) = (run.shape()?, &run.report.outside, &evidence.surroundings);
    let changing = outside.calls.iter().filter(|call| may_change(call, run, evidence));
    let mut awaited: Vec<String> = changing.map(|call| words::change(call, around)).collect();
    if awaited.is_empty() && is_explained(run) {
        // Unless it ignores the failure, and waits to be told to stop.
        let tests_for_stop = match evidence.exit {
            _ if !around.is_interpreted => tests_flag(shape, around),
            exit => matches!(exit, Some(Exit::Shared) | None),
        };
        let heeded = Heeded { relayed_handlers: false, ..Heeded::by(shape, described, evidence) };
        awaited = if tests_for_stop { writers(shape, evidence, heeded) } else { Vec::new() };
        awaited.extend(timer(around));
        return (!awaited.is_empty()).then_some(awaited);
    }
    let pauses = outside.naps || shape.has_spin_hint;
    let heeded = if pauses { Heeded::ALL } else { Heeded::by(shape, described, evidence) };
    if awaited.is_empty() {
        awaited = writers(shape, evidence, heeded);
    }
    // An interpreter reads mapped files of its own, such as its locales and its cache of compiled code.
    let heeds_foreign = pauses
        || !around.is_interpreted
        || evidence.exit.map_or_else(
            || is_idle(shape, described, evidence),
            |exit| exit != Exit::Locals && heeded.threads,
        );
    awaited.extend(shape.reads_foreign.filter(|_| heeds_foreign).map(words::foreign_write));
    awaited.extend(timer(around));
    if awaited.is_empty() && outside.naps {
        awaited.push("a signal ends it".into());
    }
    (!awaited.is_empty()).then_some(awaited)
}

/// A call that fails for good explains the loop, whatever data it reads besides.
pub fn is_explained(run: &Run) -> bool {
    run.report.outside.calls.iter().any(|call| call.result != CallResult::Ready)
}

/// A timer ends a loop whatever that tests, since its handler need not return.
fn timer(around: &Surroundings) -> Option<String> {
    match around.alarms[..] {
        [] => (around.has_timers && !around.handlers_are_runtimes).then(|| "a timer of its own fires".into()),
        _ => Some(format!("a timer sends it {}", words::some_of(&around.alarms))),
    }
}

/// Who could end the loop, if they exist, by changing what its exit depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heeded {
    threads: bool,
    handlers: bool,
    /// Nearly every server handles a request to end, so that counts only for a loop that seems to look for one.
    pub ending_handlers: bool,
    /// Whether a runtime passes a signal on to the program cannot be seen, so that counts only for a loop that
    /// does little else than look for one.
    relayed_handlers: bool,
}

impl Heeded {
    const ALL: Self = Self { threads: true, handlers: true, ending_handlers: true, relayed_handlers: true };

    fn by(shape: &Shape, described: &Described, evidence: &ReplicaEvidence) -> Self {
        let around = &evidence.surroundings;
        let threads_if = |threads| Self { threads, ..Self::default() };
        let is_short = shape.iterations == 1 && shape.comparisons <= IDLE_INTERPRETED_COMPARISONS;
        match evidence.exit {
            _ if !around.is_interpreted => Self::by_machine_code(shape, around),
            // The program's handlers run only between bytecodes.
            Some(Exit::Native) => threads_if(Self::by_machine_code(shape, around).threads),
            Some(Exit::Locals) => Self::default(),
            Some(Exit::Variables) => threads_if(shape.synchronizes || is_idle(shape, described, evidence)),
            Some(Exit::Object) => threads_if(true),
            Some(Exit::Shared | Exit::Absent) => Self { relayed_handlers: is_short, ..Self::ALL },
            // A variable that cycles or runs away explains the loop, unless a child may be about to signal it.
            None => {
                let handlers = around.has_children || shape.iterations == 1 && !described.runs_away();
                Self { threads: true, handlers, ending_handlers: handlers, relayed_handlers: is_short }
            }
        }
    }

    pub fn by_machine_code(shape: &Shape, around: &Surroundings) -> Self {
        let shared = || shape.inputs.iter().filter(|input| !input.is_local || around.shares_locals);
        let tests_flag = tests_flag(shape, around);
        // A search for the end of a list that has none reads links, and does not wait for them to change.
        let is_lost = shape.walk == Walk::Ring && !shape.expects_ring;
        let tests_shared = tests_flag || shared().next().is_some() && !is_lost;
        let works_until_stopped = shape.has_no_exit && shape.writes_memory && !shape.fills_memory;
        Self {
            threads: tests_shared || works_until_stopped || shape.synchronizes,
            handlers: tests_shared || works_until_stopped,
            ending_handlers: tests_flag || works_until_stopped || tests_shared && only_tests(shape),
            relayed_handlers: tests_flag && only_tests(shape),
        }
    }
}

fn tests_flag(shape: &Shape, around: &Surroundings) -> bool {
    shape.inputs.iter().any(|input| input.is_flag && (!input.is_local || around.shares_locals))
}

fn only_tests(shape: &Shape) -> bool {
    shape.iterations == 1 && shape.comparisons <= IDLE_COMPARISONS && shape.walk == Walk::Still
}

/// Those of `heeded` that exist and run the program's own code.
fn writers(shape: &Shape, evidence: &ReplicaEvidence, heeded: Heeded) -> Vec<String> {
    let around = &evidence.surroundings;
    let what = words::inputs(shape, evidence);
    // An interpreter that handles signals in any case may pass a child's on to the program.
    let are_programs = !around.handlers_are_runtimes || around.is_interpreted && around.has_children;
    let handlers = around
        .handlers
        .iter()
        .filter(|signal| heeded.handlers && are_programs && !around.alarms.contains(signal));
    let ending = around.ending_handlers.iter().filter(|_| heeded.ending_handlers);
    let relayed = around.relayed_handlers.iter().filter(|_| heeded.relayed_handlers);
    let handlers: Vec<String> = handlers.chain(ending).chain(relayed).cloned().collect();
    let writers = [
        (heeded.threads && around.other_program_threads > 0).then(|| match shape.has_no_exit {
            true if !around.is_interpreted => "another thread stops it".into(),
            _ => words::thread_write(&what),
        }),
        (!handlers.is_empty()).then(|| words::handler_write(&handlers, &what)),
        (heeded.threads && around.has_asynchronous_io && !around.handlers_are_runtimes)
            .then(|| words::kernel_write(&what)),
        (shape.has_no_exit && shape.fills_memory && around.handles_faults && !around.is_interpreted)
            .then(|| "it reaches the end of its memory, and handles the fault".into()),
    ];
    writers.into_iter().flatten().collect()
}

fn may_change(call: &ServedCall, run: &Run, evidence: &ReplicaEvidence) -> bool {
    let around = &evidence.surroundings;
    let may_grow =
        around.descriptors.iter().any(|facts| Some(facts.number) == call.descriptor && facts.may_grow);
    match call.result {
        CallResult::Ready => false,
        CallResult::NothingReady => true,
        CallResult::Error(error) if DESCRIPTOR_ERRORS.contains(&error) => {
            call.descriptor.is_none() || may_grow
        }
        CallResult::Error(error) => !LASTING_ERRORS.contains(&error),
        CallResult::EndOfStream => may_grow,
        // A thread that pauses before it reads a file again expects the file to change.
        CallResult::FileData => may_grow || run.report.outside.naps || around.has_children,
        CallResult::EndOfFile => {
            may_grow || run.report.outside.naps || around.has_children || around.other_program_threads > 0
        }
    }
}

/// Whether all that it does is to look at memory that it does not change.
pub fn is_idle(shape: &Shape, described: &Described, evidence: &ReplicaEvidence) -> bool {
    if evidence.surroundings.is_interpreted {
        return shape.iterations == 1
            && shape.comparisons <= IDLE_INTERPRETED_COMPARISONS
            && !described.runs_away();
    }
    // A round of queues or flags, each found empty.
    let only_scans = shape.walk == Walk::Scan && !shape.writes_memory;
    let tests_flag = shape.inputs.iter().any(|input| input.is_flag);
    tests_flag || !shape.inputs.is_empty() && (only_tests(shape) || only_scans) && !described.runs_away()
}

/// What keeps a loop that waits for nothing from being proved endless.
pub fn possible_rescuers(run: &Run, evidence: &ReplicaEvidence) -> Vec<String> {
    let Some(shape) = run.shape() else { return Vec::new() };
    let is_of_file = |call: &&ServedCall| matches!(call.result, CallResult::EndOfFile | CallResult::FileData);
    let files = run
        .report
        .outside
        .calls
        .iter()
        .filter(is_of_file)
        .map(|call| words::change(call, &evidence.surroundings));
    let mut rescuers: Vec<String> = files.chain(rescuers(shape, evidence)).collect();
    rescuers.extend(shape.reads_foreign.map(words::foreign_write));
    rescuers.dedup();
    rescuers
}

/// Even the runtime's own threads and handlers rule out a proof.
fn rescuers(shape: &Shape, evidence: &ReplicaEvidence) -> Vec<String> {
    let around = &evidence.surroundings;
    let what = words::inputs(shape, evidence);
    let handlers = if around.handlers.is_empty() && (around.is_interpreted || !shape.inputs.is_empty()) {
        &around.ending_handlers
    } else {
        &around.handlers
    };
    let rescuers = [
        (around.other_threads > 0 && shape.reads_writable_memory).then(|| words::thread_write(&what)),
        (!handlers.is_empty()).then(|| words::handler_write(handlers, &what)),
        around.has_asynchronous_io.then(|| words::kernel_write(&what)),
    ];
    rescuers.into_iter().flatten().collect()
}
