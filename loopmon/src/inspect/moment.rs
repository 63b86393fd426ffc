//! Holds a worker still for one moment, with no unwinding and no names, for the last check before a signal.

use std::time::{Duration, Instant};

use super::goroutine;
use super::pause::{PauseError, pause_when_running};
use crate::model::Worker;
use crate::process::{Memory, Process, Thread, ThreadState};

/// How long one try waits for a sleeping thread to wake.
const WAIT_FOR_WAKING: Duration = Duration::from_millis(10);

pub struct StillMoment<'a> {
    pub thread: Thread<'a>,
    pub pc: u64,
    pub sp: u64,
    /// Of a goroutine's stack, and 0 for a thread.
    pub stack_top: u64,
    pub memory: &'a Memory,
    /// Whether it has held still until now. A sleeper may wake at any time.
    pub is_unbroken: &'a (dyn Fn() -> bool + Sync),
}

/// Runs `act` while the worker is paused or, with `takes_sleeper`, asleep.
pub fn at_a_still_moment<T: Send>(
    process: &Process,
    worker: Worker,
    takes_sleeper: bool,
    act: impl FnOnce(&StillMoment) -> Option<T> + Send,
) -> Result<Option<T>, PauseError> {
    let memory = &process.live_thread()?.memory()?;
    let (thread, g) = match worker {
        Worker::Thread(tid) => (process.thread(tid), None),
        Worker::Goroutine(g) => match goroutine::thread_running(process, memory, g) {
            Some(thread) => (thread, Some(g)),
            None => {
                let (pc, sp) = goroutine::saved_place(g, memory)
                    .filter(|_| takes_sleeper)
                    .ok_or(PauseError::NotRunning)?;
                let (thread, stack_top) = (process.live_thread()?, goroutine::stack_of(g, memory).end);
                let is_unbroken = &|| {
                    let is_parked = goroutine::thread_running(process, memory, g).is_none();
                    is_parked && goroutine::saved_place(g, memory) == Some((pc, sp)) && !is_held(thread)
                };
                return Ok(act(&StillMoment { thread, pc, sp, stack_top, memory, is_unbroken }));
            }
        },
    };
    let at = |pc, sp, is_unbroken: &(dyn Fn() -> bool + Sync)| {
        let stack = g.map(|g| goroutine::stack_of(g, memory));
        // The thread may be on its own stack, or in another goroutine.
        let stack_top = stack.map_or(Some(0), |stack| stack.contains(&sp).then_some(stack.end))?;
        act(&StillMoment { thread, pc, sp, stack_top, memory, is_unbroken })
    };
    let times = thread.run_times()?;
    match thread.system_call()?.filter(|_| takes_sleeper && !is_held(thread)) {
        Some(asleep) => Ok(at(asleep.pc, asleep.sp, &|| {
            thread.system_call().is_ok_and(|call| call == Some(asleep))
                && thread.run_times().is_ok_and(|now| now == times)
        })),
        None => {
            let deadline = Instant::now() + if takes_sleeper { Duration::ZERO } else { WAIT_FOR_WAKING };
            Ok(pause_when_running(thread, deadline, Duration::ZERO, |_, registers| {
                at(registers.pc(), registers.sp(), &|| true)
            })?
            .0)
        }
    }
}

/// Someone has stopped it or is debugging it, and `/proc` shows such a thread's place as it does a sleeper's.
fn is_held(thread: Thread) -> bool {
    matches!(thread.state(), Ok(ThreadState::Stopped | ThreadState::Traced))
}
