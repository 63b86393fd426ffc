//! The bounds that a watch takes from a flow file. `loopmon flow` reads and bounds its files in the same way.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use loopmon_flow::{Bound, Bounds, Model};

use super::print::{self, words};
use super::{Globals, history};
use crate::model::{BoundRule, exact_milliseconds, goes_by};
use crate::{files, timing};

pub fn read(path: &Path) -> Result<Model> {
    Model::parse(&text_of(path)?).with_context(|| path.display().to_string())
}

pub fn text_of(path: &Path) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&files::read(path, 4)?).0.into_owned())
}

/// Of several builds, a trained one counts before an untrained one, and then the slowest. The store is
/// read only if a step has no stated time.
pub fn learned(globals: &Globals) -> impl Fn(&str) -> Option<Duration> {
    let all = LazyCell::new(|| {
        history::statistics(globals)
            .inspect_err(|why| print::warning(&format!("{why:#}")))
            .unwrap_or_default()
    });
    move |name| {
        let rows = all.iter().filter(|(key, _)| goes_by(&key.function, name));
        rows.map(|(_, calls)| (timing::is_trained(calls), timing::bound(calls, BoundRule::Auto)))
            .max()
            .map(|(_, bound)| bound)
    }
}

/// For each flow that has a bound, and each stated time.
pub fn first_bounds(file: &Path, globals: &Globals) -> Result<BTreeMap<String, Duration>> {
    let (model, learned) = (read(file)?, learned(globals));
    let mut bounds: BTreeMap<_, _> =
        model.times.iter().map(|(name, &time)| (name.to_string(), time)).collect();
    for name in model.flows.keys() {
        match &Bounds::of(&model, name, &learned)?.flows[name].bound {
            Bound::Time(time) => drop(bounds.insert(name.to_string(), *time)),
            missing => print::warning(&format!("`{name}` has no bound to start from: {}", describe(missing))),
        }
    }
    Ok(bounds)
}

pub fn describe(bound: &Bound) -> String {
    match bound {
        Bound::Time(time) => words::millis(exact_milliseconds(*time)),
        Bound::Unknown(steps) => {
            format!("no time is known for `{}`", Vec::from_iter(steps.iter().cloned()).join("`, `"))
        }
        Bound::Unbounded(why) => why.clone(),
    }
}
