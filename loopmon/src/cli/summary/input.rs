//! Reads the incidents in other hosts' JSON.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::cli::print;
use crate::model::{Frame, Incident, IncidentKind, Outcome, SCHEMA, SentSignal, Verdict, rfc3339};

/// The part of an incident that a summary needs, so that a fleet's history fits in memory.
#[derive(Debug, Deserialize)]
pub struct Record {
    pub host: String,
    pub id: u64,
    #[serde(with = "rfc3339")]
    pub opened: SystemTime,
    pub duration_ms: f64,
    pub fingerprint: String,
    pub kind: IncidentKind,
    pub verdict: Verdict,
    pub command: Option<String>,
    pub function: Option<String>,
    #[serde(rename = "loop")]
    pub place: Option<Frame>,
    pub due: bool,
    #[serde(default)]
    pub signals: Vec<SentSignal>,
    pub outcome: Outcome,
}

impl From<Incident> for Record {
    fn from(incident: Incident) -> Self {
        Self {
            host: incident.host,
            id: incident.id,
            opened: incident.opened,
            duration_ms: incident.duration_ms,
            fingerprint: incident.fingerprint,
            kind: incident.kind,
            verdict: incident.thread.judgement.verdict,
            command: Some(incident.command),
            function: incident.call.map(|call| call.function),
            place: incident.thread.judgement.place,
            due: incident.due,
            signals: incident.signals,
            outcome: incident.outcome,
        }
    }
}

impl Record {
    fn was_over_by(&self, time: SystemTime) -> bool {
        time.duration_since(self.opened).is_ok_and(|age| age > Duration::from_millis(self.duration_ms as u64))
    }
}

/// A watch prints an incident again when its outcome changes, so the last record of a host and id wins.
pub fn read(files: &[PathBuf], since: SystemTime) -> anyhow::Result<Vec<Record>> {
    let mut latest = BTreeMap::new();
    let mut reused_ids = 0;
    for file in files {
        let bytes = contents(file).with_context(|| format!("cannot read {}", file.display()))?;
        // A byte order mark overrides the encoding: PowerShell redirects output as UTF-16.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        if text.trim().is_empty() {
            print::warning(&format!("{} is empty; a host with no incidents prints []", file.display()));
        }
        let records = parse(&text).with_context(|| {
            format!("{} is not the output of `loopmon incidents --json` or `watch --json`", file.display())
        })?;
        for record in records {
            let opened = record.opened;
            let replaced = latest.insert((record.host.clone(), record.id), record);
            reused_ids += usize::from(replaced.is_some_and(|replaced| replaced.opened != opened));
        }
    }
    if reused_ids > 0 {
        print::warning(&format!(
            "{reused_ids} incident(s) are not counted, because a different one has the same host and id; \
             summarize each of a host's state folders by itself"
        ));
    }
    Ok(latest.into_values().filter(|record| !record.was_over_by(since)).collect())
}

fn contents(file: &Path) -> io::Result<Vec<u8>> {
    if file != Path::new("-") {
        return fs::read(file);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Takes any run of arrays and objects, so that files can be joined with `cat`.
fn parse(text: &str) -> anyhow::Result<Vec<Record>> {
    let mut records = Vec::new();
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    while let Some(value) = values.next() {
        let line = || text[..values.byte_offset()].lines().count();
        match value? {
            Value::Array(items) => {
                for (number, item) in (1..).zip(items) {
                    let place = || format!("item {number} of the array that ends on line {}", line());
                    records.extend(record(item).with_context(place)?);
                }
            }
            item => records.extend(record(item).with_context(|| format!("line {}", line()))?),
        }
    }
    Ok(records)
}

/// None for a watch's other events.
fn record(value: Value) -> anyhow::Result<Option<Record>> {
    ensure!(value.is_object(), "expected an object");
    if let Some(schema) = value["schema"].as_u64().filter(|&schema| schema > SCHEMA.into()) {
        bail!("schema {schema} is newer than this loopmon; upgrade it");
    }
    let has_outcome = value.get("fingerprint").and(value.get("outcome")).is_some();
    if value["event"].as_str().is_some_and(|event| event != "incident") && !has_outcome {
        return Ok(None);
    }
    Ok(Some(serde_json::from_value(value)?))
}
