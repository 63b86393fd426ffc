//! The agent's watches, suspects and questions. What needs the operator comes first.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::events::{question, some_of};
use super::style::{BAD, DOUBTFUL, STRONG};
use super::thread::field;
use super::{Escaped, Table, request, words};
use crate::model::{Pid, Status, Target, WatchStatus};

pub fn status(out: &mut impl Write, status: &Status) -> io::Result<()> {
    let (Status { version, pid, .. }, uptime) = (status, words::millis(1e3 * status.uptime_seconds as f64));
    writeln!(out, "{STRONG}loopmon {version}{STRONG:#}, pid {pid}, up for {uptime}")?;
    if let Some(why) = &status.refused_config {
        writeln!(out, "{BAD}The last reload was refused:{BAD:#} {}", Escaped(why))?;
    }
    if !status.store_is_writable {
        writeln!(
            out,
            "{BAD}The store cannot be written,{BAD:#} so records wait in memory. The log says why."
        )?;
    }
    for incident in &status.questions {
        let (id, text) = (incident.id, question(incident));
        writeln!(out, "\n{DOUBTFUL}{}{DOUBTFUL:#}", Escaped(&text))?;
        field(out, "request", request::lines(&incident.serving))?;
        field(out, "reason", [&incident.thread.judgement.reason])?;
        field(out, "unless", &incident.thread.judgement.unless)?;
        field(
            out,
            "answer",
            [format!("`loopmon act {id}` ends it; `loopmon incidents {id}` has the evidence")],
        )?;
    }
    if status.watches.is_empty() {
        return writeln!(out, "\nNo watches. Add one with `loopmon attach`, or in the configuration.");
    }
    writeln!(out)?;
    watches(&status.watches).write(out)?;
    if status.watches.iter().all(|watch| watch.suspects.is_empty()) {
        return writeln!(out, "\nNo suspects.");
    }
    writeln!(out)?;
    suspects(&status.watches).write(out)?;
    for suspect in status.watches.iter().flat_map(|watch| &watch.suspects) {
        field(out, &suspect.tid.to_string(), request::lines(&suspect.serving))?;
    }
    Ok(())
}

fn watches(watches: &[WatchStatus]) -> Table<7> {
    let mut table =
        Table::new(["WATCH", "NAME", "TARGET", "ACTION", "CPU", "ANOMALY", "PIDS"]).align_right(4..6);
    for watch in watches {
        let pids: Vec<String> = watch.pids.iter().map(Pid::to_string).collect();
        table.row([
            watch.id.to_string(),
            watch.name.clone(),
            match &watch.target {
                Target::Processes(roots) if roots.len() > 3 => format!("{} pids", roots.len()),
                target => target.to_string(),
            },
            watch.policy.action.to_string(),
            format!("{:.0}%", watch.cpu_percent),
            format!("{:.1}", watch.anomaly_score),
            if pids.is_empty() { "none yet".into() } else { some_of(&pids) },
        ]);
    }
    table
}

fn suspects(watches: &[WatchStatus]) -> Table<11> {
    let headings =
        ["WATCH", "PID", "TID", "COMMAND", "VERDICT", "PROGRESS", "AGE", "CPU", "FOR", "INCIDENT", "PLACE"];
    let mut table = Table::new(headings).align_right(6..10);
    let mut all: Vec<_> =
        watches.iter().flat_map(|watch| watch.suspects.iter().map(|suspect| (watch.id, suspect))).collect();
    all.sort_by_key(|(_, suspect)| Reverse((suspect.verdict, suspect.progress)));
    for (watch, suspect) in all {
        table.row([
            watch.to_string(),
            suspect.pid.to_string(),
            suspect.tid.to_string(),
            suspect.command.clone(),
            suspect.verdict.map_or("(looking)".into(), |verdict| verdict.to_string()),
            suspect.progress.map_or("-".into(), |progress| progress.to_string()),
            suspect.verdict_age_ms.map_or("-".into(), words::millis),
            format!("{:.0}%", suspect.cpu_percent),
            words::millis(suspect.elapsed_ms),
            suspect.incident.map_or("-".into(), |id| id.to_string()),
            suspect.place.as_ref().map_or("-".into(), words::place),
        ]);
    }
    table
}
