//! Decides when to search one process for a deadlock, so that idle processes cost next to nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use loopmon_core::News;
use loopmon_symbols::Symbols;
use nix::time::{ClockId, clock_gettime};

use super::mailbox::Mailbox;
use super::{Note, Request};
use crate::inspect::deadlock::{self, Sleepers};
use crate::model::{CpuSample, Tid, Worker};
use crate::process::Process;

const INTERVAL: Duration = Duration::from_millis(850);
/// A search can miss, as when a goroutine was running, so the same waits are searched again. The interval doubles
/// for as long as no new wait settles.
const FIRST_RETRY: Duration = Duration::from_secs(30);
const LAST_RETRY: Duration = Duration::from_secs(8 * 60);
const LONGEST_SEARCH: Duration = Duration::from_secs(10);
/// The surveys and searches of all processes together take one part in this many of a core, after a burst.
const PARTS_OF_A_CORE: u32 = 250;
/// Starting and ending a survey's thread, which its own clock leaves out.
const THREAD_COST: Duration = Duration::from_micros(150);
const BURST: Duration = Duration::from_millis(600);
/// A new process has its first turn at once, so a stream of them could otherwise put off the rest for good.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct DeadlockSearch {
    /// The survey that is under way has it.
    sleepers: Option<Box<Sleepers>>,
    is_under_way: bool,
    next: Duration,
    retries: Retries,
    /// The process's, at the last survey.
    cpu_time: Option<Duration>,
}

#[derive(Default)]
struct Retries {
    next: Duration,
    interval: Duration,
}

/// When the surveys and searches so far will have been paid for. Each process waits for the debt that there was
/// after its own last turn, so they take turns.
#[derive(Default)]
pub struct SearchBudget {
    paid_at: Duration,
}

pub struct Searched {
    sleepers: Box<Sleepers>,
    cause: Option<(Worker, Tid)>,
    has_new_wait: bool,
    cost: Duration,
}

impl Retries {
    fn take_if_due(&mut self, now: Duration) -> bool {
        let is_due = now >= self.next;
        if is_due {
            self.interval = (2 * self.interval).clamp(FIRST_RETRY, LAST_RETRY);
            self.next = now + self.interval;
        }
        is_due
    }

    fn start_afresh(&mut self, now: Duration) {
        (self.next, self.interval) = (self.next.min(now + FIRST_RETRY), FIRST_RETRY);
    }
}

impl SearchBudget {
    /// Returns when the process that cost this may next be surveyed.
    fn charge(&mut self, cost: Duration, now: Duration) -> Duration {
        let credit = PARTS_OF_A_CORE * BURST;
        self.paid_at = (self.paid_at.max(now) + PARTS_OF_A_CORE * cost).min(now + credit + LONGEST_WAIT);
        self.paid_at.saturating_sub(credit)
    }
}

impl DeadlockSearch {
    pub fn start_if_due(
        &mut self,
        process: &Arc<Process>,
        now: CpuSample,
        symbols: &Arc<Symbols>,
        mailbox: &Mailbox,
    ) {
        // A process that has not run has the same waits as before.
        let has_news = self.cpu_time != Some(now.process)
            || self.sleepers.as_ref().is_some_and(|known| known.has_unsearched());
        if self.is_under_way || now.at < self.next || !has_news {
            return;
        }
        let mut sleepers = self.sleepers.take().unwrap_or_default();
        let is_retry = self.retries.take_if_due(now.at);
        if is_retry {
            sleepers.forget_searches();
        }
        (self.cpu_time, self.next) = (Some(now.process), now.at + INTERVAL);
        let (process, symbols) = (process.clone(), symbols.clone());
        let job = move || {
            let is_called_for = sleepers.survey(&process, &symbols);
            let cause = is_called_for.then(|| search(&process, &symbols)).flatten();
            let has_new_wait = is_called_for && !is_retry;
            let cost = clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Into::into);
            Request::Note(process, Note::Searched(Searched { sleepers, cause, has_new_wait, cost }))
        };
        self.is_under_way = mailbox.spawn("waits", job).is_ok();
    }

    pub fn finish(&mut self, searched: Searched, budget: &mut SearchBudget, now: Duration) -> Option<News> {
        (self.sleepers, self.is_under_way) = (Some(searched.sleepers), false);
        self.next = self.next.max(budget.charge(searched.cost + THREAD_COST, now));
        if searched.has_new_wait {
            self.retries.start_afresh(now);
        }
        searched.cause.map(|(worker, tid)| News::Deadlocked { worker, tid })
    }
}

fn search(process: &Process, symbols: &Symbols) -> Option<(Worker, Tid)> {
    let found = deadlock::find(&[process.pid()], symbols, false, Instant::now() + LONGEST_SEARCH);
    let mut causes =
        found.deadlocks.into_iter().filter(|(id, deadlock)| id.0 == process.pid() && deadlock.is_cause);
    causes.next().map(|((_, worker), deadlock)| (worker, deadlock.parties[0].tid))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_processes_share_one_budget_and_each_gets_its_turn() {
        let (mut budget, cost) = (SearchBudget::default(), Duration::from_micros(750));
        let (mut next, mut turns) = ([Duration::ZERO; 200], [0_u32; 200]);
        let end = Duration::from_secs(3600);
        for now in (0..36_000).map(|tick| end / 36_000 * tick) {
            for (next, turns) in next.iter_mut().zip(&mut turns).filter(|(next, _)| **next <= now) {
                (*next, *turns) = (budget.charge(cost, now).max(now + INTERVAL), *turns + 1);
            }
        }
        let spent = cost * turns.iter().sum::<u32>();
        assert!(spent <= end / PARTS_OF_A_CORE + 2 * BURST, "{spent:?}");
        assert!(turns.iter().all(|&turns| turns >= 90), "{turns:?}");
    }

    #[test]
    fn the_same_waits_are_searched_ever_more_seldom_and_a_new_one_soon() {
        let mut retries = Retries::default();
        let due_in = |retries: &mut Retries, seconds: std::ops::Range<u64>| -> Vec<u64> {
            seconds.filter(|&now| retries.take_if_due(Duration::from_secs(now))).collect()
        };
        assert_eq!(due_in(&mut retries, 0..1500), [0, 30, 90, 210, 450, 930, 1410]);
        retries.start_afresh(Duration::from_secs(1500));
        assert_eq!(due_in(&mut retries, 1500..1600), [1530, 1590]);
    }

    #[test]
    fn no_debt_puts_a_survey_off_for_long() {
        let now = Duration::from_secs(1000);
        assert_eq!(SearchBudget::default().charge(Duration::from_secs(100), now), now + LONGEST_WAIT);
    }
}
