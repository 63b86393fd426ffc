//! Whether a thread runs, naps or waits, and on what. Nothing here touches it.

use std::io;
use std::time::{Duration, Instant};

use syscalls::Sysno;

use super::pause::PauseError;
use crate::model::RunTimes;
use crate::model::{Activity, Wait};
use crate::process::{Process, SystemCall, Thread, ThreadState};

/// A thread that does not run at all in this time is waiting.
const WINDOW: Duration = Duration::from_millis(60);
/// For a thread that may be between two retries, or waiting for its turn at an interpreter's lock.
const LONG_WINDOW: Duration = Duration::from_millis(260);
const INTERVAL: Duration = Duration::from_micros(500);
/// Seen running this many times in a row, for [`SOME_WORK`], it needs no longer window.
const CLEARLY_RUNNING: u32 = 6;
const SOME_WORK: Duration = Duration::from_millis(2);
/// Far more than it costs to wake, look at something and sleep again.
const LONG_TURN: Duration = Duration::from_micros(250);
/// Of a core, for a thread that works in long turns, or for all the threads that share a lock.
const BUSY_SHARE: f64 = 0.2;
/// A thread that wants an interpreter's lock wakes at least this often, to ask for it.
const CONTENDING: Duration = Duration::from_millis(12);

pub struct ObservedActivity {
    pub activity: Activity,
    /// When the window opened, and the thread's CPU time then.
    pub since: (Instant, Duration),
    pub cpu_percent: f64,
}

pub fn observe(thread: Thread) -> io::Result<Activity> {
    let observed = observe_all(&[vec![thread]], Instant::now() + LONG_WINDOW).remove(0).remove(0);
    observed.map(|observed| observed.activity)
}

/// Observes the threads of several processes, a list for each, in one window that ends by `deadline`.
pub fn observe_all(processes: &[Vec<Thread>], deadline: Instant) -> Vec<Vec<io::Result<ObservedActivity>>> {
    let mut groups: Vec<Group> = processes.iter().map(|threads| Group::new(threads)).collect();
    let began = Instant::now();
    let mut next_review = began + WINDOW;
    while Instant::now() < deadline.min(began + LONG_WINDOW) {
        std::thread::sleep(INTERVAL);
        groups.iter_mut().for_each(Group::sample);
        if groups.iter().flat_map(Group::live).all(Tally::is_clearly_running) {
            break;
        }
        if Instant::now() >= next_review {
            groups.iter_mut().for_each(Group::review);
            if groups.iter().all(Group::is_settled) {
                return groups.into_iter().map(Group::conclude).collect();
            }
            next_review = Instant::now() + WINDOW / 3;
        }
    }
    groups.iter_mut().for_each(Group::review);
    groups.into_iter().map(Group::conclude).collect()
}

/// The observed threads of one process.
struct Group<'a> {
    threads: Vec<io::Result<Tally<'a>>>,
    began: Instant,
    cpu_before: Duration,
    was_traced: bool,
    is_busy: bool,
}

impl<'a> Group<'a> {
    fn new(threads: &[Thread<'a>]) -> Self {
        let process = threads.first().map(|thread| thread.process);
        Self {
            began: Instant::now(),
            cpu_before: process.and_then(|process| process.cpu_time().ok()).unwrap_or_default(),
            was_traced: process.is_some_and(is_traced),
            is_busy: false,
            threads: threads.iter().map(|&thread| Tally::new(thread)).collect(),
        }
    }

    fn live(&self) -> impl Iterator<Item = &Tally<'a>> {
        self.threads.iter().flatten()
    }

    fn update(&mut self, update: impl Fn(&mut Tally<'a>) -> io::Result<()>) {
        for thread in &mut self.threads {
            if let Ok(Err(error)) = thread.as_mut().map(&update) {
                *thread = Err(error);
            }
        }
    }

    fn sample(&mut self) {
        // A round of a thousand sleepers would take much of the window. Their times will show if they woke.
        let is_crowd = self.threads.len() > 32;
        self.update(|tally| if is_crowd && tally.running == 0 { Ok(()) } else { tally.sample() });
    }

    fn review(&mut self) {
        self.update(Tally::review);
        let cpu = self.live().next().and_then(|tally| tally.thread.process.cpu_time().ok());
        let used = cpu.unwrap_or_default().saturating_sub(self.cpu_before);
        self.is_busy = used >= self.began.elapsed().mul_f64(BUSY_SHARE);
    }

    /// Beside a running thread, it does not matter whether another naps or sleeps.
    fn is_settled(&self) -> bool {
        let any_runs = self.live().any(|tally| tally.is_running(self.is_busy));
        self.live().all(|tally| {
            let may_retry = !any_runs && !tally.has_run() && tally.call.is_some_and(is_pure_sleep);
            let may_get_lock = self.is_busy && tally.is_contending() && !tally.is_running(self.is_busy);
            !may_retry && !may_get_lock
        })
    }

    fn conclude(self) -> Vec<io::Result<ObservedActivity>> {
        let Self { threads, is_busy, was_traced, .. } = self;
        threads.into_iter().map(|tally| tally?.conclude(is_busy, was_traced)).collect()
    }
}

/// What one thread did in the window so far.
struct Tally<'a> {
    thread: Thread<'a>,
    began: Instant,
    before: RunTimes,
    elapsed: Duration,
    times: RunTimes,
    state: ThreadState,
    samples: u32,
    running: u32,
    /// Where it was last seen asleep.
    call: Option<SystemCall>,
}

impl<'a> Tally<'a> {
    fn new(thread: Thread<'a>) -> io::Result<Self> {
        let (before, state) = (thread.run_times()?, thread.state()?);
        let (began, elapsed, running) =
            (Instant::now(), Duration::ZERO, (state == ThreadState::Running).into());
        Ok(Self { thread, began, before, elapsed, times: before, state, samples: 1, running, call: None })
    }

    fn sample(&mut self) -> io::Result<()> {
        self.state = self.thread.state()?;
        self.samples += 1;
        if self.state == ThreadState::Running {
            self.running += 1;
            self.times = self.thread.run_times()?;
        } else if self.call.is_none() && self.running > 0 {
            self.call = self.thread.system_call()?;
        }
        Ok(())
    }

    fn review(&mut self) -> io::Result<()> {
        self.sample()?;
        if !matches!(self.state, ThreadState::Running | ThreadState::Dead) {
            self.call = self.thread.system_call()?.or(self.call);
        }
        (self.times, self.elapsed) = (self.thread.run_times()?, self.began.elapsed());
        Ok(())
    }

    fn on_cpu(&self) -> Duration {
        self.times.on_cpu.saturating_sub(self.before.on_cpu)
    }

    fn turns(&self) -> u32 {
        self.times.turns.saturating_sub(self.before.turns) as u32
    }

    fn has_run(&self) -> bool {
        self.running > 0 || self.times != self.before
    }

    /// On a crowded machine a napper is often ready to run, so its state alone does not tell.
    fn is_clearly_running(&self) -> bool {
        self.running == self.samples && self.samples >= CLEARLY_RUNNING && self.on_cpu() >= SOME_WORK
    }

    fn waits_for_lock(&self) -> bool {
        self.call.is_some_and(|call| call.number == libc::SYS_futex)
    }

    fn is_contending(&self) -> bool {
        self.waits_for_lock() && CONTENDING * self.turns() >= self.elapsed
    }

    /// Time spent waiting for a CPU counts neither as work nor as sleep.
    fn is_running(&self, process_is_busy: bool) -> bool {
        let starved = self.times.starved.saturating_sub(self.before.starved);
        let (on_cpu, unhindered) = (self.on_cpu(), self.elapsed.saturating_sub(starved));
        let works_in_long_turns = on_cpu >= SOME_WORK.max(LONG_TURN * self.turns());
        let shares_a_lock = process_is_busy && self.waits_for_lock();
        self.running == self.samples
            || on_cpu >= SOME_WORK.max(unhindered / 2)
            || works_in_long_turns && (shares_a_lock || on_cpu >= unhindered.mul_f64(BUSY_SHARE))
    }

    fn conclude(self, process_is_busy: bool, was_traced: bool) -> io::Result<ObservedActivity> {
        // Another loopmon's pause is too short to be seen at both ends of the window.
        let tracer = if was_traced || self.state == ThreadState::Traced && !self.has_run() {
            self.thread.status()?.tracerpid
        } else {
            0
        };
        let activity = match (self.state, self.call) {
            (ThreadState::Dead, _) => Activity::Exited,
            (ThreadState::Stopped, _) => Activity::Stopped,
            _ if self.is_running(process_is_busy) && self.state != ThreadState::Traced => Activity::Running,
            _ if tracer > 0 => Activity::Unreadable(PauseError::Traced(tracer).to_string()),
            _ if self.is_running(process_is_busy) => Activity::Running,
            (_, Some(call)) if !self.has_run() => Activity::Waiting(wait(self.thread, call)),
            _ => Activity::Napping,
        };
        let cpu_percent = percent(self.on_cpu(), self.elapsed);
        Ok(ObservedActivity { activity, since: (self.began, self.before.on_cpu), cpu_percent })
    }
}

fn is_traced(process: &Process) -> bool {
    process.live_thread().and_then(|thread| thread.status()).is_ok_and(|status| status.tracerpid > 0)
}

/// It waits for nothing but time.
pub(super) fn is_pure_sleep(call: SystemCall) -> bool {
    match name_of(call).map(|name| name.name()) {
        // A sleep that a stop has cut off goes on as `restart_syscall`.
        Some("nanosleep" | "clock_nanosleep" | "restart_syscall") => true,
        Some("select" | "pselect6") => call.arguments[0] as u32 == 0,
        Some("poll" | "ppoll") => call.arguments[1] as u32 == 0,
        _ => false,
    }
}

fn name_of(call: SystemCall) -> Option<Sysno> {
    usize::try_from(call.number).ok().and_then(Sysno::new)
}

/// Of one core, to a tenth. The kernel adds to a thread's time once a tick, which can overshoot.
pub fn percent(on_cpu: Duration, elapsed: Duration) -> f64 {
    (1e3 * on_cpu.div_duration_f64(elapsed)).round().min(1e3) / 10.0
}

fn wait(thread: Thread, call: SystemCall) -> Wait {
    let name = name_of(call);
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
