//! The report of `exercise`, for people.

use std::io::{self, Write};

use crate::cli::print::style::STRONG;
use crate::cli::print::{self, Escaped, Table, words};
use crate::exercise::{Fate, Hang, Phase, Report, Service, Trial};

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
    for (rank, service) in (1..).zip(&report.services) {
        let rank = if report.services.len() > 1 { format!("{rank}. ") } else { String::new() };
        writeln!(out, "{rank}{}: {}", Escaped(&service.name), totals(service))?;
    }
    writeln!(
        out,
        "{STRONG}{} found.{STRONG:#}",
        words::kinds(report.loops.iter().map(|hang| hang.incident.kind))
    )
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
    let mut judgement = judgement.clone();
    judgement.stack.truncate(if judgement.place.is_some() { 0 } else { 5 });
    print::grounds(out, &judgement)
}

fn totals(service: &Service) -> String {
    let fates = [
        (Fate::Ended, "ended"),
        (Fate::Slow, "slow"),
        (Fate::Looped, "looped"),
        (Fate::TimedOut, "timed out"),
        (Fate::Failed, "failed"),
    ];
    let counts = fates
        .map(|(fate, word)| (service.count(fate), word))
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
