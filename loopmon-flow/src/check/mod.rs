//! Chen's checks: of who invokes whom, of what is invoked together, and of the order.

mod conversation;
mod formula;
mod property;
mod replace;
mod temporal;
mod twins;

use std::collections::BTreeSet;

pub use property::Property;
pub use replace::check_replacement;
use serde::Serialize;
pub use twins::diagnosability;

use crate::calls::Calls;
use crate::graph::Graph;
use crate::semantics::CallsSeen;
use crate::{Error, Flow, Model, Name, StepKind, unknown};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Holds,
    Fails,
    /// It is worth knowing, and is no failure.
    Note,
    /// It is past a limit, or the flow has no end.
    Unchecked,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub name: String,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// A run, or a cycle of calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counterexample: Option<Vec<String>>,
    /// The steps that then repeat for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeating: Option<Vec<String>>,
}

impl Finding {
    fn holds() -> Self {
        let (kind, name, detail, counterexample, repeating) = Default::default();
        Self { kind, name, outcome: Outcome::Holds, detail, counterexample, repeating }
    }

    fn fails(detail: impl Into<String>, counterexample: Option<Vec<String>>) -> Self {
        Self { outcome: Outcome::Fails, detail: detail.into(), counterexample, ..Self::holds() }
    }

    fn of(kind: &'static str, name: impl ToString, checked: Result<Self, Error>) -> Self {
        let unchecked =
            |why: Error| Self { outcome: Outcome::Unchecked, ..Self::fails(why.to_string(), None) };
        Self { kind, name: name.to_string(), ..checked.unwrap_or_else(unchecked) }
    }

    fn into_note(self) -> Self {
        Self { outcome: if self.outcome == Outcome::Holds { Outcome::Holds } else { Outcome::Note }, ..self }
    }
}

pub fn check(model: &Model) -> Vec<Finding> {
    let (calls, mut findings) = (Calls::of(model), Vec::new());
    let cycles = calls.cycles();
    findings.extend(
        cycles
            .iter()
            .map(|cycle| Finding::of("no_mutual_invocation", &cycle[0], Ok(invoke_each_other(cycle)))),
    );
    findings.extend(
        cycles.is_empty().then(|| Finding::of("no_mutual_invocation", "every flow", Ok(Finding::holds()))),
    );

    for (index, one) in model.services.iter().enumerate() {
        for other in model.services.iter().skip(index + 1) {
            let name = format!("{} and {}", one.0, other.0);
            findings.push(Finding::of("compatible", name, Ok(compatibility(model, one.1, other.1))));
        }
    }
    let is_fault = |(kind, _): (StepKind, &Name)| kind == StepKind::Fault;
    let can_fail = |flow: &Flow| {
        let called = flow.steps().flat_map(|(_, name)| calls.reached_from(name)).flatten();
        flow.steps().any(is_fault) || called.into_iter().any(|name| model.flows[name].steps().any(is_fault))
    };
    let has_faults = model.flows.values().any(|flow| flow.steps().any(is_fault));
    for (name, flow) in &model.flows {
        if has_faults && can_fail(flow) {
            findings.push(diagnosability(model, name).into_note());
        }
        for guarded in flow.walk().filter(|part| matches!(part, Flow::Catch(pair) if !can_fail(&pair[0]))) {
            findings.push(note(
                name,
                format!("the handler of `{guarded}` never runs, since no `fault` is inside it"),
            ));
        }
    }
    let names = model.names();
    let strays = model.times.keys().filter(|name| !names.contains(*name));
    findings.extend(
        strays.map(|name| note(name, format!("it has a time, but {}", unknown("step", name, &names)))),
    );
    findings.extend(
        model
            .properties
            .iter()
            .map(|(name, property)| Finding::of("property", name, decide(model, property))),
    );
    findings
}

fn note(name: &str, detail: String) -> Finding {
    Finding::of("unused", name, Ok(Finding::fails(detail, None).into_note()))
}

fn invoke_each_other(cycle: &[Name]) -> Finding {
    Finding::fails(
        format!("mutual invocation: {}", cycle.join(" → ")),
        Some(cycle.iter().map(Name::to_string).collect()),
    )
}

/// Neither provides a name of the other's, and together they have no cycle of calls.
fn compatibility(model: &Model, one: &[Name], other: &[Name]) -> Finding {
    if let Some(shared) = one.iter().find(|name| other.contains(name)) {
        return Finding::fails(format!("both provide `{shared}`"), None);
    }
    let elsewhere: BTreeSet<&Name> = model
        .services
        .values()
        .flatten()
        .filter(|name| !one.contains(name) && !other.contains(name))
        .collect();
    let cycles =
        Calls::where_step(model, |kind, name| kind != StepKind::Fault && !elsewhere.contains(name)).cycles();
    let joins_them =
        |cycle: &&Vec<Name>| [one, other].iter().all(|names| cycle.iter().any(|name| names.contains(name)));
    cycles.iter().find(joins_them).map_or(Finding::holds(), |cycle| invoke_each_other(cycle))
}

fn decide(model: &Model, property: &Property) -> Result<Finding, Error> {
    let graph = |flow| Graph::new(model, flow, CallsSeen::AtStart);
    match property {
        Property::Temporal(flow, formula) => temporal::check(&mut graph(flow)?, formula),
        Property::Conversation(flow, quantifier, names) => {
            conversation::check(&mut graph(flow)?, *quantifier, names)
        }
        Property::Diagnosable(flow) => Ok(diagnosability(model, flow)),
        Property::Replaces { new, old } => replace::check_flow(model, new, old),
    }
}
