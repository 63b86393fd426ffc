//! One watch's routes, and what has been learned of each.

use loopmon_requests::{Answered, Request, Routes};

use crate::model::{BoundRule, CallStatistics, FunctionId, FunctionKey, RouteStatus, exact_milliseconds};
use crate::timing::Timings;

/// A scan for paths that do not exist must make no routes, and a failure may have been a hang's timeout.
fn is_sample(status: u16) -> bool {
    ![400, 404, 405].contains(&status) && status < 500
}

#[derive(Default)]
pub struct WatchRoutes {
    routes: Routes<FunctionId>,
    /// It is used again for each request.
    name: String,
}

impl WatchRoutes {
    pub fn restore(&mut self, key: FunctionKey, stored: CallStatistics, timings: &mut Timings) {
        self.routes.add(&key.function.clone(), timings.register(key, Some(stored)));
    }

    pub fn learn(&mut self, answered: &Answered, watch: &str, timings: &mut Timings) {
        if !answered.status.is_none_or(is_sample) {
            return;
        }
        self.routes.name(&answered.request, &mut self.name);
        let id = self.routes.get(&self.name).copied().unwrap_or_else(|| {
            let id = timings.register(FunctionKey::of_watch(watch, FunctionKey::ROUTE, &self.name), None);
            self.routes.add(&self.name, id);
            id
        });
        timings.record(id, answered.at.saturating_sub(answered.request.read.at));
        answered.cpu.inspect(|&cpu| timings.record_cpu(id, cpu));
    }

    /// It has no id until one of its kind has been answered.
    pub fn of(&self, request: &Request) -> (String, Option<FunctionId>) {
        let mut name = String::new();
        self.routes.name(request, &mut name);
        let id = self.routes.get(&name).copied();
        (name, id)
    }

    pub fn status(&self, rule: BoundRule, timings: &Timings) -> Vec<RouteStatus> {
        let status = |(route, &id): (&str, &FunctionId)| RouteStatus {
            route: route.into(),
            calls: timings.statistics(id).calls(),
            bound_ms: exact_milliseconds(timings.bound(id, rule)),
        };
        let mut all: Vec<_> = self.routes.all().map(status).collect();
        all.sort_by(|a, b| a.route.cmp(&b.route));
        all
    }
}
