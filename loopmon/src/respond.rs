//! The last check, and the signal. Nothing else in loopmon signals a process that it did not start.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use loopmon_core::authorize::LastCheck;
use loopmon_core::{Checked, Permit};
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

/// The signal is sent while the thread is still held, so that it cannot leave its loop between the two.
pub fn carry_out(permit: Permit, process: &Process, calls: &OpenCalls, is_revoked: &AtomicBool) -> Checked {
    let check = permit.last_check();
    let signal = |tid| {
        if is_revoked.load(Ordering::SeqCst) {
            Checked::Revoked
        } else if monotonic_now() >= permit.expires() {
            Checked::Unsure("it took too long".into())
        } else {
            match send(process, tid, permit.step()) {
                Ok(()) => Checked::Sent,
                Err(error) if is_gone(&error) => Checked::Gone,
                Err(error) => Checked::Failed(error.to_string()),
            }
        }
    };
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

fn send(process: &Process, tid: Tid, step: Step) -> io::Result<()> {
    match step {
        Step::SignalProcess(signal) => signal_process(process, signal),
        Step::SignalThread(signal) => {
            // Thread pidfds need Linux 6.9. Read through the process's own folder, the state shows that both
            // ids are still its own, and `tgkill` insists that they belong together.
            process.thread(tid).state()?;
            // SAFETY: the call takes no pointers.
            let result = unsafe { libc::syscall(libc::SYS_tgkill, process.pid().0, tid.0, signal as i32) };
            Ok(nix::errno::Errno::result(result).map(drop)?)
        }
    }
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
