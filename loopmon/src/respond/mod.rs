//! The last check, and the step that follows it. Nothing outside this folder signals or writes to a process that
//! loopmon did not start.

mod cancel;
mod exchange;
mod inspector;
mod java_agent;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use loopmon_core::authorize::LastCheck;
use loopmon_core::{Checked, Permit};
use loopmon_symbols::Symbols;
use nix::sys::signal::Signal;

use crate::inspect::deadlock::still_waits;
use crate::inspect::{PauseError, StillMoment, at_a_still_moment};
use crate::model::{Step, Tid};
use crate::probe::OpenCalls;
use crate::process::{Process, is_gone, monotonic_now};

/// A thread that is in its loop need not show that at every moment, so it gets this many chances.
const MOST_MOMENTS: u32 = 40;
const MOMENT_INTERVAL: Duration = Duration::from_millis(2);
/// For a thread that sleeps where its loop does not, which may only be waiting for an interpreter's lock.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);

pub fn carry_out(
    permit: Permit,
    process: &Process,
    calls: &OpenCalls,
    symbols: &Symbols,
    is_revoked: &AtomicBool,
) -> Checked {
    let guard = Guard { permit: &permit, process, calls, is_revoked };
    match permit.step() {
        Step::SignalProcess(signal) => guard.if_still_stuck(|_| sent(signal_process(process, signal))),
        Step::SignalThread(signal) => guard.if_still_stuck(|tid| sent(signal_thread(process, tid, signal))),
        Step::Cancel => cancel::carry_out(&guard, symbols).unwrap_or_else(|why| match process.has_exited() {
            true => Checked::Gone,
            false => Checked::CannotCancel(format!("{why:#}")),
        }),
    }
}

struct Guard<'a> {
    permit: &'a Permit,
    process: &'a Process,
    calls: &'a OpenCalls,
    is_revoked: &'a AtomicBool,
}

impl Guard<'_> {
    /// `act` runs while the thread is still held, so that it cannot leave its loop between the two.
    fn if_still_stuck(&self, act: impl Fn(Tid) -> Checked + Sync) -> Checked {
        last_check(self.permit, self.process, self.calls, |tid| {
            if self.is_revoked.load(Ordering::SeqCst) {
                Checked::Revoked
            } else if monotonic_now() >= self.permit.expires() {
                Checked::Unsure("it took too long".into())
            } else {
                act(tid)
            }
        })
    }
}

fn sent(result: io::Result<()>) -> Checked {
    match result {
        Ok(()) => Checked::Sent,
        Err(error) if is_gone(&error) => Checked::Gone,
        Err(error) => Checked::Failed(error.to_string()),
    }
}

fn last_check(
    permit: &Permit,
    process: &Process,
    calls: &OpenCalls,
    signal: impl Fn(Tid) -> Checked + Sync,
) -> Checked {
    let check = permit.last_check();
    // Nothing need hold a deadlock's threads, and none of them may be woken.
    if !check.waits.is_empty() {
        let is_unbroken = check.waits.iter().all(|(&id, &stamp)| still_waits(id, stamp));
        return if is_unbroken { signal(check.tid) } else { Checked::Left };
    }
    let signal_if_stuck = |moment: &StillMoment| {
        if check.call.as_ref().is_some_and(|call| !calls.has(call)) {
            Some(Checked::Left)
        } else if !(shows_stuck(check, moment) && (moment.is_unbroken)()) {
            None
        } else {
            Some(signal(moment.thread.tid))
        }
    };
    // A sleeper is never paused. It counts only where its stack can show that it sleeps within the loop.
    let takes_sleeper = check.frame.as_ref().is_none_or(|frame| frame.naps || frame.is_exact());
    // Asking about a request takes in all the traffic since the last time, which must not lengthen the pause.
    if check.call.as_ref().is_some_and(|call| !calls.has(call)) {
        return Checked::Left;
    }
    let (began, mut moments) = (Instant::now(), 0);
    loop {
        let failure = match at_a_still_moment(process, check.worker, takes_sleeper, signal_if_stuck) {
            Ok(Some(checked)) => return checked,
            Ok(None) if moments == MOST_MOMENTS => return Checked::Left,
            Ok(None) => {
                moments += 1;
                None
            }
            Err(PauseError::Gone) => return Checked::Gone,
            Err(PauseError::NotRunning) if began.elapsed() > LONGEST_SLEEP => return Checked::Left,
            Err(error) => Some(error),
        };
        if monotonic_now() >= permit.expires() {
            return failure
                .filter(|_| moments == 0)
                .map_or(Checked::Left, |why| Checked::Unsure(why.to_string()));
        }
        std::thread::sleep(MOMENT_INTERVAL);
    }
}

fn shows_stuck(check: &LastCheck, moment: &StillMoment) -> bool {
    let (&StillMoment { pc, sp, stack_top, thread, .. }, word) =
        (moment, |address| moment.memory.resident_word(address));
    let pushed_word = cfg!(target_arch = "x86_64").then_some(word);
    check.call.as_ref().is_none_or(|call| call.frame.is_intact(sp, stack_top, pushed_word))
        && check.frame.as_ref().is_none_or(|frame| {
            frame.holds(pc, sp, stack_top, word)
                && frame
                    .reads_and_writes
                    .is_none_or(|count| thread.reads_and_writes().is_ok_and(|now| now == count))
        })
}

fn signal_thread(process: &Process, tid: Tid, signal: Signal) -> io::Result<()> {
    // Thread pidfds need Linux 6.9. Read through the process's own folder, the state shows that both
    // ids are still its own, and `tgkill` insists that they belong together.
    process.thread(tid).state()?;
    // SAFETY: the call takes no pointers.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, process.pid().0, tid.0, signal as i32) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

fn signal_process(process: &Process, signal: Signal) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    let (pidfd, no_details) = (process.pidfd().as_raw_fd(), std::ptr::null::<libc::siginfo_t>());
    // SAFETY: the only pointer is null, which the call allows.
    let result = unsafe { libc::syscall(libc::SYS_pidfd_send_signal, pidfd, signal as i32, no_details, 0) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

/// For a command, a service or a hook that loopmon itself started, and their descendants. It needs no permit.
pub fn signal_own_child(child: &Process, signal: Signal) -> io::Result<()> {
    signal_process(child, signal)
}
