//! The tracker's slow chores: saving, pruning, and making up for what the probes dropped.

use std::time::{Duration, SystemTime};

use super::Tracker;
use crate::process::monotonic_now;

const SAVE_INTERVAL: Duration = Duration::from_secs(5);
/// For a process that came into a cgroup by `clone3`, which no tracepoint tells.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);

pub struct Upkeep {
    next_save: Duration,
    next_sweep: Duration,
    next_prune: Duration,
    /// Only a daemon prunes.
    retention: Option<Duration>,
    /// Both clocks at the start.
    epoch: (SystemTime, Duration),
    dropped_calls: u64,
    dropped_life_events: u64,
}

impl Upkeep {
    pub fn new(now: Duration) -> Self {
        Self {
            next_save: now + SAVE_INTERVAL,
            next_sweep: now + SWEEP_INTERVAL,
            next_prune: now,
            retention: None,
            epoch: (SystemTime::now(), now),
            dropped_calls: 0,
            dropped_life_events: 0,
        }
    }
}

impl Tracker {
    pub fn set_retention(&mut self, retention: Duration) {
        self.upkeep.retention = Some(retention);
        self.prune(monotonic_now());
    }

    pub(super) fn do_upkeep(&mut self, now: Duration) {
        if now < self.upkeep.next_save {
            return;
        }
        self.upkeep.next_save = now + SAVE_INTERVAL;
        self.save();
        self.pass_on_attachments();
        let dropped = self.services.probes.failures.dropped_life_events();
        let has_dropped = dropped > std::mem::replace(&mut self.upkeep.dropped_life_events, dropped);
        let is_standing = self.watches.values().any(|watch| watch.spec.target.is_standing());
        if has_dropped || is_standing && now >= self.upkeep.next_sweep {
            self.upkeep.next_sweep = now + SWEEP_INTERVAL;
            self.place_all();
        }
        for watched in self.processes.values_mut() {
            watched.set_interest(self.watches[&watched.watch].interest(), &mut self.services);
        }
        self.services.probes.traffic.keep_processes(|pid| self.processes.contains_key(&pid));
        crate::probe::exchanges::keep_processes(|pid| self.processes.contains_key(&pid));
        self.watches.values().for_each(|watch| watch.catalogue.forget_unused());
        if now >= self.upkeep.next_prune {
            self.prune(now);
        }
    }

    pub(super) fn save(&mut self) {
        self.services.store.save_statistics(self.services.timings.unsaved(monotonic_now()));
        self.services.timings.mark_saved();
        let failures = self.services.probes.failures.take_warnings();
        for warning in crate::inspect::refusals::take_untold().into_iter().chain(failures) {
            self.services.outbox.warning(warning);
        }
        let calls = self.services.probes.failures.dropped_calls();
        // At each doubling, so that a lasting flood is not a flood of warnings as well.
        if calls > 2 * self.upkeep.dropped_calls {
            self.upkeep.dropped_calls = calls;
            self.services
                .outbox
                .warning(format!("{calls} calls so far went untimed: the probes' buffers were full"));
        }
    }

    fn prune(&mut self, now: Duration) {
        self.upkeep.next_prune = now + PRUNE_INTERVAL;
        // A clock that is stepped forward must not age the history.
        let time = SystemTime::now().min(self.upkeep.epoch.0 + (now - self.upkeep.epoch.1));
        if let Some(before) = self.upkeep.retention.and_then(|retention| time.checked_sub(retention)) {
            self.services.store.prune(before);
        }
    }
}
