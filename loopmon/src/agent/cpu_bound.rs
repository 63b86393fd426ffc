//! Finds the threads of one process that stay CPU-bound.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::Tid;
use crate::process::{Process, RunTimes};

const WINDOW: Duration = Duration::from_millis(280);
const WINDOWS_IN_A_ROW: u32 = 3;
/// Of a window, running or waiting for a CPU. Low enough for a thread that shares an interpreter's lock.
const THREAD_SHARE: f64 = 0.2;
/// Below this share of a core, a process's threads are not worth reading.
const PROCESS_SHARE: f64 = 0.02;

#[derive(Default)]
pub struct CpuBoundThreads {
    /// When the window began, and the process's CPU time then.
    window: (Duration, Duration),
    /// How many in a row the process as a whole has been CPU-bound for.
    process_windows: u32,
    threads: HashMap<Tid, (RunTimes, u32)>,
}

impl CpuBoundThreads {
    /// If the window is over, its length and the CPU time that the process used in it.
    pub fn end_window(&mut self, now: Duration, cpu_time: Duration) -> Option<(Duration, Duration)> {
        let (began, cpu_before) = self.window;
        let elapsed = Some(now - began).filter(|&elapsed| elapsed >= WINDOW)?;
        let used = cpu_time.saturating_sub(cpu_before);
        self.window = (now, cpu_time);
        self.process_windows =
            if used >= elapsed.mul_f64(THREAD_SHARE) { self.process_windows + 1 } else { 0 };
        Some((elapsed, used))
    }

    pub fn process_since(&self, now: Duration) -> Option<Duration> {
        (self.process_windows >= WINDOWS_IN_A_ROW).then(|| now.saturating_sub(WINDOW * self.process_windows))
    }

    /// At the end of each window, the threads that are CPU-bound, and since when at least.
    pub fn update(
        &mut self,
        process: &Process,
        now: Duration,
        cpu_time: Duration,
    ) -> Option<HashMap<Tid, Duration>> {
        let is_first = self.window.0.is_zero();
        let (elapsed, used) = self.end_window(now, cpu_time)?;
        let before = std::mem::take(&mut self.threads);
        if !is_first && used < elapsed.mul_f64(PROCESS_SHARE) {
            return Some(HashMap::new());
        }
        for thread in process.threads().unwrap_or_default() {
            let Ok(times) = thread.run_times() else { continue };
            let wanted = |times: &RunTimes| times.on_cpu + times.starved;
            let windows = before.get(&thread.tid).map_or(0, |(earlier, windows)| {
                let is_bound =
                    wanted(&times).saturating_sub(wanted(earlier)) >= elapsed.mul_f64(THREAD_SHARE);
                if is_bound { windows + 1 } else { 0 }
            });
            self.threads.insert(thread.tid, (times, windows));
        }
        let bound = self.threads.iter().filter(|(_, (_, windows))| *windows >= WINDOWS_IN_A_ROW);
        Some(bound.map(|(&tid, &(_, windows))| (tid, now.saturating_sub(WINDOW * windows))).collect())
    }
}
