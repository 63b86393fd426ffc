//! How long a verdict has held, and whether that is long enough.

use std::time::Duration;

use crate::model::{Policy, Verdict};
use crate::process::{MemoryUse, RunTimes};

/// The longest gap between two readings that counts in full when the thread only ran for part of it.
const LONGEST_NAP: Duration = Duration::from_millis(500);
/// What a confirming look and a signal need, before memory runs out.
const MEMORY_MARGIN: Duration = Duration::from_secs(3);
/// A shorter stretch says little about how fast memory grows.
const SHORTEST_GROWTH: Duration = Duration::from_millis(200);

/// Time in which a thread had the chance to make progress. Time that it spent starved of CPU, stopped
/// or frozen is no evidence against it.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkClock {
    last: Option<(Duration, RunTimes)>,
    total: Duration,
}

impl WorkClock {
    pub fn advance(&mut self, now: Duration, times: RunTimes) {
        if let Some((then, before)) = self.last.replace((now, times))
            && let Some(on_cpu) = times.on_cpu.checked_sub(before.on_cpu).filter(|time| !time.is_zero())
        {
            let gap = now - then;
            let unhindered = gap.saturating_sub(times.starved.saturating_sub(before.starved));
            self.total += unhindered.min(LONGEST_NAP).max(on_cpu).min(gap);
        }
    }

    pub fn total(&self) -> Duration {
        self.total
    }
}

/// An unbroken run of looks that found the same loop.
#[derive(Clone, Debug)]
pub struct Streak {
    began: Duration,
    work_at_start: Duration,
    resident_at_start: Option<u64>,
    /// The mildest of the last two verdicts, or `None` after one look. No action rests on one look.
    confirmed: Option<Verdict>,
    latest: Verdict,
}

impl Streak {
    pub fn begin(verdict: Verdict, now: Duration, work: Duration, memory: Option<MemoryUse>) -> Self {
        let resident_at_start = memory.map(|memory| memory.resident);
        Self { began: now, work_at_start: work, resident_at_start, confirmed: None, latest: verdict }
    }

    pub fn extend(&mut self, verdict: Verdict) {
        self.confirmed = Some(self.latest.min(verdict));
        self.latest = verdict;
    }

    /// One more look that finds the same would call for the action.
    pub fn is_ripe(&self, policy: &Policy, now: Duration, work: Duration, memory: Option<MemoryUse>) -> bool {
        policy.act_on.contains(&self.latest) && self.has_waited(self.latest, policy, now, work, memory)
    }

    /// To be asked straight after a look.
    pub fn is_due(&self, policy: &Policy, now: Duration, work: Duration, memory: Option<MemoryUse>) -> bool {
        self.is_ripe(policy, now, work, memory)
            && self.confirmed.is_some_and(|verdict| {
                policy.act_on.contains(&verdict) && self.has_waited(verdict, policy, now, work, memory)
            })
    }

    fn has_waited(
        &self,
        verdict: Verdict,
        policy: &Policy,
        now: Duration,
        work: Duration,
        memory: Option<MemoryUse>,
    ) -> bool {
        let left = policy.patience.saturating_sub(work.saturating_sub(self.work_at_start));
        let memory_lasts = memory.and_then(|memory| self.memory_lasts(memory, now));
        verdict == Verdict::Infinite
            || left.is_zero()
            || memory_lasts.is_some_and(|lasts| lasts < MEMORY_MARGIN)
    }

    /// At the rate at which it has grown since the first verdict.
    fn memory_lasts(&self, memory: MemoryUse, now: Duration) -> Option<Duration> {
        let elapsed = Some(now - self.began).filter(|&elapsed| elapsed >= SHORTEST_GROWTH)?;
        let grown = memory.resident.checked_sub(self.resident_at_start?)?;
        Duration::try_from_secs_f64(elapsed.as_secs_f64() * memory.room as f64 / grown as f64).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn work_after(readings: &[(u64, u64, u64)]) -> Duration {
        let mut clock = WorkClock::default();
        for &(at, on_cpu, starved) in readings {
            clock.advance(ms(at), RunTimes { on_cpu: ms(on_cpu), starved: ms(starved), turns: 0 });
        }
        clock.total()
    }

    #[test]
    fn only_time_with_a_chance_to_run_counts() {
        assert_eq!(work_after(&[(0, 0, 0), (250, 250, 0)]), ms(250), "spinning");
        assert_eq!(work_after(&[(0, 0, 0), (250, 5, 0)]), ms(250), "napping");
        assert_eq!(work_after(&[(0, 0, 0), (250, 50, 200)]), ms(50), "starved");
        assert_eq!(work_after(&[(0, 0, 0), (250, 0, 0)]), ms(0), "stopped");
        assert_eq!(work_after(&[(0, 0, 0), (60_000, 100, 0)]), LONGEST_NAP, "frozen together with loopmon");
    }

    fn confirmed(first: Verdict, second: Verdict, memory: Option<MemoryUse>) -> Streak {
        let mut streak = Streak::begin(first, ms(0), ms(0), memory);
        streak.extend(second);
        streak
    }

    #[test]
    fn a_proof_needs_a_second_look_but_no_patience() {
        let policy = Policy::default();
        let first = Streak::begin(Verdict::Infinite, ms(0), ms(0), None);
        assert!(first.is_ripe(&policy, ms(0), ms(0), None) && !first.is_due(&policy, ms(0), ms(0), None));
        assert!(confirmed(Verdict::Infinite, Verdict::Infinite, None).is_due(&policy, ms(1), ms(1), None));
        assert!(!confirmed(Verdict::Runaway, Verdict::Infinite, None).is_due(&policy, ms(1), ms(1), None));
    }

    #[test]
    fn an_inference_waits_for_work_and_not_for_the_wall_clock() {
        let (policy, streak) = (Policy::default(), confirmed(Verdict::Runaway, Verdict::Runaway, None));
        assert!(!streak.is_due(&policy, ms(60_000), ms(9_999), None));
        assert!(streak.is_due(&policy, ms(60_000), ms(10_000), None));
    }

    #[test]
    fn polling_is_not_acted_on_by_default() {
        let streak = confirmed(Verdict::Polling, Verdict::Repeating, None);
        assert!(!streak.is_due(&Policy::default(), ms(60_000), ms(60_000), None));
    }

    #[test]
    fn patience_ends_just_before_memory_would() {
        let memory =
            |resident: u64, room: u64| Some(MemoryUse { resident: resident << 20, room: room << 20 });
        let streak = confirmed(Verdict::Runaway, Verdict::Runaway, memory(100, 900));
        assert!(!streak.is_due(&Policy::default(), ms(1_000), ms(1_000), memory(200, 800)));
        assert!(streak.is_due(&Policy::default(), ms(7_000), ms(7_000), memory(800, 200)));
        assert!(!streak.is_due(&Policy::default(), ms(7_000), ms(7_000), memory(100, 0)), "it does not grow");
    }
}
