//! Tells a loop that waits for something from one that is stuck. Both make no progress, but a waiting one
//! is often healthy, so whatever looks like waiting is taken for it.

use loopmon_replica::{CallResult, ServedCall, Walk};

use super::words::{self, Described};
use crate::model::{ReplicaEvidence, Run, Shape};

/// A pass with no more comparisons than this does little but test its condition.
const IDLE_COMPARISONS: u64 = 32;
const IDLE_INTERPRETED_COMPARISONS: u64 = 1500;

/// Errors that say that the call itself is wrong, or that its connection is gone for good.
const LASTING_ERRORS: [i32; 12] = [
    libc::EBADF,
    libc::EINVAL,
    libc::EFAULT,
    libc::EISDIR,
    libc::ENOTSOCK,
    libc::ENOTCONN,
    libc::EPIPE,
    libc::ECONNRESET,
    libc::ESPIPE,
    libc::ENOSYS,
    libc::ECHILD,
    libc::EIO,
];

/// What it waits for, if it looks like a wait.
pub fn awaited(run: &Run, described: &Described, evidence: &ReplicaEvidence) -> Option<Vec<String>> {
    let (shape, outside, around) = (run.shape()?, &run.report.outside, &evidence.surroundings);
    let mut awaited: Vec<String> = outside
        .calls
        .iter()
        .filter(|call| may_change(call, run, evidence))
        .map(|call| words::change(call, around))
        .collect();
    // A call that fails for good explains the loop, whatever else it reads.
    let is_explained =
        awaited.is_empty() && outside.calls.iter().any(|call| call.result != CallResult::Ready);
    if is_explained {
        return None;
    }
    let looks_like_waiting = outside.naps || shape.has_spin_hint || is_idle(shape, described, evidence);
    if looks_like_waiting && awaited.is_empty() {
        awaited = rescuers(shape, evidence, true);
    }
    awaited.extend(
        shape
            .reads_foreign
            .filter(|_| looks_like_waiting || !around.is_interpreted)
            .map(words::foreign_write),
    );
    if awaited.is_empty() && outside.naps {
        awaited.push("a signal ends it".into());
    }
    (!awaited.is_empty()).then_some(awaited)
}

fn may_change(call: &ServedCall, run: &Run, evidence: &ReplicaEvidence) -> bool {
    let around = &evidence.surroundings;
    let may_grow =
        around.descriptors.iter().any(|facts| Some(facts.number) == call.descriptor && facts.may_grow);
    match call.result {
        CallResult::Ready => false,
        CallResult::NothingReady => true,
        CallResult::Error(error) => !LASTING_ERRORS.contains(&error),
        CallResult::EndOfStream => may_grow,
        // A thread that pauses before it reads a file again expects the file to change.
        CallResult::FileData => may_grow || run.report.outside.naps,
        CallResult::EndOfFile => may_grow || run.report.outside.naps || around.other_program_threads > 0,
    }
}

/// Whether all that it does is to look at memory that it does not change.
pub fn is_idle(shape: &Shape, described: &Described, evidence: &ReplicaEvidence) -> bool {
    if evidence.surroundings.is_interpreted {
        return shape.iterations == 1
            && shape.comparisons <= IDLE_INTERPRETED_COMPARISONS
            && !described.runs_away();
    }
    let only_tests =
        shape.iterations == 1 && shape.comparisons <= IDLE_COMPARISONS && shape.walk == Walk::Still;
    // A round of queues or flags, each found empty.
    let only_scans = shape.walk == Walk::Scan && !shape.writes_memory;
    let tests_flag = shape.inputs.iter().any(|input| input.is_flag);
    tests_flag || !shape.inputs.is_empty() && (only_tests || only_scans) && !described.runs_away()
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
    let mut rescuers: Vec<String> = files.chain(rescuers(shape, evidence, false)).collect();
    rescuers.extend(shape.reads_foreign.map(words::foreign_write));
    rescuers.dedup();
    rescuers
}

/// With `programs_only`, the runtime's own threads and handlers do not count. Nor do a server's: no request
/// spins until an operator sends a signal.
fn rescuers(shape: &Shape, evidence: &ReplicaEvidence, programs_only: bool) -> Vec<String> {
    let around = &evidence.surroundings;
    let what = words::inputs(shape, evidence);
    let threads = if programs_only { around.other_program_threads } else { around.other_threads };
    let are_awaited = !around.handlers_are_runtimes && !around.is_managed_server;
    let has_handlers = !around.handlers.is_empty() && (!programs_only || are_awaited);
    let rescuers = [
        (threads > 0 && shape.reads_writable_memory).then(|| format!("another thread writes {what}")),
        has_handlers.then(|| format!("the handler of {} writes {what}", words::some_of(&around.handlers))),
        (around.has_timers && !has_handlers && !around.handlers_are_runtimes)
            .then(|| "a timer of its own fires".into()),
        around
            .has_asynchronous_io
            .then(|| format!("the kernel writes {what}, as asynchronous I/O completes"))
            .filter(|_| !programs_only || !around.handlers_are_runtimes),
    ];
    rescuers.into_iter().flatten().collect()
}
