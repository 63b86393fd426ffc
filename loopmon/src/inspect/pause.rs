//! Stops one running thread for a moment.
//!
//! Only `PTRACE_SEIZE` and `PTRACE_INTERRUPT` are used. They leave nothing behind in the target, so it
//! runs on even if loopmon is killed in mid-pause.

use std::io;
use std::ops::Range;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::arch::{AWAKE_BEFORE_PAUSE, Registers};
use super::job_control::DeferredStop;
use super::seccomp;
use crate::model::Tid;
use crate::process::{Thread, ThreadState, is_gone};

/// A starved thread stops only when it next gets a CPU, and one in the kernel when it leaves.
const STOP_DEADLINE: Duration = Duration::from_secs(1);
/// The target waits for as long as its stop goes unnoticed, so at first the tracer does not sleep.
const SPIN: Duration = Duration::from_micros(300);
const POLL_INTERVAL: Duration = Duration::from_micros(50);
const SEIZE_ATTEMPTS: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum PauseError {
    /// Interrupting a sleeper would cut its system call short.
    #[error("it is not running")]
    NotRunning,
    #[error("it has exited")]
    Gone,
    #[error(
        "process {0} is debugging or tracing it, and a thread can have only one tracer; detach that first"
    )]
    Traced(i32),
    #[error(
        "loopmon has no right to trace it; run loopmon with sudo, or give it CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
    )]
    NotPermitted,
    #[error("it did not stop within a second, being starved of CPU or deep in the kernel; try again")]
    DidNotStop,
    #[error(
        "its process has a seccomp filter that may forbid `restart_syscall`, so a pause could kill it; \
         allow that call in the filter"
    )]
    RestartForbidden,
    #[error(
        "its process has a seccomp filter under which a pause could kill it, and loopmon cannot read the \
         filter ({0}); run loopmon with sudo, or give it CAP_SYS_ADMIN"
    )]
    FilterUnreadable(String),
    #[error("it could not be paused: {0}")]
    Other(io::Error),
}

impl From<io::Error> for PauseError {
    fn from(error: io::Error) -> Self {
        if is_gone(&error) { Self::Gone } else { Self::Other(error) }
    }
}

/// A thread can have only one tracer, so loopmon's own pauses of it take turns.
struct Turn(Tid);

static TAKEN_TURNS: Mutex<Vec<Tid>> = Mutex::new(Vec::new());
static TURN_ENDED: Condvar = Condvar::new();

impl Turn {
    fn take(tid: Tid) -> Self {
        let taken =
            TAKEN_TURNS.lock().and_then(|taken| TURN_ENDED.wait_while(taken, |taken| taken.contains(&tid)));
        taken.expect("nothing panics under this lock").push(tid);
        Self(tid)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        TAKEN_TURNS.lock().expect("nothing panics under this lock").retain(|&tid| tid != self.0);
        TURN_ENDED.notify_all();
    }
}

/// A stopped thread. It resumes when this is dropped.
pub struct Paused {
    tracee: Pid,
    /// A signal that the thread was about to take when it stopped, which must still reach it.
    pending_signal: i32,
}

/// Runs `read` while the thread is stopped, and returns its result and how long the stop lasted.
pub fn pause<T: Send>(
    thread: Thread,
    read: impl FnOnce(&Paused, &Registers) -> T + Send,
) -> Result<(T, Duration), PauseError> {
    pause_when_running(thread, Instant::now(), Duration::ZERO, read)
}

/// As [`pause`], but waits until `deadline` for a sleeping thread to wake by itself, and then for `lag`.
pub fn pause_when_running<T: Send>(
    thread: Thread,
    deadline: Instant,
    lag: Duration,
    read: impl FnOnce(&Paused, &Registers) -> T + Send,
) -> Result<(T, Duration), PauseError> {
    // Counted first, so that a filter which the check misses shows as a change.
    let filters = thread.seccomp_filters()?;
    seccomp::require_restartable(thread)?;
    let _turn = Turn::take(thread.tid);
    let _no_ctrl_z = DeferredStop::new();
    // A tracee that is not in a stop cannot be detached, but its tracer's exit releases it. So each
    // pause has a thread of its own, and every way out of here ends that thread.
    std::thread::scope(|scope| {
        let tracer = std::thread::Builder::new().name("pause".into()).spawn_scoped(scope, || {
            await_running(thread, deadline, lag)?;
            require_wakeful(thread)?;
            let is_unpreemptible = hurry();
            interrupt(thread)?;
            let (paused, mut registers, since) =
                wait_for_stop(Pid::from_raw(thread.tid.0), is_unpreemptible)?;
            let result = read(&paused, &registers);
            // A filter that came after the check may forbid `restart_syscall`, but not the call itself.
            if registers.awaits_restart_syscall() && thread.seccomp_filters().ok() != Some(filters) {
                registers.restart_call(paused.tracee)?;
            }
            // Measured first: once the thread is woken, it may take this one's CPU.
            let length = since.elapsed();
            drop(paused);
            Ok((result, length))
        })?;
        tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Between two naps a thread may run for only microseconds, so this spins.
fn await_running(thread: Thread, deadline: Instant, lag: Duration) -> io::Result<()> {
    while Instant::now() < deadline
        && matches!(thread.state()?, ThreadState::Sleeping | ThreadState::Uninterruptible)
    {}
    let woke = Instant::now();
    while woke.elapsed() < lag {}
    Ok(())
}

/// A thread that has not slept for a while is unlikely to fall asleep just as it is interrupted.
fn require_wakeful(thread: Thread) -> Result<(), PauseError> {
    if AWAKE_BEFORE_PAUSE.is_zero() {
        return Ok(());
    }
    // A thread that is asleep now could wake just before the end, without adding to the count.
    let sleeps = || match (thread.status()?.voluntary_ctxt_switches, thread.state()?) {
        (sleeps, ThreadState::Running) => Ok(sleeps),
        (_, ThreadState::Dead) => Err(PauseError::Gone),
        _ => Err(PauseError::NotRunning),
    };
    let before = sleeps()?;
    std::thread::sleep(AWAKE_BEFORE_PAUSE);
    if sleeps()? == before { Ok(()) } else { Err(PauseError::NotRunning) }
}

/// On a busy host, a tracer that lost its CPU would hold the target until it got one again. Without the
/// privilege for a real-time priority, it takes that chance.
fn hurry() -> bool {
    let priority = libc::sched_param { sched_priority: 1 };
    // SAFETY: the kernel only reads the parameter. It applies to this thread, which ends with the pause.
    unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_FIFO, &raw const priority) == 0 }
}

fn interrupt(thread: Thread) -> Result<(), PauseError> {
    let tracee = Pid::from_raw(thread.tid.0);
    let require_running = || match thread.state()? {
        ThreadState::Running => Ok(()),
        ThreadState::Dead => Err(PauseError::Gone),
        _ => Err(PauseError::NotRunning),
    };
    for attempt in 1.. {
        require_running()?;
        match ptrace::seize(tracee, ptrace::Options::empty()) {
            Ok(()) => break,
            Err(Errno::EPERM) => require_running()?,
            Err(errno) => return Err(io::Error::from(errno).into()),
        }
        match thread.status()?.tracerpid {
            // The refusal may have been for another tracer, which has let go since.
            0 if attempt < SEIZE_ATTEMPTS => {}
            0 => return Err(PauseError::NotPermitted),
            tracer => return Err(PauseError::Traced(tracer)),
        }
    }
    // Read through the process's own folder, this also shows that the id has not passed to a stranger.
    require_running()?;
    Ok(ptrace::interrupt(tracee).map_err(io::Error::from)?)
}

/// Also returns the last moment at which the thread was known to be running.
fn wait_for_stop(tracee: Pid, is_unpreemptible: bool) -> Result<(Paused, Registers, Instant), PauseError> {
    let interrupted = Instant::now();
    let mut still_running = interrupted;
    let status = loop {
        let now = Instant::now();
        if let Some(status) = peek_stop(tracee)? {
            break status;
        }
        still_running = now;
        match now - interrupted {
            // Spinning at a real-time priority would keep the thread from the CPU that it needs to stop.
            waited if waited < SPIN && !is_unpreemptible => std::hint::spin_loop(),
            waited if waited < STOP_DEADLINE => std::thread::sleep(POLL_INTERVAL),
            _ => return Err(PauseError::DidNotStop),
        }
    };

    let (signal, is_event) = (status & 0xff, status >> 8 == libc::PTRACE_EVENT_STOP);
    let paused = Paused { tracee, pending_signal: if is_event { 0 } else { signal } };
    if is_event && signal != libc::SIGTRAP {
        // Someone else stopped the process. It stays stopped after the detach.
        return Err(PauseError::NotRunning);
    }
    let mut registers = Registers::read(tracee)?;
    if registers.was_cut_off() {
        registers.restart_call(tracee)?;
    }
    Ok((paused, registers, still_running))
}

/// With `WNOWAIT`, because a signal whose stop was reaped is lost if the tracer then dies. nix's
/// `waitid` cannot report a real-time signal.
fn peek_stop(tracee: Pid) -> Result<Option<i32>, PauseError> {
    let flags = libc::WSTOPPED | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: `siginfo_t` is plain data, and the kernel fills in the fields that are read here.
    let (result, pid, code, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let result = libc::waitid(libc::P_PID, tracee.as_raw().cast_unsigned(), &mut info, flags);
        (result, info.si_pid(), info.si_code, info.si_status())
    };
    match (result, pid, code) {
        (0, 0, _) => Ok(None),
        (0, _, libc::CLD_TRAPPED) => Ok(Some(status)),
        _ => Err(PauseError::Gone),
    }
}

impl Paused {
    pub fn tracee(&self) -> Pid {
        self.tracee
    }

    /// Where the kernel keeps telling the thread which CPU it is on.
    pub fn rseq_area(&self) -> Option<Range<u64>> {
        const PTRACE_GET_RSEQ_CONFIGURATION: libc::c_uint = 0x420f;
        let mut configuration = [0_u64; 3];
        let (size, place) = (size_of_val(&configuration), configuration.as_mut_ptr());
        // SAFETY: the kernel writes at most `size` bytes there.
        unsafe { libc::ptrace(PTRACE_GET_RSEQ_CONFIGURATION as _, self.tracee.as_raw(), size, place) };
        let [address, length, _] = configuration;
        (address != 0).then(|| address..address.saturating_add(length & 0xffff_ffff))
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        // SAFETY: this request takes no pointers. If it fails, the thread's exit detaches.
        unsafe {
            libc::ptrace(
                libc::PTRACE_DETACH,
                self.tracee.as_raw(),
                0,
                libc::c_long::from(self.pending_signal),
            )
        };
    }
}
