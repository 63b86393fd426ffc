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
        (None, None) => list(&history(since, globals)?, arguments.since, globals)?,
        (None, Some([])) => summary::show(history(since, globals)?.into_iter().map(Into::into), globals)?,
        (None, Some(files)) => summary::show(summary::read(files, since)?, globals)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn history(since: SystemTime, globals: &Globals) -> anyhow::Result<Vec<Incident>> {
    let history = history::incidents(since, globals)?;
    for id in history.undecodable {
        print::warning(&format!("incident {id} is left out: it is damaged, or from a newer loopmon"));
    }
    Ok(history.incidents)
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

fn list(incidents: &[Incident], since: Option<Duration>, globals: &Globals) -> std::io::Result<()> {
    if globals.json {
        let stamped: Vec<_> =
            incidents.iter().map(|incident| Stamped::new(incident.opened, incident)).collect();
        return print::json(&stamped);
    }
    let mut out = anstream::stdout().lock();
    if incidents.is_empty() {
        let period = since.map(|age| format!(" in the last {}", humantime::format_duration(age)));
        return writeln!(
            out,
            "No incidents in {}{}.",
            globals.state_dir().display(),
            period.unwrap_or_default()
        );
    }
    let mut table =
        Table::new(["ID", "OPENED", "PID", "COMMAND", "VERDICT", "ACTION", "OUTCOME", "CPU", "LOOP"])
            .align_right(0..1);
    for incident in incidents {
        let function = incident.call.as_ref().map(|call| call.function.as_str());
        table.row([
            incident.id.to_string(),
            humantime::format_rfc3339_seconds(incident.opened).to_string(),
            incident.pid.to_string(),
            incident.command.clone(),
            words::finding(incident.kind, incident.thread.judgement.verdict),
            if incident.withheld.is_some() { "withheld".into() } else { incident.action.clone() },
            words::outcome(incident.outcome).into(),
            words::change(incident.cpu.cpu_before_percent, incident.cpu.cpu_after_percent)
                .unwrap_or("-".into()),
            words::location(incident.thread.judgement.place.as_ref(), function).unwrap_or("-".into()),
        ]);
    }
    table.write(&mut out)?;
    writeln!(out, "\n`loopmon incidents ID` tells the story of one.")
}
