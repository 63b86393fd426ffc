//! Tells whether a worker has stayed in one wait.

use loopmon_runtimes::go::record::{Record, Status};

use crate::model::{Stamp, WaiterId, Worker};
use crate::process::{Process, ThreadState};

/// `None` unless it sleeps of its own accord. One that is stopped or frozen may have been woken already.
pub(super) fn of(process: &Process, worker: Worker, is_restless: bool) -> Option<Stamp> {
    let is_held = |thread: crate::process::Thread| {
        thread.is_frozen() || matches!(thread.state(), Ok(ThreadState::Stopped | ThreadState::Traced))
    };
    match worker {
        Worker::Thread(tid) => {
            let thread = process.thread(tid);
            let (state, times) = (thread.state().ok()?, thread.run_times().ok()?);
            let stamp = match state {
                ThreadState::Sleeping | ThreadState::Running if is_restless => {
                    Stamp::Restless { on_cpu: times.on_cpu }
                }
                ThreadState::Sleeping => Stamp::Asleep { turns: times.turns },
                _ => return None,
            };
            (thread.is_live() && !thread.is_frozen()).then_some(stamp)
        }
        Worker::Goroutine(g) => {
            let thread = process.live_thread().ok().filter(|&thread| !is_held(thread))?;
            let Record { id, pc, sp, stack, status, .. } = Record::read(g, &thread.memory().ok()?)?;
            // A collection can move a parked goroutine's stack.
            matches!(status, Status::Waiting(_)).then_some(Stamp::Parked {
                id,
                pc,
                depth: stack.end.wrapping_sub(sp),
            })
        }
    }
}

/// For the last check before a signal.
pub fn still_waits((pid, worker): WaiterId, then: Stamp) -> bool {
    let now = Process::open(pid)
        .ok()
        .and_then(|process| of(&process, worker, matches!(then, Stamp::Restless { .. })));
    now.is_some_and(|now| then.is_same_wait(now))
}
