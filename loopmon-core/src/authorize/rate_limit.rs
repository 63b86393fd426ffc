//! Stops a restart storm, in which each new worker takes the same input and loops in its turn.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use crate::model::{Incident, Pid, Target, WatchSpec};

/// Far more than any rate limit that limits anything.
const MOST_REMEMBERED: usize = 100_000;

/// An action that a policy took. It outlives its watch, so that neither a reload nor a restart forgets it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PastAction {
    pub pid: Pid,
    pub watch: String,
    pub target: Option<Target>,
    pub time: SystemTime,
}

impl PastAction {
    /// `None` unless the incident was acted on by its policy.
    pub fn of(incident: &Incident) -> Option<Self> {
        let first = incident.signals.first()?;
        let trail = incident.trail.as_ref().filter(|trail| !trail.is_ordered)?;
        let after = Duration::try_from_secs_f64(first.at_ms / 1e3).unwrap_or_default();
        let time = incident.opened.checked_add(after)?;
        Some(Self { pid: incident.pid, watch: incident.watch.clone(), target: trail.target.clone(), time })
    }
}

#[derive(Debug)]
struct Entry {
    watch: String,
    target: Option<Target>,
    /// The action was `age` old when the monotonic clock read `noted`. It may be older than the boot.
    noted: Duration,
    age: Duration,
}

#[derive(Debug, Default)]
pub struct ActionLog(VecDeque<Entry>);

impl ActionLog {
    pub fn has_room(&self, watch: &WatchSpec, now: Duration) -> Result<(), String> {
        let limit = watch.policy.rate_limit;
        let counts = |entry: &&Entry| {
            (entry.watch == watch.name || entry.target.as_ref() == Some(&watch.target))
                && now - entry.noted + entry.age < limit.window
        };
        if self.0.iter().filter(counts).count() < limit.actions {
            return Ok(());
        }
        let window = humantime::format_duration(limit.window);
        Err(format!("the watch has reached its rate limit of {} in {window}", limit.actions))
    }

    /// Counts an action from the moment of its permit, so that several in flight cannot share one place.
    pub fn add(&mut self, watch: &WatchSpec, now: Duration) {
        let (watch, target) = (watch.name.clone(), Some(watch.target.clone()));
        self.push(Entry { watch, target, noted: now, age: Duration::ZERO });
    }

    /// Takes back an action that was added at `noted` by the watch of that name.
    pub fn remove(&mut self, watch: &str, noted: Duration) {
        let is_it = |entry: &Entry| entry.noted == noted && entry.age.is_zero() && entry.watch == watch;
        self.0.iter().rposition(is_it).map(|index| self.0.remove(index));
    }

    /// The loops of one process share one action, and each of their incidents records it.
    pub fn restore(&mut self, mut actions: Vec<PastAction>, now: Duration, wall: SystemTime) {
        actions.sort_by_key(|action| (action.pid, action.time));
        actions.dedup_by(|later, earlier| {
            later.pid == earlier.pid && later.time < earlier.time + Duration::from_millis(100)
        });
        for PastAction { watch, target, time, .. } in actions {
            self.push(Entry {
                watch,
                target,
                noted: now,
                age: wall.duration_since(time).unwrap_or_default(),
            });
        }
    }

    fn push(&mut self, entry: Entry) {
        if self.0.len() == MOST_REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back(entry);
    }
}
