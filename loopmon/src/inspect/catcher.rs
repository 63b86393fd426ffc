//! Pauses a napping thread again and again as it wakes, to see what its system calls return.
//!
//! Only spinning catches a thread that is awake for microseconds. Most nap for the same time on each pass, so once
//! that is known, loopmon sleeps through the greater part of it.

use std::time::{Duration, Instant};

use super::arch::Registers;
use super::pause::{PauseError, pause_when_running};
use crate::process::{Thread, ThreadState};

/// What a measured nap includes of the pause after it, and what loopmon's own sleep may run over.
const MARGIN: Duration = Duration::from_micros(700);
/// The share of a nap that may be slept through, since the next may be a little shorter.
const SLEPT_SHARE: f64 = 0.9;
/// No sleep takes more than one part in this many of the time that is left, in case the nap was measured too long.
const SLEEPS_LEFT: u32 = 10;

#[derive(Default)]
pub struct Catcher {
    attempts: u64,
    shortest_nap: Option<Duration>,
}

impl Catcher {
    /// As [`pause_when_running`], if `may_pause` still holds after loopmon's own sleep. Each call must soon follow
    /// the last, since a nap is measured from the call.
    pub fn catch<T: Send>(
        &mut self,
        thread: Thread,
        deadline: Instant,
        may_pause: impl FnOnce() -> bool,
        read: impl FnOnce(&Registers) -> T + Send,
    ) -> Result<(T, Duration), PauseError> {
        let (began, is_asleep) = (Instant::now(), thread.state()? == ThreadState::Sleeping);
        let sleep = self.safe_sleep().min(deadline.saturating_duration_since(began) / SLEEPS_LEFT);
        if is_asleep && !sleep.is_zero() {
            let turns = thread.run_times()?.turns;
            std::thread::sleep(sleep);
            // This nap was shorter, and has been missed.
            if thread.run_times()?.turns != turns {
                self.shortest_nap = Some(sleep / 2);
            }
            if !may_pause() {
                return Err(PauseError::NotRunning);
            }
        }
        let caught = pause_when_running(thread, deadline, self.lag(), |_, registers| read(registers));
        self.note_attempt(is_asleep.then(|| began.elapsed()));
        caught
    }

    /// It varies, or the thread would always be caught as it wakes.
    fn lag(&self) -> Duration {
        Duration::from_micros(self.attempts * self.attempts % 97 * (1 + self.attempts % 3))
    }

    fn safe_sleep(&self) -> Duration {
        self.shortest_nap.map_or(Duration::ZERO, |nap| nap.mul_f64(SLEPT_SHARE).saturating_sub(MARGIN))
    }

    /// The first attempt may have begun in the middle of a nap.
    fn note_attempt(&mut self, nap: Option<Duration>) {
        let naps = nap.filter(|_| self.attempts > 0).into_iter().chain(self.shortest_nap);
        (self.shortest_nap, self.attempts) = (naps.min(), self.attempts + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sleep_after(naps: &[Option<u64>]) -> Duration {
        let mut catcher = Catcher::default();
        naps.iter().for_each(|nap| catcher.note_attempt(nap.map(Duration::from_millis)));
        catcher.safe_sleep()
    }

    #[test]
    fn it_sleeps_through_most_of_the_shortest_whole_nap() {
        assert_eq!(sleep_after(&[Some(3)]), Duration::ZERO, "the first was not seen to begin");
        assert_eq!(sleep_after(&[Some(3), Some(10), None, Some(40)]), Duration::from_micros(8300));
        assert_eq!(sleep_after(&[None, Some(10), Some(0)]), Duration::ZERO);
    }
}
