//! The dissertation's Appendix B: a flow's time bound, from those of its parts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use crate::calls::Calls;
use crate::{Error, Flow, Model, Name, StepKind};

/// Ordered so that the largest of several is their maximum.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Time(Duration),
    /// These steps have no time.
    Unknown(BTreeSet<Name>),
    /// Why there is none.
    Unbounded(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Stated,
    Learned,
    /// From its own flow.
    Flow,
}

/// One operator or step of the breakdown.
#[derive(Clone, Debug)]
pub struct Part {
    pub label: String,
    pub bound: Bound,
    pub source: Option<Source>,
    pub parts: Vec<Part>,
    /// The steps that make up the bound, each with its share of it.
    pub critical_path: Vec<(Name, Duration)>,
    /// The steps whose hang would hang this.
    pub hangs_with: BTreeSet<Name>,
}

/// The breakdown of a flow, and of each that it calls.
pub struct Bounds<'a> {
    model: &'a Model,
    learned: &'a dyn Fn(&str) -> Option<Duration>,
    pub flows: BTreeMap<Name, Part>,
}

impl<'a> Bounds<'a> {
    pub fn of(
        model: &'a Model,
        root: &str,
        learned: &'a dyn Fn(&str) -> Option<Duration>,
    ) -> Result<Self, Error> {
        let mut bounds = Self { model, learned, flows: BTreeMap::new() };
        let awaited =
            Calls::where_step(model, |kind, _| matches!(kind, StepKind::Observable | StepKind::Hidden));
        for name in awaited.callees_first(root)? {
            let mut part = bounds.part(&model.flows[name]);
            if let Some(&time) = model.times.get(name) {
                (part.bound, part.source, part.critical_path) =
                    (Bound::Time(time), Some(Source::Stated), vec![(name.clone(), time)]);
            }
            bounds.flows.insert(name.clone(), part);
        }
        Ok(bounds)
    }

    fn part(&self, flow: &Flow) -> Part {
        let parts: Vec<Part> = flow.parts().iter().map(|part| self.part(part)).collect();
        let mut whole = Part::instant(flow.operator().into());
        whole.hangs_with = parts.iter().flat_map(|part| &part.hangs_with).cloned().collect();
        match flow {
            Flow::Step(kind, name) => return Part { label: flow.to_string(), ..self.step(*kind, name) },
            // The worst case is a failure at the last moment.
            Flow::Seq(_) | Flow::Undo(_) | Flow::Catch(_) => parts.iter().for_each(|part| whole.add(part, 1)),
            Flow::All(_) | Flow::Choice(_) => {
                // Every step that lacks a time is named, whichever branch it is in.
                let longest = parts.iter().rev().max_by_key(|part| &part.bound);
                let unknown = parts.iter().filter(|part| matches!(part.bound, Bound::Unknown(_)));
                longest.into_iter().chain(unknown).for_each(|part| whole.add(part, 1));
            }
            Flow::Race(_) => {
                parts.iter().min_by_key(|part| &part.bound).into_iter().for_each(|part| whole.add(part, 1));
                whole.hangs_with.retain(|step| parts.iter().all(|part| part.hangs_with.contains(step)));
            }
            Flow::Loop(Some(0), _) => whole = Part::instant("loop 0".into()),
            Flow::Loop(Some(count), _) => {
                whole.label = format!("loop {count}");
                whole.add(&parts[0], *count);
            }
            Flow::Loop(None, _) => whole.bound = Bound::Unbounded(format!("`{flow}` has no count")),
        }
        if !matches!(whole.bound, Bound::Time(_)) {
            whole.critical_path.clear();
        }
        Part { parts, ..whole }
    }

    fn step(&self, kind: StepKind, name: &Name) -> Part {
        let mut part = Part::instant(String::new());
        if matches!(kind, StepKind::Send | StepKind::Fault) {
            return part;
        }
        part.hangs_with.insert(name.clone());
        let stated = self.model.times.get(name).map(|&time| (time, Source::Stated));
        match (self.flows.get(name), stated.or_else(|| Some(((self.learned)(name)?, Source::Learned)))) {
            (Some(called), _) => {
                part.add(called, 1);
                part.hangs_with.extend(called.hangs_with.iter().cloned());
                part.source = Some(if stated.is_some() { Source::Stated } else { Source::Flow });
            }
            (None, Some((time, source))) => {
                (part.bound, part.source, part.critical_path) =
                    (Bound::Time(time), Some(source), vec![(name.clone(), time)]);
            }
            (None, None) => part.bound = Bound::Unknown([name.clone()].into()),
        }
        part
    }
}

impl Part {
    fn instant(label: String) -> Self {
        let (parts, critical_path, hangs_with) = Default::default();
        Self { label, bound: Bound::Time(Duration::ZERO), source: None, parts, critical_path, hangs_with }
    }

    fn add(&mut self, next: &Self, times: u32) {
        self.bound = match (&self.bound, &next.bound) {
            (Bound::Time(own), Bound::Time(time)) => {
                let sum = time.checked_mul(times).and_then(|time| time.checked_add(*own));
                sum.map_or(Bound::Unbounded("its bound is too large to count".into()), Bound::Time)
            }
            (Bound::Unknown(own), Bound::Unknown(others)) => Bound::Unknown(own | others),
            (own, other) => own.max(other).clone(),
        };
        for (step, time) in &next.critical_path {
            let time = time.saturating_mul(times);
            match self.critical_path.iter_mut().find(|(known, _)| known == step) {
                Some((_, share)) => *share = share.saturating_add(time),
                None => self.critical_path.push((step.clone(), time)),
            }
        }
    }
}
