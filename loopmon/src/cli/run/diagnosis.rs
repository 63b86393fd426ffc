//! What `run` writes into a job's log.

use std::io::{self, Write};

use nix::sys::signal::Signal;

use super::github::{self, Annotation};
use super::test_name::{self, Test};
use super::whereabouts::Whereabouts;
use crate::cli::print::style::{BAD, DOUBTFUL, STRONG};
use crate::cli::print::{self, Escaped, field, words};
use crate::model::{Incident, IncidentKind, ProcessReport, place_of};

const MOST_PLACES: usize = 4;

pub fn of_hang(incident: &Incident, found: &ProcessReport, around: &[Whereabouts], is_the_end: bool) {
    let judgement = &incident.thread.judgement;
    let involved =
        [&judgement.stack].into_iter().chain(judgement.deadlocked_with.iter().map(|party| &party.stack));
    let tests = match involved.filter_map(|stack| test_name::in_stack(stack)).next() {
        Some(test) => vec![test],
        None => around.iter().map(tests_of).find(|tests| !tests.is_empty()).unwrap_or_default(),
    };
    let names: Vec<&str> = tests.iter().map(|test| test.name.as_str()).collect();
    let subject = match names[..] {
        [] => "the job".into(),
        [name] => format!("the test {name}"),
        _ => format!("one of the tests {}", names.join(", ")),
    };
    let headline = match incident.kind {
        IncidentKind::Deadlock => format!("{subject} is deadlocked"),
        IncidentKind::Stall => format!("{subject} seems to be getting nowhere"),
        _ => format!("{subject} is in an endless loop"),
    };
    let sequel = match (&incident.withheld, incident.signals.last()) {
        _ if is_the_end => "The job is being ended.".into(),
        (Some(why), _) => format!("It is left to run: {why}."),
        (None, Some(sent)) => format!("It was sent {}.", sent.signal),
        (None, None) => "It is left to run.".into(),
    };
    let (colour, label) = if is_the_end { (BAD, "loopmon:") } else { (DOUBTFUL, "loopmon: warning:") };
    let write = |out: &mut Vec<u8>| {
        writeln!(out, "{colour}{label}{colour:#} {}. {}\n", Escaped(&headline), Escaped(&sequel))?;
        print::check(out, std::slice::from_ref(found))?;
        let own = judgement.deadlocked_with.iter().filter(|party| party.pid == incident.pid);
        own.into_iter().try_for_each(|party| print::party(out, party, incident.pid))
    };
    let (place, reason) =
        (place_of(&incident.thread), judgement.progress_reason.as_ref().unwrap_or(&judgement.reason));
    let places = [&place].into_iter().chain(&judgement.stack).chain(tests.iter().map(|test| &test.frame));
    let message = format!("{headline}, in {}: {reason}", words::place(&place));
    emit(write, Some(Annotation { is_error: is_the_end, places: places.collect(), message }));
}

pub fn of_stop(signal: Signal, all: &[Whereabouts]) {
    let write = |out: &mut Vec<u8>| {
        writeln!(
            out,
            "{DOUBTFUL}loopmon:{DOUBTFUL:#} told to stop by {signal}. This is where the job stands."
        )?;
        for process in all {
            writeln!(out, "\n{STRONG}pid {} ({}){STRONG:#}", process.pid, Escaped(&process.command))?;
            field(out, "test", tests_of(process).iter().map(|test| &test.name))?;
            for place in process.places.iter().take(MOST_PLACES) {
                let others =
                    if place.others > 0 { format!(", and {} like it", place.others) } else { String::new() };
                let stack =
                    print::stack_lines(&place.stack, None).into_iter().map(|line| format!("  {line}"));
                field(out, "stack", [format!("{}{others}", place.who)].into_iter().chain(stack))?;
            }
            let hidden: usize = process.places.iter().skip(MOST_PLACES).map(|place| 1 + place.others).sum();
            field(out, "", (hidden > 0).then(|| format!("… and {hidden} more")))?;
        }
        Ok(())
    };
    emit(write, None);
}

fn tests_of(process: &Whereabouts) -> Vec<Test> {
    let mut tests: Vec<Test> =
        process.places.iter().filter_map(|place| test_name::in_stack(&place.stack)).collect();
    tests.sort_by(|a, b| a.name.cmp(&b.name));
    tests.dedup_by(|a, b| a.name == b.name);
    tests
}

/// In one write, so that the job's own output does not break it up, and after the end of any line of the job's.
fn emit(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>, annotation: Option<Annotation>) {
    let mut text = Vec::new();
    write(&mut text).expect("memory takes every write");
    let text = github::wrap(String::from_utf8_lossy(&text).into_owned(), annotation);
    // There is nowhere left to report a failure.
    let _ = anstream::stderr().write_all(format!("\n{text}").as_bytes());
}
