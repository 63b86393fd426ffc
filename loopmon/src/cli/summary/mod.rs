//! `loopmon incidents --summary`: what a policy did or would have done, and how often needlessly.

mod input;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use input::Record;
pub use input::read;
use serde::Serialize;

use super::Globals;
use super::print::{self, Table, words};
use crate::model::{Frame, IncidentKind, Outcome, SCHEMA, Verdict};

/// The incidents of one fingerprint.
#[derive(Debug, Serialize)]
struct LoopSummary {
    schema: u32,
    fingerprint: String,
    kind: IncidentKind,
    /// The gravest.
    verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<String>,
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
    place: Option<Frame>,
    hosts: usize,
    incidents: usize,
    due: usize,
    /// Due, and then recovered with no signal: a kill would have been a mistake.
    due_recovered: usize,
    ended: usize,
    cancelled: usize,
    ended_by_other: usize,
    recovered: usize,
    still_looping: usize,
}

impl LoopSummary {
    fn new(records: &[Record]) -> Option<Self> {
        let latest = records.last()?;
        let count = |test: &dyn Fn(&Record) -> bool| records.iter().filter(|record| test(record)).count();
        let outcomes = |outcome| count(&|record| record.outcome == outcome);
        Some(Self {
            schema: SCHEMA,
            fingerprint: latest.fingerprint.clone(),
            kind: latest.kind,
            verdict: records.iter().map(|record| record.verdict).max()?,
            command: latest.command.clone(),
            function: latest.function.clone(),
            place: latest.place.clone(),
            hosts: records.iter().map(|record| &record.host).collect::<BTreeSet<_>>().len(),
            incidents: records.len(),
            due: count(&|record| record.due),
            due_recovered: count(&|record| {
                record.due && record.outcome == Outcome::Recovered && record.signals.is_empty()
            }),
            ended: outcomes(Outcome::Ended),
            cancelled: outcomes(Outcome::Cancelled),
            ended_by_other: outcomes(Outcome::EndedByOther),
            recovered: outcomes(Outcome::Recovered),
            still_looping: outcomes(Outcome::StillLooping),
        })
    }
}

/// The loops that were due most often come first.
fn summarize(records: impl IntoIterator<Item = Record>) -> Vec<LoopSummary> {
    let mut by_fingerprint = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        // A stall can have the fingerprint of a loop, and is counted apart from it.
        let apart = [IncidentKind::Deadlock, IncidentKind::Stall, IncidentKind::Order]
            .map(|kind| record.kind == kind);
        by_fingerprint.entry((record.fingerprint.clone(), apart)).or_default().push(record);
    }
    let mut loops: Vec<_> = by_fingerprint.values().filter_map(|records| LoopSummary::new(records)).collect();
    loops.sort_by_key(|summary| Reverse((summary.due, summary.incidents)));
    loops
}

pub fn show(records: impl IntoIterator<Item = Record>, globals: &Globals) -> io::Result<()> {
    let loops = summarize(records);
    if globals.json { print::json(&loops) } else { write(&mut anstream::stdout().lock(), &loops) }
}

fn write(out: &mut impl Write, loops: &[LoopSummary]) -> io::Result<()> {
    if loops.is_empty() {
        return writeln!(out, "No incidents.");
    }
    let mut table = Table::new([
        "FINGERPRINT",
        "VERDICT",
        "HOSTS",
        "INCIDENTS",
        "DUE (RECOVERED)",
        "ENDED",
        "CANCELLED",
        "BY OTHER",
        "RECOVERED",
        "LOOPING",
        "LOOP",
    ])
    .align_right(2..10);
    for summary in loops {
        let location = words::location(summary.place.as_ref(), summary.function.as_deref());
        table.row([
            summary.fingerprint.clone(),
            words::finding(summary.kind, summary.verdict),
            summary.hosts.to_string(),
            summary.incidents.to_string(),
            format!("{} ({})", summary.due, summary.due_recovered),
            summary.ended.to_string(),
            summary.cancelled.to_string(),
            summary.ended_by_other.to_string(),
            summary.recovered.to_string(),
            summary.still_looping.to_string(),
            summary.command.iter().cloned().chain(location).collect::<Vec<_>>().join(": "),
        ]);
    }
    table.write(out)?;
    let total = |field: fn(&LoopSummary) -> usize| loops.iter().map(field).sum::<usize>();
    writeln!(
        out,
        "\n{} of {}. Due for action: {}, of which {} then recovered without a signal.",
        words::count(total(|summary| summary.incidents), "incident", "incidents"),
        words::kinds(loops.iter().map(|summary| summary.kind)),
        total(|summary| summary.due),
        total(|summary| summary.due_recovered),
    )
}
