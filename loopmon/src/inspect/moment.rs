//! Holds a worker still for one moment, with no unwinding and no names, for the last check before a signal.

use std::time::{Duration, Instant};

use super::goroutine;
use super::pause::{PauseError, pause_when_running};
use crate::model::Worker;
use crate::process::{Memory, Process, Thread};

/// How long one try waits for a sleeping thread to wake.
const WAIT_FOR_WAKING: Duration = Duration::from_millis(10);

pub struct Moment<'a> {
    pub thread: Thread<'a>,
    pub pc: u64,
    pub sp: u64,
    /// Of a goroutine's stack, and 0 for a thread.
    pub stack_top: u64,
    pub memory: &'a Memory,
}

/// Runs `act` while the worker is paused or, with `takes_sleeper`, asleep.
pub fn at_a_still_moment<T: Send>(
    process: &Process,
    worker: Worker,
    takes_sleeper: bool,
    act: impl FnOnce(&Moment) -> Option<T> + Send,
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
                return Ok(act(&Moment { thread, pc, sp, stack_top, memory }));
            }
        },
    };
    let at = |pc, sp| {
        let stack = g.map(|g| goroutine::stack_of(g, memory));
        // The thread may be on its own stack, or in another goroutine.
        let stack_top = stack.map_or(Some(0), |stack| stack.contains(&sp).then_some(stack.end))?;
        act(&Moment { thread, pc, sp, stack_top, memory })
    };
    match thread.system_call()?.filter(|_| takes_sleeper) {
        Some(asleep) => Ok(at(asleep.pc, asleep.sp)),
        None => {
            let deadline = Instant::now() + if takes_sleeper { Duration::ZERO } else { WAIT_FOR_WAKING };
            Ok(pause_when_running(thread, deadline, Duration::ZERO, |_, registers| {
                at(registers.pc(), registers.sp())
            })?
            .0)
        }
    }
}
