//! How long a verdict has held, and whether that is long enough.

use std::time::Duration;

use super::Waits;
use crate::model::{Frame, MemoryUse, Policy, Position, RunTimes, Verdict, VerdictKind};

/// The longest gap between two readings that counts in full when the thread only ran for part of it.
const LONGEST_NAP: Duration = Duration::from_millis(500);
/// However starved a thread is, this share of the time counts toward its patience...
const STARVED_SHARE: f64 = 2.0 / 3.0;
/// ...but no more than this many times the CPU that it got.
const MOST_STRETCH: u32 = 20;
/// What a confirming look and a signal need, before memory runs out.
const MEMORY_MARGIN: Duration = Duration::from_secs(3);
/// A shorter stretch says little about how fast memory grows.
const SHORTEST_GROWTH: Duration = Duration::from_millis(200);

/// Time in which a thread had the chance to make progress. Time that it spent stopped or frozen never counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkClock {
    last: Option<(Duration, RunTimes)>,
    /// Leaves out time spent starved of CPU, which is why a healthy call can be slow. `--limit` goes by it.
    pub worked: Duration,
    /// Takes in part of that time, since loops that starve each other must not put off their own cure, and a
    /// loop's verdict does not depend on its speed. The patience goes by it.
    pub waited: Duration,
}

impl WorkClock {
    /// The time before `now` that the next reading will take in.
    pub fn unread(&self, now: Duration) -> Duration {
        self.last.map_or(Duration::ZERO, |(then, _)| now.saturating_sub(then))
    }

    /// A deadlocked thread needs no CPU to stay so, and its patience is wall time.
    pub fn advance_asleep(&mut self, now: Duration, times: RunTimes) {
        self.waited += self.unread(now).min(LONGEST_NAP);
        self.last = Some((now, times));
    }

    pub fn advance(&mut self, now: Duration, times: RunTimes) {
        if let Some((then, before)) = self.last.replace((now, times))
            && let Some(on_cpu) = times.on_cpu.checked_sub(before.on_cpu).filter(|time| !time.is_zero())
        {
            let (gap, starved) = (now.saturating_sub(then), times.starved.saturating_sub(before.starved));
            let worked = gap.saturating_sub(starved).min(LONGEST_NAP).max(on_cpu).min(gap);
            self.worked += worked;
            self.waited +=
                (worked + starved).min(gap).mul_f64(STARVED_SHARE).min(MOST_STRETCH * on_cpu).max(worked);
        }
    }
}

/// An unbroken run of looks that found the same loop, with nothing achieved in between.
#[derive(Clone, Debug)]
pub struct Streak {
    pub place: Frame,
    waited_at_start: Duration,
    /// The verdicts of the last look, and of the one before it. No action rests on one look.
    latest: Verdict,
    previous: Option<Verdict>,
    /// Where an interpreter's calls stood at those two looks.
    positions: [Vec<Position>; 2],
    /// The first and the last reading of the process's memory, while this very loop is what takes it.
    memory: Option<[(Duration, MemoryUse); 2]>,
}

impl Streak {
    pub fn begin(place: Frame, verdict: Verdict, clock: &WorkClock, now: Duration) -> Self {
        Self {
            place,
            waited_at_start: clock.waited + clock.unread(now),
            latest: verdict,
            previous: None,
            positions: Default::default(),
            memory: None,
        }
    }

    pub fn extend(&mut self, verdict: Verdict) {
        self.previous = Some(std::mem::replace(&mut self.latest, verdict));
    }

    pub fn note_positions(&mut self, positions: Vec<Position>) {
        self.positions = [std::mem::take(&mut self.positions[1]), positions];
    }

    /// A look reads them after its last copy, by when the thread may have gone on to another loop of the same
    /// function. So a last check goes by those of the look before.
    pub fn earlier_positions(&self) -> &[Position] {
        &self.positions[0]
    }

    /// `None` if the last look did not find that this loop takes memory.
    pub fn note_memory(&mut self, now: Duration, memory: Option<MemoryUse>) {
        let first = self.memory.map(|[first, _]| first);
        self.memory = memory.map(|memory| [first.unwrap_or((now, memory)), (now, memory)]);
    }

    pub fn takes_memory(&self) -> bool {
        self.memory.is_some()
    }

    pub fn is_confirmed(&self) -> bool {
        self.previous.is_some()
    }

    /// Whether a look that finds the same, and ends `ahead` from now, would call for the action.
    pub fn is_nearly_due(&self, policy: &Policy, waits: Waits, clock: &WorkClock, ahead: Duration) -> bool {
        self.calls_for_action(self.latest, policy, waits, clock.waited + ahead)
    }

    pub fn is_due(&self, policy: &Policy, waits: Waits, clock: &WorkClock) -> bool {
        let calls_for_action = |verdict| self.calls_for_action(verdict, policy, waits, clock.waited);
        calls_for_action(self.latest) && self.previous.is_some_and(calls_for_action)
    }

    fn calls_for_action(&self, verdict: Verdict, policy: &Policy, waits: Waits, waited: Duration) -> bool {
        policy.act_on.contains(&verdict)
            && (verdict.kind() == VerdictKind::ProvenLoop
                || waited.saturating_sub(self.waited_at_start) >= waits.patience
                || self.memory_lasts().is_some_and(|lasts| lasts < MEMORY_MARGIN))
    }

    /// At the rate at which it has grown so far.
    fn memory_lasts(&self) -> Option<Duration> {
        let [(began, before), (now, memory)] = self.memory?;
        let elapsed = now.checked_sub(began).filter(|&elapsed| elapsed >= SHORTEST_GROWTH)?;
        let grown = memory.resident.checked_sub(before.resident)?;
        Duration::try_from_secs_f64(elapsed.as_secs_f64() * memory.room as f64 / grown as f64).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_time_with_a_chance_to_run_counts() {
        let ms = Duration::from_millis;
        for ((at, on_cpu, starved), expected, story) in [
            ((300, 300, 0), (300, 300), "spinning"),
            ((300, 5, 0), (300, 300), "napping"),
            ((300, 30, 270), (30, 200), "at a tenth of a core"),
            ((300, 1, 299), (1, 20), "all but starved"),
            ((300, 0, 0), (0, 0), "stopped"),
            ((60_000, 100, 0), (500, 500), "frozen together with loopmon"),
        ] {
            let mut clock = WorkClock::default();
            clock.advance(ms(0), RunTimes::default());
            clock.advance(ms(at), RunTimes { on_cpu: ms(on_cpu), starved: ms(starved), turns: 0 });
            assert_eq!((clock.worked, clock.waited), (ms(expected.0), ms(expected.1)), "{story}");
        }
    }
}
