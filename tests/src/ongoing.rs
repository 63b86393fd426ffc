//! A `loopmon check` that is under way, which a test can hold still at a chosen point.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use nix::libc;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::{Check, DEADLINE, Host, Pid, Process, Signal, procfs, wait_until};

pub struct OngoingCheck {
    pub process: Process,
    began: Instant,
}

impl Host {
    pub fn start_check(&self, target: &Process, flags: &str) -> OngoingCheck {
        let began = Instant::now();
        let process = Process::spawn(&mut self.loopmon(&format!("check --json {} {flags}", target.pid())));
        OngoingCheck { process, began }
    }

    /// A check that is stopped, by SIGSTOP, while it has the target's main thread paused. The host must be
    /// [`Host::alone`]: two tests that poll at a real-time priority on one core leave loopmon none of it.
    #[track_caller]
    pub fn check_held_in_pause(&self, target: &Process) -> OngoingCheck {
        let is_paused = || procfs::status(target.pid(), "State").is_some_and(|state| state.starts_with('t'));
        let (began, _one_core) = (Instant::now(), OneCore::new());
        loop {
            let mut check = self.start_check(target, "--timeout 60s");
            if check.hold_when(is_paused) {
                return check;
            }
            assert!(began.elapsed() < DEADLINE, "no pause was ever caught");
        }
    }
}

impl OngoingCheck {
    /// Stops loopmon at a moment when `condition` holds. Returns false if it finishes first.
    #[track_caller]
    pub fn hold_when(&mut self, condition: impl Fn() -> bool) -> bool {
        let _alert = Alert::new();
        let pid = self.process.pid();
        while self.process.is_running() {
            if condition() {
                self.stop_each_thread();
                wait_until("loopmon is still", || !self.process.is_running() || procfs::is_still(pid));
                if self.process.is_running() && condition() {
                    return true;
                }
                self.send(Signal::SIGCONT);
            }
            thread::sleep(Duration::from_micros(20));
        }
        false
    }

    /// The process's signal goes to its main thread, which a pause outranks.
    fn stop_each_thread(&mut self) {
        self.send(Signal::SIGSTOP);
        let pid = self.process.pid();
        for tid in if self.process.is_running() { procfs::threads(pid) } else { Vec::new() } {
            // SAFETY: it takes no pointers, and the process is an unreaped child.
            unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, libc::SIGSTOP) };
        }
    }

    /// Does nothing once it has finished.
    pub fn send(&mut self, signal: Signal) {
        if self.process.is_running() {
            nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.process.pid()), signal).unwrap();
        }
    }

    /// Lets it go on if it was held.
    #[track_caller]
    pub fn finish(mut self) -> Check {
        self.send(Signal::SIGCONT);
        Check::of(self.process.finish(), self.began)
    }

    /// Also returns the most resident bytes that loopmon or any one of its helpers was seen with.
    #[track_caller]
    pub fn finish_weighed(mut self) -> (Check, u64) {
        let mut peaks: HashMap<Pid, u64> = HashMap::new();
        wait_until("the check ends", || {
            let family = procfs::family(self.process.pid()).into_iter();
            peaks.extend(family.filter_map(|pid| Some((pid, procfs::bytes(pid, "status", "VmHWM")?))));
            !self.process.is_running()
        });
        (self.finish(), peaks.into_values().max().unwrap_or(0))
    }
}

/// While it lives, this thread shares one core with what it starts. A pause on another core would be over before
/// SIGSTOP reached it.
struct OneCore(CpuSet);

const THIS_THREAD: nix::unistd::Pid = nix::unistd::Pid::from_raw(0);

impl OneCore {
    fn new() -> Self {
        let (before, mut one) = (sched_getaffinity(THIS_THREAD).unwrap(), CpuSet::new());
        one.set(sched_getcpu().unwrap()).unwrap();
        sched_setaffinity(THIS_THREAD, &one).unwrap();
        Self(before)
    }
}

impl Drop for OneCore {
    fn drop(&mut self) {
        sched_setaffinity(THIS_THREAD, &self.0).unwrap();
    }
}

/// While it lives, this thread outranks loopmon's pauses, which are too short to be caught otherwise.
struct Alert;

impl Alert {
    fn new() -> Self {
        schedule(libc::SCHED_FIFO, 2);
        Self
    }
}

impl Drop for Alert {
    fn drop(&mut self) {
        schedule(libc::SCHED_OTHER, 0);
    }
}

/// Where it is refused, catching a pause only takes longer.
fn schedule(policy: i32, priority: i32) {
    // SAFETY: the kernel only reads the parameter, which is one `int`.
    unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const priority) };
}
