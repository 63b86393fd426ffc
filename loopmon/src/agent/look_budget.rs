//! How much CPU the looks may take, and whose turn it is.

use std::time::Duration;

const MOST_LOOKS_AT_ONCE: usize = 32;
/// Leaves room for urgent looks when an outage has made every call overdue.
const MOST_BESIDE_A_ROUTINE_LOOK: usize = 4;
/// Also the longest that a flow of urgent looks can put a routine one off.
const DEEPEST_DEBT: Duration = Duration::from_secs(20);
/// Enough for a second look at a napper that the first did not catch awake.
const HUNCH_CREDIT: Duration = Duration::from_secs(240);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A first look or a confirmation, which waits for no budget.
    Urgent,
    Routine,
    /// Only the anomaly score speaks for it.
    Hunch,
}

impl Urgency {
    pub fn replica_time(self) -> Duration {
        Duration::from_secs(if self == Self::Hunch { 2 } else { 5 })
    }
}

#[derive(Default)]
pub struct LookBudget {
    running: usize,
    /// When the looks of each kind so far will have been paid for.
    urgent_paid_at: Duration,
    routine_paid_at: Duration,
    hunches_paid_at: Duration,
    /// When the longest-waiting routine look fell due, of those refused in the last round and in this one.
    first_in_line: Option<Duration>,
    first_refused: Option<Duration>,
}

impl LookBudget {
    /// In a round, every suspect that wants a look asks once.
    pub fn begin_round(&mut self) {
        self.first_in_line = self.first_refused.take();
    }

    pub fn admits(&mut self, urgency: Urgency, due: Duration, now: Duration) -> bool {
        match urgency {
            Urgency::Urgent => self.running < MOST_LOOKS_AT_ONCE,
            Urgency::Hunch => self.running == 0 && now + HUNCH_CREDIT >= self.hunches_paid_at,
            Urgency::Routine => {
                let is_admitted = self.running < MOST_BESIDE_A_ROUTINE_LOOK
                    && now >= self.routine_paid_at
                    && now >= self.urgent_paid_at.min(due + DEEPEST_DEBT)
                    && self.first_in_line.is_none_or(|first| due <= first);
                if !is_admitted {
                    self.first_refused = Some(self.first_refused.map_or(due, |first| first.min(due)));
                }
                is_admitted
            }
        }
    }

    pub fn start(&mut self) {
        self.running += 1;
    }

    pub fn finish(&mut self, urgency: Urgency, cost: Duration, now: Duration) {
        self.running -= 1;
        let (paid_at, parts_of_a_core, deepest_debt) = match urgency {
            Urgency::Urgent => (&mut self.urgent_paid_at, 10, DEEPEST_DEBT),
            Urgency::Routine => (&mut self.routine_paid_at, 10, DEEPEST_DEBT),
            Urgency::Hunch => (&mut self.hunches_paid_at, 200, Duration::from_secs(600)),
        };
        *paid_at = (now.max(*paid_at) + parts_of_a_core * cost).min(now + deepest_debt);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn look(budget: &mut LookBudget, urgency: Urgency, due: Duration, now: Duration) -> bool {
        let is_admitted = budget.admits(urgency, due, now);
        if is_admitted {
            budget.start();
            budget.finish(urgency, SECOND, now);
        }
        is_admitted
    }

    #[test]
    fn a_flow_of_urgent_looks_puts_a_routine_one_off_for_twenty_seconds_at_most() {
        let (mut budget, mut looked_at) = (LookBudget::default(), vec![Duration::ZERO]);
        for now in (0..70).map(|round| round * SECOND) {
            budget.begin_round();
            assert!(look(&mut budget, Urgency::Urgent, now, now));
            if look(&mut budget, Urgency::Routine, *looked_at.last().unwrap(), now) {
                looked_at.push(now);
            }
        }
        assert_eq!(looked_at, [0, 20, 40, 60].map(Duration::from_secs));
    }

    #[test]
    fn suspects_take_turns_when_the_budget_is_short() {
        let (mut budget, mut suspects) = (LookBudget::default(), [(Duration::ZERO, 0); 10]);
        for now in (0..300).map(|round| round * SECOND) {
            budget.begin_round();
            for (due, looks) in &mut suspects {
                if look(&mut budget, Urgency::Routine, *due, now) {
                    (*due, *looks) = (now + SECOND, *looks + 1);
                }
            }
        }
        assert_eq!(suspects.map(|(_, looks)| looks), [3; 10]);
    }

    #[test]
    fn one_that_leaves_the_line_does_not_hold_it_up() {
        let mut budget = LookBudget::default();
        assert!(look(&mut budget, Urgency::Routine, Duration::ZERO, SECOND));
        assert!(!budget.admits(Urgency::Routine, Duration::ZERO, SECOND));
        let rounds = [(); 2].map(|()| {
            budget.begin_round();
            budget.admits(Urgency::Routine, SECOND, 60 * SECOND)
        });
        assert_eq!(rounds, [false, true]);
    }
}
