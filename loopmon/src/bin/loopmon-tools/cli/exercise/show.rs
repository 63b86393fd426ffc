//! The report of `exercise`, for people.

use std::io::{self, Write};

use crate::cli::print::style::STRONG;
use crate::cli::print::{self, Escaped, Table, words};
use crate::exercise::{Fate, Hang, Phase, Report, Service, Trial};
use crate::model::Judgement;

const LONGEST_INPUT: usize = 70;

pub fn report(report: &Report, shows_all: bool) -> io::Result<()> {
    let out = &mut anstream::stdout().lock();
    for service in &report.services {
        let is_shown = |trial: &&Trial| {
            shows_all
                || trial.phase == Phase::Verifying
                || trial.outcome != Fate::Ended
                || trial.passed == Some(false)
        };
        let mut table = Table::new(["FROM", "TIME", "INPUT", "RESULT"]).align_right(1..2);
        for trial in service.inputs.iter().filter(is_shown) {
            table.row([
                trial.source(),
                words::millis(trial.time_ms),
                shortened(&trial.input),
                trial.result(),
            ]);
        }
        if service.inputs.iter().any(|trial| is_shown(&trial)) {
            writeln!(out, "{STRONG}{}{STRONG:#}", Escaped(&service.name))?;
            table.write(out)?;
            writeln!(out)?;
        }
    }
    for hang in &report.loops {
        write_hang(out, hang)?;
        writeln!(out)?;
    }
    let unanswered: Vec<_> = report.unanswered().collect();
    for alike in unanswered.chunk_by(|a, b| a.operation == b.operation) {
        write_unanswered(out, alike)?;
        writeln!(out)?;
    }
    for (rank, service) in (1..).zip(&report.services) {
        let rank = if report.services.len() > 1 { format!("{rank}. ") } else { String::new() };
        writeln!(out, "{rank}{}: {}", Escaped(&service.name), totals(service))?;
    }
    let mut summary = match report.loops.is_empty() {
        true if unanswered.is_empty() => vec!["0 loops found.".into()],
        true => Vec::new(),
        false => vec![format!("{} found.", words::kinds(report.loops.iter().map(|hang| hang.incident.kind)))],
    };
    if !unanswered.is_empty() {
        summary
            .push(format!("{} never answered.", words::count(unanswered.len(), "input was", "inputs were")));
    }
    if !report.untested.is_empty() {
        summary.push(format!(
            "{} what was not tested.",
            words::count(report.untested.len(), "warning says", "warnings say")
        ));
    }
    writeln!(out, "{STRONG}{}{STRONG:#}", summary.join(" "))
}

pub fn evidence(hang: &Hang) -> String {
    let mut text = anstream::StripStream::new(Vec::new());
    write_hang(&mut text, hang).expect("memory takes any write");
    String::from_utf8_lossy(&text.into_inner()).into_owned()
}

fn write_hang(out: &mut impl Write, hang: &Hang) -> io::Result<()> {
    let (judgement, reached) =
        (&hang.incident.thread.judgement, words::count(hang.inputs.len(), "input", "inputs"));
    let (fingerprint, id, kind) = (&hang.fingerprint, hang.incident.id, hang.incident.kind);
    let (noun, finding) =
        (if kind.counts_as_loop() { "Loop" } else { "Hang" }, words::finding(kind, judgement.verdict));
    writeln!(out, "{STRONG}{noun} {fingerprint}{STRONG:#}: {finding}, reached by {reached} (incident {id})")?;
    let smallest =
        hang.smallest.as_ref().map(|trial| format!("{} {}", trial.source(), shortened(&trial.input)));
    print::field(
        out,
        "input",
        [smallest.unwrap_or("none was waiting for it: an earlier one left it running".into())],
    )?;
    print::field(out, "reproduce", hang.smallest.iter().map(|trial| &trial.reproduce))?;
    write_grounds(out, judgement)
}

fn write_grounds(out: &mut impl Write, judgement: &Judgement) -> io::Result<()> {
    let mut judgement = judgement.clone();
    judgement.stack.truncate(if judgement.place.is_some() { 0 } else { 5 });
    print::grounds(out, &judgement)
}

/// They are of one operation, and the shortest stands for all.
fn write_unanswered(out: &mut impl Write, trials: &[&Trial]) -> io::Result<()> {
    let Some(trial) = trials.iter().min_by_key(|trial| trial.input.len()) else { return Ok(()) };
    let (count, time) = (words::count(trials.len(), "input", "inputs"), words::millis(trial.time_ms));
    writeln!(
        out,
        "{STRONG}No answer{STRONG:#} in {time}, to {count}; no loop, deadlock or stall was confirmed"
    )?;
    print::field(out, "input", [format!("{} {}", trial.source(), shortened(&trial.input))])?;
    print::field(out, "reproduce", [&trial.reproduce])?;
    let Some(thread) = &trial.thread else { return Ok(()) };
    print::field(out, "last seen", [format!("thread {} was {}", thread.tid, thread.judgement.verdict)])?;
    write_grounds(out, &thread.judgement)
}

fn totals(service: &Service) -> String {
    let counts = ["ended", "slow", "looped", "deadlocked", "stalled", "timed out", "ignored", "failed"]
        .map(|word| (service.count(|trial| trial.word() == word), word))
        .into_iter()
        .chain([(service.skipped, "skipped")]);
    let mut parts: Vec<_> =
        counts.filter(|&(count, _)| count > 0).map(|(count, word)| format!("{count} {word}")).collect();
    parts.extend(service.bound_ms.map(|bound| format!("trained bound {}", words::millis(bound))));
    parts.extend(service.score.map(|score| format!("reliability {score:.2}")));
    parts.extend(service.eliminated.then(|| "stopped below the threshold".into()));
    parts.join(", ")
}

fn shortened(input: &str) -> String {
    input.char_indices().nth(LONGEST_INPUT).map_or(input.into(), |(end, _)| format!("{}…", &input[..end]))
}
