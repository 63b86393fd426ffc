//! `loopmon flow import`, `export` and `graph`

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use loopmon_flow::{Model, Notation, draw};
use serde_json::json;

use crate::cli::{Globals, print};
use crate::model::SCHEMA;

const MOST_FILES: usize = 1000;

pub fn import(files: &[PathBuf], globals: &Globals) -> Result<()> {
    let (mut model, mut seen, mut absent) = (Model::default(), HashSet::new(), Vec::new());
    let mut pending = VecDeque::from_iter(files.iter().cloned());
    while let Some(path) = pending.pop_front() {
        if !seen.insert(path.canonicalize().unwrap_or(path.clone())) {
            continue;
        }
        ensure!(seen.len() <= MOST_FILES, "an import takes {MOST_FILES} files at most");
        let name = path.display();
        let imported = loopmon_flow::import(&super::text_of(&path)?).with_context(|| name.to_string())?;
        imported.warnings.iter().for_each(|warning| print::warning(&format!("{name}: {warning}")));
        for (flow_name, flow) in imported.model.flows {
            let earlier = model.flows.insert(flow_name.clone(), flow.clone());
            ensure!(
                earlier.is_none_or(|earlier| earlier == flow),
                "{name} has another flow for `{flow_name}` than an earlier file"
            );
        }
        model.times.extend(imported.model.times);
        for (step, location) in imported.references {
            // Nothing is fetched. A copy beside this file stands in for a URL.
            let local = if location.contains("://") {
                location.rsplit('/').next().unwrap_or_default()
            } else {
                &location
            };
            match Some(path.with_file_name("").join(local)).filter(|file| file.is_file()) {
                Some(file) => pending.push_back(file),
                None => absent.push((step, location)),
            }
        }
    }
    ensure!(
        !model.flows.is_empty(),
        "there is no flow to import: extended WSDL has an element called NAME_Extend"
    );
    absent.sort();
    absent.dedup();
    for (step, location) in absent.iter().filter(|(step, _)| !model.flows.contains_key(step)) {
        print::warning(&format!("`{step}` is taken for a plain step: there is no local file for {location}"));
    }
    emit(&model.to_string(), "toml", globals)
}

pub fn export(model: &Model, name: Option<&str>, folder: Option<&Path>, globals: &Globals) -> Result<()> {
    let called: HashSet<_> =
        model.flows.values().flat_map(|flow| flow.steps()).map(|(_, name)| name).collect();
    let roots: Vec<&str> =
        model.flows.keys().filter(|name| !called.contains(name)).map(|name| &**name).collect();
    let root = match (name, &roots[..]) {
        (Some(root), _) | (None, &[root]) => root,
        _ => bail!("name the flow to export: the file has {} that no other calls", roots.len()),
    };
    let documents = loopmon_flow::export(model, root, folder.is_some())?;
    let Some(folder) = folder else { return emit(&documents[0].1, "wsdl", globals) };
    let mut written = String::new();
    for (name, xml) in documents {
        let path = folder.join(name);
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&path, xml))
            .with_context(|| format!("cannot write {}", path.display()))?;
        written += &format!("{}\n", path.display());
    }
    emit(&written, "paths", globals)
}

pub fn graph(model: &Model, name: Option<&str>, format: &str, globals: &Globals) -> Result<()> {
    let format = format.to_lowercase();
    emit(
        &draw(model, name, if format == "dot" { Notation::Dot } else { Notation::Mermaid })?,
        &format,
        globals,
    )
}

fn emit(text: &str, format: &str, globals: &Globals) -> Result<()> {
    if globals.json {
        return Ok(print::json(&json!({"schema": SCHEMA, "format": format, "text": text}))?);
    }
    Ok(io::stdout().write_all(text.as_bytes())?)
}
