//! What all the looks together may cost, and whose turn it is.
//!
//! Looks spend ahead of their share of a core, and time pays the debt off. The deeper the debt, the more
//! pressing a look must be to start, and the less it may search a thread that shows no sign of a loop.

use std::time::Duration;

use crate::model::Effort;

/// The CPU that first looks may take ahead of their share: in all, and without finding a loop.
const BURST: Duration = Duration::from_secs(12);
const FRUITLESS_BURST: Duration = Duration::from_secs(3);
/// A first look is a full one if it is the only one, and no more than this is owed.
const SMALL_DEBT: Duration = Duration::from_secs(1);
/// Any other searches for its part of what is left of the burst, within these limits.
const SHORTEST_SEARCH: Duration = Duration::from_millis(100);
const LONGEST_SHARED_SEARCH: Duration = Duration::from_millis(1500);
/// Most loops show within this much of a search, for which a first look competes as an equal.
const HEAD_START: Duration = Duration::from_millis(300);
const ROUTINE_SEARCH: Duration = Duration::from_millis(2500);
/// A routine look that has waited this long behind other looks gets a part of the share to itself.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const ROUTINE_PART: f64 = 0.25;
const LATE_SEARCH: Duration = Duration::from_millis(750);
/// The part of the share that goes to threads which only the anomaly score speaks against, and their burst.
/// That is enough for a second look at a napper that the first did not catch awake.
const ANOMALY_PART: f64 = 0.05;
const ANOMALY_BURST: Duration = Duration::from_millis(1200);
const ANOMALY_TIME: Duration = Duration::from_secs(2);
/// The same for the looks that open and close the incidents of stalls. They stop short of the first looks' burst.
const STALL_PART: f64 = 0.2;
const STALL_BURST: Duration = Duration::from_secs(2);
const MOST_DEBT_FOR_STALLS: Duration = Duration::from_secs(8);
/// What a look needs at the least.
const LEAST_MEMORY: u64 = 12_000_000;
const MOST_LOOKS_AT_ONCE: usize = 32;

/// The limits of all inspection together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    /// In percent of one core. Infinite for no limit.
    pub cpu_percent: f64,
    /// In bytes.
    pub memory: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { cpu_percent: 10.0, memory: 256_000_000 }
    }
}

/// The most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// An action, or an incident's outcome, rests on it.
    Decisive,
    /// The first at a suspect, or at a new call of one.
    First,
    Routine,
    /// It will open or close a stall's incident, and is a routine look that need not wait for its turn.
    Stall,
    /// Only the anomaly score speaks for it.
    Anomaly,
}

/// What is known of a suspect when its look starts.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub priority: Priority,
    /// Its incident is a loop or a timeout.
    pub has_incident: bool,
    /// It has a stall's incident or an order, for which samples are enough.
    pub is_without_loop: bool,
    pub is_known_healthy: bool,
    /// The first looks that are due, this one included.
    pub first_looks: usize,
    /// A stall will be acted on as soon as a loop, so a long search for one would only put the action off.
    pub is_hurried: bool,
}

/// CPU time that has been spent ahead of a share of one core.
#[derive(Clone, Copy, Debug, Default)]
struct Debt {
    paid_at: Duration,
}

impl Debt {
    fn add(&mut self, cost: Duration, share: f64, now: Duration) {
        self.paid_at = self.paid_at.max(now) + cost.div_f64(share);
    }

    fn owed(self, share: f64, now: Duration) -> Duration {
        Duration::try_from_secs_f64(self.paid_at.saturating_sub(now).as_secs_f64() * share)
            .unwrap_or_default()
    }

    /// When no more than `allowed` is owed.
    fn within(self, allowed: Duration, share: f64) -> Duration {
        self.paid_at.saturating_sub(allowed.div_f64(share))
    }
}

/// What the looks so far have cost.
#[derive(Debug, Default)]
pub struct Account {
    pub budget: Budget,
    running: usize,
    running_routine: usize,
    running_stall: usize,
    /// What the looks that are under way may yet spend on searching.
    promised: Duration,
    all: Debt,
    /// Of the first looks that found no loop.
    fruitless: Debt,
    routine: Debt,
    stall: Debt,
    anomaly: Debt,
}

impl Account {
    /// When a look that fell due at `due` may start. `None` until one that is under way has ended.
    pub fn admits_at(&self, priority: Priority, due: Duration) -> Option<Duration> {
        let share = self.share();
        let most = ((self.budget.memory / LEAST_MEMORY) as usize).clamp(1, MOST_LOOKS_AT_ONCE);
        let at = match priority {
            _ if self.running >= most => return None,
            Priority::Decisive => self.all.within(2 * BURST, share),
            // Decisive looks can keep the debt deep for good, and routine ones must not be served in its place.
            Priority::First => {
                let late =
                    (self.running == 0).then(|| self.routine.paid_at.max(due.saturating_add(LONGEST_WAIT)));
                let solvent = self.all.within(BURST, share).min(late.unwrap_or(Duration::MAX));
                solvent.max(self.fruitless.within(FRUITLESS_BURST, self.first_share()))
            }
            Priority::Routine if self.running_routine > 0 => return None,
            Priority::Routine => self
                .all
                .within(SMALL_DEBT, share)
                .min(self.routine.paid_at.max(due.saturating_add(LONGEST_WAIT))),
            Priority::Stall if self.running_stall > 0 => return None,
            Priority::Stall => {
                let own = self.stall.within(STALL_BURST, STALL_PART * share);
                self.all.within(SMALL_DEBT, share).min(own.max(self.all.within(MOST_DEBT_FOR_STALLS, share)))
            }
            Priority::Anomaly if self.running > 0 => return None,
            Priority::Anomaly => self.anomaly.within(ANOMALY_BURST, ANOMALY_PART * share),
        };
        Some(at.max(due))
    }

    pub fn start(&mut self, need: Need, longest_search: Duration, now: Duration) -> Effort {
        let is_in_debt = now < self.all.within(SMALL_DEBT, self.share());
        let search = |search_time: Duration, yields_after| Effort {
            search_time: search_time.min(longest_search),
            yields_after: Some(yields_after),
            ..Effort::FULL
        };
        let effort = match need.priority {
            _ if need.has_incident => Effort::FULL,
            _ if need.is_hurried => search(HEAD_START, HEAD_START),
            Priority::Decisive if need.is_without_loop => search(LATE_SEARCH, HEAD_START),
            Priority::Decisive => Effort::FULL,
            Priority::First if need.first_looks == 1 && self.running == 0 && !is_in_debt => {
                search(Effort::FULL.search_time, HEAD_START)
            }
            Priority::First if self.share().is_infinite() => search(Effort::FULL.search_time, HEAD_START),
            Priority::First => {
                let spent = self.fruitless.owed(self.first_share(), now) + self.promised;
                let part = FRUITLESS_BURST.saturating_sub(spent) / (1 + need.first_looks as u32);
                search(part.clamp(SHORTEST_SEARCH, LONGEST_SHARED_SEARCH), HEAD_START)
            }
            Priority::Routine | Priority::Stall if need.is_known_healthy => {
                search(SHORTEST_SEARCH, Duration::ZERO)
            }
            Priority::Routine | Priority::Stall => {
                search(if is_in_debt { LATE_SEARCH } else { ROUTINE_SEARCH }, Duration::ZERO)
            }
            Priority::Anomaly => Effort { replica_time: ANOMALY_TIME, ..search(ANOMALY_TIME, HEAD_START) },
        };
        self.running += 1;
        self.running_routine += usize::from(need.priority == Priority::Routine);
        self.running_stall += usize::from(need.priority == Priority::Stall);
        self.promised += effort.search_time.min(LATE_SEARCH);
        effort
    }

    pub fn finish(
        &mut self,
        priority: Priority,
        effort: Effort,
        cost: Duration,
        found_loop: bool,
        now: Duration,
    ) {
        let (share, first_share) = (self.share(), self.first_share());
        self.running -= 1;
        self.running_routine -= usize::from(priority == Priority::Routine);
        self.running_stall -= usize::from(priority == Priority::Stall);
        self.promised -= effort.search_time.min(LATE_SEARCH);
        if priority == Priority::First && now < self.all.within(BURST, share) {
            self.routine.add(cost, ROUTINE_PART * share, now);
        }
        self.all.add(cost, share, now);
        match priority {
            // A full look must not use up the burst, or the hang that follows a slow request would wait.
            Priority::First if !found_loop && effort.is_thorough() => {
                self.fruitless.add(cost.min(LATE_SEARCH), first_share, now);
            }
            Priority::First if !found_loop => self.fruitless.add(cost, first_share, now),
            Priority::Routine => self.routine.add(cost, ROUTINE_PART * share, now),
            Priority::Stall => self.stall.add(cost, STALL_PART * share, now),
            Priority::Anomaly => self.anomaly.add(cost, ANOMALY_PART * share, now),
            Priority::Decisive | Priority::First => {}
        }
    }

    fn share(&self) -> f64 {
        self.budget.cpu_percent / 100.0
    }

    fn first_share(&self) -> f64 {
        (1.0 - ROUTINE_PART - ANOMALY_PART) * self.share()
    }
}
