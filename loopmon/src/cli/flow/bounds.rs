//! `loopmon flow bounds`, and the bounds that a watch takes from a flow file.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use loopmon_flow::{Bound, Bounds, Model, Part, Source};
use serde_json::{Value, json};

use crate::cli::print::{self, Table, words};
use crate::cli::{Globals, history};
use crate::model::exact_milliseconds;
use crate::model::{BoundRule, SCHEMA, goes_by};
use crate::timing;

/// Of several builds, a trained one counts before an untrained one, and then the slowest. The store is
/// read only if a step has no stated time.
fn learned(globals: &Globals) -> impl Fn(&str) -> Option<Duration> {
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
    let (model, learned) = (super::read(file)?, learned(globals));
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

pub fn run(model: &Model, name: &str, globals: &Globals) -> Result<()> {
    let learned = learned(globals);
    let mut flows = Bounds::of(model, name, &learned)?.flows;
    let root = flows.remove(name).expect("it reaches itself");
    if let Bound::Unknown(_) = root.bound {
        bail!(
            "`{name}` has no bound yet: {}; state it under [times], or let a watch learn it",
            describe(&root.bound)
        );
    }
    if globals.json {
        let path: Vec<_> = root
            .critical_path
            .iter()
            .map(|(step, time)| json!({"step": **step, "ms": exact_milliseconds(*time)}))
            .collect();
        let calls: BTreeMap<_, _> = flows.iter().map(|(name, part)| (&**name, breakdown(part))).collect();
        let mut answer = breakdown(&root);
        (answer["schema"], answer["flow"], answer["calls"]) = (SCHEMA.into(), name.into(), json!(calls));
        (answer["critical_path"], answer["hangs_with"]) =
            (path.into(), root.hangs_with.iter().map(|step| &**step).collect());
        return Ok(print::json(&answer)?);
    }
    let out = &mut anstream::stdout().lock();
    match &root.bound {
        Bound::Time(_) => writeln!(out, "{name} takes {} at most.\n", describe(&root.bound)),
        _ => writeln!(out, "{name} has no bound: {}.\n", describe(&root.bound)),
    }?;
    let mut table = Table::new(["PART", "BOUND", "FROM"]).align_right(1..2);
    for (name, part) in std::iter::once((name, &root)).chain(flows.iter().map(|(name, part)| (&**name, part)))
    {
        add_rows(&mut table, part, &format!("{name} = "), 0);
    }
    table.write(out)?;
    let path: Vec<_> = root
        .critical_path
        .iter()
        .map(|(step, time)| format!("{step} ({})", words::millis(exact_milliseconds(*time))))
        .collect();
    let hanging: Vec<_> = root.hangs_with.iter().map(ToString::to_string).collect();
    for (title, items) in [("\nCritical path", path), ("It hangs if one of these does", hanging)] {
        if !items.is_empty() {
            writeln!(out, "{title}: {}", items.join(", "))?;
        }
    }
    Ok(())
}

fn breakdown(part: &Part) -> Value {
    let mut json = json!({"label": part.label});
    match &part.bound {
        Bound::Time(time) => json["bound_ms"] = exact_milliseconds(*time).into(),
        missing => json["unbounded"] = describe(missing).into(),
    }
    if let Some(source) = part.source {
        json["source"] = json!(source);
    }
    if !part.parts.is_empty() {
        json["parts"] = part.parts.iter().map(breakdown).collect();
    }
    json
}

fn add_rows(table: &mut Table<3>, part: &Part, prefix: &str, depth: usize) {
    let source = part.source.map_or("", |source| match source {
        Source::Stated => "[times]",
        Source::Learned => "a watch",
        Source::Flow => "its flow",
    });
    let bound = if matches!(part.bound, Bound::Time(_)) { describe(&part.bound) } else { "none".into() };
    table.row([format!("{}{prefix}{}", "  ".repeat(depth), part.label), bound, source.into()]);
    part.parts.iter().for_each(|inner| add_rows(table, inner, "", depth + 1));
}

fn describe(bound: &Bound) -> String {
    match bound {
        Bound::Time(time) => words::millis(exact_milliseconds(*time)),
        Bound::Unknown(steps) => {
            format!("no time is known for `{}`", Vec::from_iter(steps.iter().cloned()).join("`, `"))
        }
        Bound::Unbounded(why) => why.clone(),
    }
}
