//! `loopmon incidents`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Context;
use clap::Args;
use serde::Serialize;
use serde_json::Value;

use super::print::{self, Table, words};
use super::{Globals, history, summary};
use crate::model::Incident;
use crate::model::Stamped;

#[derive(Args)]
pub struct Arguments {
    /// Tell this incident's story
    #[arg(conflicts_with_all = ["since", "summary"])]
    id: Option<u64>,
    /// Leave out what was over longer ago than this, such as 30m or 14d
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Count the outcomes of each loop: in this host's history, or in files that hold the output
    /// of `incidents --json` or `watch --json` (- is standard input)
    #[arg(long, value_name = "FILE", num_args = 0..)]
    summary: Option<Vec<PathBuf>>,
}

#[derive(Serialize)]
struct WithEvidence<'a> {
    #[serde(flatten)]
    incident: &'a Incident,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<Value>,
}

pub fn run(arguments: &Arguments, globals: &Globals) -> anyhow::Result<ExitCode> {
    let since = arguments.since.and_then(|age| SystemTime::now().checked_sub(age)).unwrap_or(UNIX_EPOCH);
    match (arguments.id, arguments.summary.as_deref()) {
        (Some(id), _) => tell(id, globals)?,
        (None, None) => list(history::incidents(since, globals)?, arguments.since, globals)?,
        (None, Some([])) => {
            let records = history::incidents(since, globals)?.map(|incident| incident.map(Into::into));
            summary::show(records.collect::<anyhow::Result<Vec<_>>>()?, globals)?
        }
        (None, Some(files)) => summary::show(summary::read(files, since)?, globals)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn tell(id: u64, globals: &Globals) -> anyhow::Result<()> {
    let folder = globals.state_dir();
    let (incident, evidence) = history::incident(id, globals)?.with_context(|| {
        format!("there is no incident {id} in {}; `loopmon incidents` lists them", folder.display())
    })?;
    if globals.json {
        print::json(&Stamped::new(incident.opened, WithEvidence { incident: &incident, evidence }))?;
    } else {
        print::story(&mut anstream::stdout().lock(), &incident)?;
    }
    Ok(())
}

fn list(
    incidents: impl Iterator<Item = anyhow::Result<Incident>>,
    since: Option<Duration>,
    globals: &Globals,
) -> anyhow::Result<()> {
    if globals.json {
        let stamp = |incident: Incident| Stamped::new(incident.opened, incident);
        return print::json_array(incidents.map(|incident| incident.map(stamp)));
    }
    let (mut incidents, mut out) = (incidents.peekable(), anstream::stdout().lock());
    if incidents.peek().is_none() {
        let period = since.map(|age| format!(" in the last {}", humantime::format_duration(age)));
        let folder = globals.state_dir().display();
        return Ok(writeln!(out, "No incidents in {folder}{}.", period.unwrap_or_default())?);
    }
    let mut table =
        Table::new(["ID", "OPENED", "PID", "COMMAND", "VERDICT", "ACTION", "OUTCOME", "CPU", "LOOP"])
            .align_right(0..1);
    for incident in incidents {
        let incident = incident?;
        let function = incident.call.as_ref().map(|call| call.function.as_str());
        table.row([
            incident.id.to_string(),
            humantime::format_rfc3339_seconds(incident.opened).to_string(),
            incident.pid.to_string(),
            incident.command.clone(),
            words::finding(incident.kind, incident.thread.judgement.verdict),
            if incident.withheld.is_some() { "withheld".into() } else { incident.action.clone() },
            words::outcome(incident.kind, incident.outcome).into(),
            words::change(incident.cpu.cpu_before_percent, incident.cpu.cpu_after_percent)
                .unwrap_or("-".into()),
            words::location(incident.thread.judgement.place.as_ref(), function).unwrap_or("-".into()),
        ]);
    }
    table.write(&mut out)?;
    Ok(writeln!(out, "\n`loopmon incidents ID` tells the story of one.")?)
}
