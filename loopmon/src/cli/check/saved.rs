//! Evidence in a file: what `--save` writes, and what `--evidence` reads.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::panic;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::report;
use crate::files;
use crate::model::{Pid, ProcessEvidence, ProcessReport, SCHEMA, ThreadEvidence};

/// A thread that was examined takes some kilobytes, and an incident with marked variables under a megabyte.
const MOST_MEBIBYTES: u64 = 32;
const EXPECTED: &str =
    "give what `loopmon check --save` wrote, or what `loopmon incidents ID --json` printed";

/// An object for `check PID`, and an array for the other forms, as in the report.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Gathered {
    One(ProcessEvidence),
    Several(Vec<ProcessEvidence>),
}

impl Gathered {
    pub fn processes(&self) -> &[ProcessEvidence] {
        match self {
            Self::One(process) => std::slice::from_ref(process),
            Self::Several(processes) => processes,
        }
    }
}

/// For its owner alone, since it holds addresses and values from the process.
pub fn write(file: &Path, gathered: &Gathered) -> Result<()> {
    let line = serde_json::to_string(gathered)? + "\n";
    let opened = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(file);
    opened
        .and_then(|mut opened| opened.write_all(line.as_bytes()))
        .with_context(|| format!("cannot save the evidence to {}", file.display()))
}

pub fn judge_again(file: &Path) -> Result<(Gathered, Vec<ProcessReport>)> {
    let bytes = match file.to_str() {
        Some("-") => files::read_from(io::stdin(), "the standard input".as_ref(), MOST_MEBIBYTES),
        _ => files::read(file, MOST_MEBIBYTES),
    }?;
    // A byte order mark overrides the encoding: PowerShell redirects output as UTF-16.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let judged = parse(&text).and_then(|gathered| {
        // The verdicts rely on the parts of the evidence fitting together, which an edit can undo.
        let reports = panic::catch_unwind(|| report::of_all(gathered.processes()))
            .map_err(|_| anyhow!("its parts do not fit together; was it edited?"))?;
        Ok((gathered, reports))
    });
    judged.with_context(|| format!("cannot judge {}", file.display()))
}

fn parse(text: &str) -> Result<Gathered> {
    ensure!(!text.trim().is_empty(), "it is empty; {EXPECTED}");
    match serde_json::from_str(text).map_err(|error| anyhow!("it is not JSON ({error}); {EXPECTED}"))? {
        Value::Array(items) => {
            let numbered = |(number, item)| process(item).with_context(|| format!("item {number}"));
            (1..).zip(items).map(numbered).collect::<Result<_>>().map(Gathered::Several)
        }
        item => process(item).map(Gathered::One),
    }
}

fn process(item: Value) -> Result<ProcessEvidence> {
    match item["schema"].as_u64() {
        None => bail!("it has no `schema` number; {EXPECTED}"),
        Some(schema) if schema > SCHEMA.into() => {
            bail!("schema {schema} is newer than this loopmon; upgrade it")
        }
        Some(_) => {}
    }
    let decoded = if item["threads"][0]["evidence"].is_object() {
        serde_json::from_value(item)
    } else if item["evidence"].is_object() {
        of_incident(&item)
    } else {
        bail!("it holds no evidence; {EXPECTED}")
    };
    decoded.context("it is damaged, or from another version of loopmon")
}

fn of_incident(incident: &Value) -> serde_json::Result<ProcessEvidence> {
    #[derive(Deserialize)]
    struct Owner {
        pid: Pid,
        command: String,
    }
    let Owner { pid, command } = Owner::deserialize(incident)?;
    let threads = vec![ThreadEvidence::deserialize(incident)?];
    Ok(ProcessEvidence {
        schema: SCHEMA,
        pid,
        command,
        paused_us: None,
        threads,
        cpu_bound_descendants: Vec::new(),
        deadlocked_descendants: Vec::new(),
        goroutines: Default::default(),
    })
}
