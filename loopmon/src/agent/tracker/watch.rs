//! One watch: its target, its policy, and what its processes share.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use loopmon_core::Input;

use super::Services;
use super::catalogue::Catalogue;
use super::routes::WatchRoutes;
use crate::model::{FunctionKey, Origin, Target, WatchId, WatchSpec};
use crate::probe::Interest;
use crate::process::Selector;

/// A master may fork this many workers at once, and each is probed within a millisecond.
const PROMPT_FORKS_AT_ONCE: u32 = 256;
/// Past that, one in this time is. The rest are adopted if they last.
const PROMPT_FORK_INTERVAL: Duration = Duration::from_millis(250);

pub struct Watch {
    pub spec: WatchSpec,
    pub origin: Origin,
    pub selector: Selector,
    pub catalogue: Arc<Catalogue>,
    pub routes: WatchRoutes,
    /// Each is given once, however many workers it is true of.
    warnings: HashSet<String>,
    forks_paid_at: Duration,
}

impl Watch {
    pub fn new(spec: WatchSpec, origin: Origin, catalogue: Arc<Catalogue>) -> Self {
        Self {
            selector: Selector::new(&spec.target),
            spec,
            origin,
            catalogue,
            routes: WatchRoutes::default(),
            warnings: HashSet::new(),
            forks_paid_at: Duration::ZERO,
        }
    }

    /// For the supervisor, at its start and after each change.
    pub(super) fn announce(&self, id: WatchId, services: &mut Services) {
        services.outbox.input(Input::Watch { id, spec: Box::new(self.spec.clone()), origin: self.origin });
    }

    /// Takes up what earlier watches of its name have learned of its routes and places.
    pub(super) fn recall(&mut self, services: &mut Services) {
        let stored = services.store.statistics_of_watch(&self.spec.name).into_iter();
        let (routes, places): (Vec<_>, _) = stored.partition(|(key, _)| key.build == FunctionKey::ROUTE);
        routes.into_iter().for_each(|(key, stored)| self.routes.restore(key, stored, &mut services.timings));
        services.outbox.input(Input::Places(places));
    }

    pub fn interest(&self) -> Interest {
        Interest { is_urgent: self.is_prompt(), times_requests: self.spec.policy.requests }
    }

    /// A watch of the whole host reads a process's files only once it is CPU-bound.
    pub fn is_prompt(&self) -> bool {
        self.spec.target != Target::Host
    }

    pub fn admits_prompt_fork(&mut self, now: Duration) -> bool {
        let paid_at = self.forks_paid_at.max(now) + PROMPT_FORK_INTERVAL;
        let is_admitted = self.is_prompt() && paid_at <= now + PROMPT_FORKS_AT_ONCE * PROMPT_FORK_INTERVAL;
        if is_admitted {
            self.forks_paid_at = paid_at;
        }
        is_admitted
    }

    pub(super) fn warn(&mut self, services: &mut Services, warning: String) {
        const MOST_WARNINGS: usize = 1000;
        if self.warnings.len() < MOST_WARNINGS && self.warnings.insert(warning.clone()) {
            services.outbox.warning(warning);
        }
    }
}
