//! Finds the threads of one process that stay CPU-bound.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::Tid;
use crate::process::Process;

const WINDOW: Duration = Duration::from_millis(280);
const WINDOWS_IN_A_ROW: u32 = 3;
/// Of a window, running or waiting for a CPU. Low enough for a thread that shares an interpreter's lock.
const THREAD_SHARE: f64 = 0.2;
/// Below this share of a core, a process's threads are not worth reading.
const PROCESS_SHARE: f64 = 0.02;
/// A whole process that gets less than a thread's share is CPU-bound if it wants this much of a core.
const STARVED_SHARE: f64 = 0.8;
const MOST_SUMMED_THREADS: usize = 64;
/// Reading a thread takes about 10 µs. All are read again after this long for each, or when the process's
/// share leaps, and in between only those that were CPU-bound.
const CENSUS_INTERVAL_A_THREAD: Duration = Duration::from_millis(4);

#[derive(Default)]
pub struct CpuBoundThreads {
    /// A thread is CPU-bound only after this many more windows than usual.
    extra_windows: u32,
    /// When the window began, and the process's CPU time then.
    window: (Duration, Duration),
    /// How many in a row the process as a whole has been CPU-bound for.
    process_windows: u32,
    threads: HashMap<Tid, Reading>,
    next_census: Duration,
    /// The process's, in the last window.
    share: f64,
    /// The sum over its threads at the end of that window, if it was read.
    starved: Option<Duration>,
}

#[derive(Clone, Copy)]
struct Reading {
    at: Duration,
    /// On a CPU, or waiting for one.
    wanted: Duration,
    windows: u32,
}

impl CpuBoundThreads {
    /// Jobs are full of short bursts of work, and a look at each would be a cost that a service does not have.
    pub fn of_job() -> Self {
        Self { extra_windows: 8, ..Self::default() }
    }

    /// For a process whose work moves from thread to thread: since when it has been CPU-bound as a whole.
    pub fn update_whole(&mut self, process: &Process, now: Duration, cpu_time: Duration) -> Option<Duration> {
        let (began, windows) = (self.window.0, self.process_windows);
        if let Some(share) = self.end_window(now, cpu_time) {
            // On a crowded host, the time for which its threads waited for a CPU may make up the rest.
            let may_be_starved = (PROCESS_SHARE..THREAD_SHARE).contains(&share);
            let threads = may_be_starved
                .then(|| process.threads().ok())
                .flatten()
                .filter(|all| all.len() <= MOST_SUMMED_THREADS);
            let starved = threads
                .map(|all| all.iter().filter_map(|thread| Some(thread.run_times().ok()?.starved)).sum());
            let waited = std::mem::replace(&mut self.starved, starved)
                .zip(starved)
                .map(|(then, now)| now.saturating_sub(then));
            if waited.map_or(starved.is_some() && windows > 0, |waited| {
                share + waited.div_duration_f64(now - began) >= STARVED_SHARE
            }) {
                self.process_windows = windows + 1;
            }
        }
        (self.process_windows >= WINDOWS_IN_A_ROW + self.extra_windows)
            .then(|| now.saturating_sub(WINDOW * self.process_windows))
    }

    /// If the window is over, the share of a core that the process used in it.
    fn end_window(&mut self, now: Duration, cpu_time: Duration) -> Option<f64> {
        let (began, cpu_before) = self.window;
        let elapsed = Some(now - began).filter(|&elapsed| elapsed >= WINDOW)?;
        let share = cpu_time.saturating_sub(cpu_before).div_duration_f64(elapsed);
        self.window = (now, cpu_time);
        self.process_windows = if share >= THREAD_SHARE { self.process_windows + 1 } else { 0 };
        Some(share)
    }

    pub fn is_quiet(&self) -> bool {
        self.share < PROCESS_SHARE && self.process_windows == 0
    }

    pub fn has_stirred(&self) -> bool {
        self.process_windows > 0 || self.threads.values().any(|reading| reading.windows > 0)
    }

    /// At the end of each window, the threads that are CPU-bound, and since when at least.
    pub fn update(
        &mut self,
        process: &Process,
        now: Duration,
        cpu_time: Duration,
    ) -> Option<HashMap<Tid, Duration>> {
        let share = self.end_window(now, cpu_time)?;
        let has_leapt = share >= std::mem::replace(&mut self.share, share) + THREAD_SHARE;
        if share < PROCESS_SHARE {
            (self.threads, self.next_census) = Default::default();
            return Some(HashMap::new());
        }
        let read = |tid: Tid, before: Option<&Reading>| {
            let times = process.thread(tid).run_times().ok()?;
            let wanted = times.on_cpu + times.starved;
            // Against one window, however long ago the last reading was: the next two will tell.
            let is_bound = |before: &&Reading| {
                let elapsed = if before.windows == 0 { WINDOW } else { now - before.at };
                wanted.saturating_sub(before.wanted) >= elapsed.mul_f64(THREAD_SHARE)
            };
            Some(Reading {
                at: now,
                wanted,
                windows: before.filter(is_bound).map_or(0, |before| before.windows + 1),
            })
        };
        if has_leapt || now >= self.next_census {
            let before = std::mem::take(&mut self.threads);
            let threads = process.threads().unwrap_or_default().into_iter().map(|thread| thread.tid);
            self.threads.extend(threads.filter_map(|tid| Some((tid, read(tid, before.get(&tid))?))));
            // A thread that is new to it needs a second reading.
            let is_baseline = before.is_empty() || has_leapt;
            self.next_census =
                if is_baseline { now } else { now + CENSUS_INTERVAL_A_THREAD * self.threads.len() as u32 };
        } else {
            self.threads.retain(|&tid, reading| {
                reading.windows == 0 || read(tid, Some(reading)).map(|new| *reading = new).is_some()
            });
        }
        let bound = self
            .threads
            .iter()
            .filter(|(_, reading)| reading.windows >= WINDOWS_IN_A_ROW + self.extra_windows);
        Some(bound.map(|(&tid, reading)| (tid, now.saturating_sub(WINDOW * reading.windows))).collect())
    }
}
