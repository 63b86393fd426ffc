//! Whether a thread runs, naps or waits, and on what. Nothing here touches it.

use std::io;
use std::time::{Duration, Instant};

use syscalls::Sysno;

use crate::model::{Activity, Wait};
use crate::process::{SystemCall, Thread, ThreadState};

/// A thread that does not run at all in this time is waiting.
const WINDOW: Duration = Duration::from_millis(60);
const INTERVAL: Duration = Duration::from_micros(500);
/// Seen running this many times in a row, it needs no longer window.
const CLEARLY_RUNNING: u32 = 6;

pub fn observe(thread: Thread) -> io::Result<Activity> {
    let (began, times_before) = (Instant::now(), thread.run_times()?);
    let (mut samples, mut running) = (0, 0);
    while began.elapsed() < WINDOW {
        match thread.state()? {
            ThreadState::Running => running += 1,
            ThreadState::Stopped => return Ok(Activity::Stopped),
            ThreadState::Dead => return Ok(Activity::Exited),
            ThreadState::Sleeping | ThreadState::Uninterruptible | ThreadState::Traced => {}
        }
        samples += 1;
        if running == samples && samples == CLEARLY_RUNNING {
            return Ok(Activity::Running);
        }
        std::thread::sleep(INTERVAL);
    }
    if let tracer @ 1.. = thread.status()?.tracerpid
        && thread.state()? == ThreadState::Traced
    {
        return Ok(Activity::Unreadable(super::pause::PauseError::Traced(tracer).to_string()));
    }
    Ok(match thread.system_call()? {
        Some(call) if thread.run_times()? == times_before => Activity::Waiting(wait(thread, call)),
        _ if 2 * running >= samples => Activity::Running,
        _ => Activity::Napping,
    })
}

/// Of one core, to a tenth. The kernel adds to a thread's time once a tick, which can overshoot.
pub fn percent(on_cpu: Duration, elapsed: Duration) -> f64 {
    (1e3 * on_cpu.div_duration_f64(elapsed)).round().min(1e3) / 10.0
}

fn wait(thread: Thread, call: SystemCall) -> Wait {
    let name = usize::try_from(call.number).ok().and_then(Sysno::new);
    Wait {
        system_call: name.map(|name| name.name().to_owned()),
        object: name.and_then(|name| object_of(thread, name, call.arguments[0])),
    }
}

/// What a system call works on, from its first argument.
pub fn object_of(thread: Thread, call: Sysno, first_argument: u64) -> Option<String> {
    use Sysno::*;
    match call {
        read | readv | pread64 | write | writev | pwrite64 | recvfrom | recvmsg | recvmmsg | sendto
        | sendmsg | sendfile | accept | accept4 | connect | flock | fcntl | fsync | fdatasync | ioctl
        | lseek => {
            let name = thread.descriptor_name(first_argument as i32).ok()?;
            Some(format!("descriptor {} ({})", first_argument as i32, name.display()))
        }
        futex => Some(format!("the lock or condition at {first_argument:#x}")),
        wait4 if first_argument as i32 > 0 => Some(format!("its child {first_argument}")),
        wait4 | waitid => Some("a child".into()),
        _ => None,
    }
}
