//! A process's recent CPU use, for before and after.

use std::collections::VecDeque;
use std::time::Duration;

use super::{CpuPoint, tenths};

/// About half a minute.
const MOST_SAMPLES: usize = 120;
/// The kernel brings CPU time up to date only once a tick.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(40);

/// Clock ticks since boot, over all cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HostCpu {
    pub busy: u64,
    pub idle: u64,
}

impl HostCpu {
    pub fn percent_since(self, earlier: Self) -> Option<f64> {
        let busy = self.busy.saturating_sub(earlier.busy);
        let all = busy + self.idle.saturating_sub(earlier.idle);
        (all > 0).then(|| 100.0 * busy as f64 / all as f64)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuSample {
    pub at: Duration,
    /// It stays as it was once the process is gone.
    pub process: Duration,
    pub host: HostCpu,
}

impl CpuSample {
    pub fn percent_since(&self, earlier: &Self) -> Option<f64> {
        let elapsed = self.at.checked_sub(earlier.at).filter(|&elapsed| elapsed >= SHORTEST_INTERVAL)?;
        Some(tenths(100.0 * self.process.saturating_sub(earlier.process).div_duration_f64(elapsed)))
    }

    pub fn host_percent_since(&self, earlier: &Self) -> Option<f64> {
        self.host.percent_since(earlier.host).map(tenths)
    }
}

#[derive(Clone, Debug, Default)]
pub struct CpuHistory(VecDeque<CpuSample>);

impl CpuHistory {
    /// A sample that was overtaken by a later one is left out.
    pub fn push(&mut self, mut sample: CpuSample) {
        if sample.at < self.latest().at {
            return;
        }
        sample.process = sample.process.max(self.latest().process);
        if self.0.len() == MOST_SAMPLES {
            self.0.pop_front();
        }
        self.0.push_back(sample);
    }

    pub fn latest(&self) -> CpuSample {
        self.0.back().copied().unwrap_or_default()
    }

    pub fn first_since(&self, time: Duration) -> Option<CpuSample> {
        self.0.iter().find(|sample| sample.at >= time).copied()
    }

    /// Of one core, over about the last `window`.
    pub fn recent_percent(&self, window: Duration) -> f64 {
        let now = self.latest();
        let then = self.first_since(now.at.saturating_sub(window));
        then.and_then(|then| now.percent_since(&then)).unwrap_or(0.0)
    }

    /// From `since` on, with times counted from `origin`.
    pub fn points(&self, since: Duration, origin: Duration) -> Vec<CpuPoint> {
        let mut samples = self.0.iter().filter(|sample| sample.at >= since);
        let Some(mut previous) = samples.next() else { return Vec::new() };
        let point = |sample| {
            let percent = CpuSample::percent_since(sample, previous)?;
            let host_percent = sample.host_percent_since(std::mem::replace(&mut previous, sample))?;
            let at_ms = (1e3 * (sample.at.as_secs_f64() - origin.as_secs_f64())).round();
            Some(CpuPoint { at_ms, percent, host_percent })
        };
        samples.filter_map(point).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_too_close_to_the_last_joins_the_next_interval() {
        let mut history = CpuHistory::default();
        for (at, process, busy, idle) in
            [(1000, 0, 0, 0), (1250, 250, 25, 25), (1251, 254, 25, 25), (1500, 275, 30, 70)]
        {
            let (at, process) = (Duration::from_millis(at), Duration::from_millis(process));
            history.push(CpuSample { at, process, host: HostCpu { busy, idle } });
        }
        assert_eq!(
            history.points(Duration::ZERO, Duration::from_millis(1300)),
            [
                CpuPoint { at_ms: -50.0, percent: 100.0, host_percent: 50.0 },
                CpuPoint { at_ms: 200.0, percent: 10.0, host_percent: 10.0 }
            ]
        );
    }
}
