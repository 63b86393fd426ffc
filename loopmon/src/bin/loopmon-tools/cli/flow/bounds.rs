//! `loopmon flow bounds`

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, bail};
use loopmon::cli::flow_bounds::{describe, learned};
use loopmon_flow::{Bound, Bounds, Model, Part, Source};
use serde_json::{Value, json};

use crate::cli::Globals;
use crate::cli::print::{self, Table, words};
use crate::model::{SCHEMA, exact_milliseconds};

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
