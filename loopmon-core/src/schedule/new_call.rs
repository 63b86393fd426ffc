//! Notices that a thread which stays CPU-bound has gone on from one untimed call to another.
//!
//! Between two requests a thread reads, writes or sleeps, or at least returns from a function. Once that has
//! happened and the thread has held still for a while, the last verdict is about a call that is over.

use std::collections::BTreeMap;
use std::time::Duration;

/// A call is looked at once it has lasted this long. The wait doubles with each call that was looked at,
/// up to a little more than the longest call so far, so that a stream of like jobs costs no looks.
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// A word that changes sooner belongs to the calls that come and go within the long one.
const LONG_HELD: Duration = Duration::from_secs(3);
/// Calls of this length are rare enough for each to be followed by a prompt look.
const LONG_CALL: Duration = Duration::from_secs(8);

/// Something that can be read of a thread without pausing it, and that changes between two calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallMark {
    ReadsAndWrites,
    Sleeps,
    /// A worker is known by its goroutine's record, which Go passes on to the next goroutine.
    GoroutineId,
    /// The word at this address: a return address, or an interpreter's position.
    Word(u64),
}

#[derive(Debug, Default)]
pub struct NewCallDetector {
    marks: BTreeMap<CallMark, Reading>,
    calls_seen: u32,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    value: u64,
    since: Duration,
    longest_held: Duration,
    has_moved_on: bool,
}

impl NewCallDetector {
    /// A look that takes the call for an earlier one is too brief to judge it, so it remains news.
    pub fn note_look(&mut self, judges_afresh: bool) {
        self.marks.values_mut().for_each(|reading| reading.has_moved_on &= !judges_afresh);
        self.marks.remove(&CallMark::Sleeps);
    }

    pub fn observe(&mut self, at: Duration, marks: impl Iterator<Item = (CallMark, u64)>) -> bool {
        let before = std::mem::take(&mut self.marks);
        for (mark, value) in marks {
            let first = Reading { value, since: at, longest_held: Duration::ZERO, has_moved_on: false };
            let mut reading = before.get(&mark).copied().unwrap_or(first);
            if reading.value != value {
                let held = at.saturating_sub(reading.since);
                reading.has_moved_on |= !matches!(mark, CallMark::Word(_)) || held >= LONG_HELD;
                (reading.value, reading.since, reading.longest_held) =
                    (value, at, held.max(reading.longest_held));
                self.calls_seen = if held >= LONG_CALL { 0 } else { self.calls_seen };
            }
            self.marks.insert(mark, reading);
        }
        let most = FIRST_WAIT * (1 << self.calls_seen.min(6));
        let is_new = self.marks.values().any(|reading| {
            reading.has_moved_on
                && at >= reading.since + reading.longest_held.mul_f64(1.25).clamp(FIRST_WAIT, most)
        });
        if is_new {
            self.calls_seen += 1;
            self.note_look(true);
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tenths of a second at which a new call is seen.
    fn seen_at(count: impl Fn(u64) -> u64, word: impl Fn(u64) -> u64) -> Vec<u64> {
        let mut detector = NewCallDetector::default();
        let marks = |at| [(CallMark::ReadsAndWrites, count(at)), (CallMark::Word(8), word(at))].into_iter();
        (0..400).filter(|&at| detector.observe(Duration::from_millis(100 * at), marks(at))).collect()
    }

    #[test]
    fn a_change_that_is_followed_by_stillness_is_a_new_call() {
        assert_eq!(seen_at(|_| 7, |_| 7), [0; 0], "one long call");
        assert_eq!(seen_at(|at| at, |_| 7), [0; 0], "a stream of short calls");
        assert_eq!(seen_at(|_| 7, |at| at / 12), [0; 0], "calls within the long one");
        assert_eq!(seen_at(|at| at / 210, |_| 7), [215], "a second request");
        assert_eq!(seen_at(|at| at.min(50), |_| 7), [55], "a hang after short calls");
        assert_eq!(seen_at(|_| 7, |at| at / 210), [215], "another function, with no system call between");
    }

    #[test]
    fn like_jobs_are_soon_left_alone_until_one_outlasts_the_others() {
        assert_eq!(seen_at(|at| at.min(300) / 20, |_| 7), [25, 50, 320]);
    }
}
