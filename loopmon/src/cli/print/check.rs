//! The answer to `check`: the verdict first, then the threads that matter, and the rest in a few lines.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::style::{self, DOUBTFUL, FAINT, GOOD, STRONG};
use super::thread::field;
use super::{Escaped, thread, words};
use crate::model::{
    ChainEnd, GoroutineGroup, Goroutines, Judgement, ProcessReport, Progress, ThreadReport, Verdict,
};

const MOST_THREADS_IN_FULL: usize = 4;
const MOST_GROUPS: usize = 6;
const MOST_GOROUTINE_GROUPS: usize = 10;

pub fn check(out: &mut impl Write, reports: &[ProcessReport]) -> io::Result<()> {
    if reports.is_empty() {
        return writeln!(out, "No process is CPU-bound. `loopmon check PID` judges one that naps or waits.");
    }
    let mut was_brief = true;
    for (index, report) in reports.iter().enumerate() {
        // Among several, a process in which nothing happens gets one line.
        let is_brief = reports.len() > 1
            && report.verdict == Verdict::Blocked
            && report.deadlocked_descendants.is_empty()
            && !report.threads.iter().any(is_held_up);
        if index > 0 && !(is_brief && was_brief) {
            writeln!(out)?;
        }
        headline(out, report)?;
        if !is_brief {
            details(out, report)?;
        }
        was_brief = is_brief;
    }
    Ok(())
}

fn headline(out: &mut impl Write, report: &ProcessReport) -> io::Result<()> {
    let (pid, command) = (report.pid, Escaped(&report.command));
    let leader = report
        .threads
        .iter()
        .map(|thread| &thread.judgement)
        .find(|thread| thread.progress == report.progress);
    if let Some(Judgement {
        progress: Some(progress), progress_reason: Some(reason), place, eta_seconds, ..
    }) = leader
        && *progress != Progress::Unknown
        && !report.verdict.is_stuck()
    {
        let (colour, verb) =
            if *progress == Progress::Stalled { (DOUBTFUL, "stays") } else { (GOOD, "works") };
        let place =
            place.as_ref().map(|place| format!(" {verb} in {}", words::place(place))).unwrap_or_default();
        let eta = eta_seconds
            .map(|seconds| format!(", with {}", words::time_to_finish(seconds)))
            .unwrap_or_default();
        let story = format!("{place}: {reason}{eta}");
        return writeln!(
            out,
            "{colour}{progress}{colour:#}: {STRONG}pid {pid} ({command}){STRONG:#}{}",
            Escaped(&story)
        );
    }
    let meaning = match report.verdict {
        Verdict::Infinite => "is in a loop that can never end",
        Verdict::Runaway => "is in a loop that seems to head for no exit",
        Verdict::Repeating => "does the same work again and again",
        Verdict::Deadlocked => "waits for something that can never happen",
        Verdict::Polling => "keeps checking for something that has not happened",
        Verdict::Unknown => "could not be examined",
        Verdict::Busy => "is running, and no loop was found",
        Verdict::Blocked => "is not running",
    };
    let (verdict, colour) = (report.verdict, style::verdict(report.verdict));
    writeln!(out, "{colour}{verdict}{colour:#}: {STRONG}pid {pid} ({command}){STRONG:#} {meaning}")
}

fn details(out: &mut impl Write, report: &ProcessReport) -> io::Result<()> {
    // The threads stand gravest first. One without a stack has only its reason to show.
    let matters = |thread: &&ThreadReport| {
        let judgement = &thread.judgement;
        (judgement.verdict > Verdict::Blocked || judgement.progress.is_some()) && !judgement.stack.is_empty()
            || judgement.chain.is_some()
    };
    let in_full = report.threads.iter().take_while(matters).count().clamp(1, MOST_THREADS_IN_FULL);
    let (shown, others) = report.threads.split_at(in_full.min(report.threads.len()));
    for report in shown {
        writeln!(out)?;
        thread(out, report)?;
    }
    let mut told: Vec<_> = shown.iter().map(|thread| (thread.tid, thread.name.as_str())).collect();
    let elsewhere =
        shown.iter().flat_map(|thread| &thread.judgement.deadlocked_with).filter(|of| of.pid != report.pid);
    for party in elsewhere.chain(&report.deadlocked_descendants) {
        if !told.contains(&(party.tid, &party.name)) {
            told.push((party.tid, &party.name));
            super::thread::party(out, party, report.pid)?;
        }
    }
    if !others.is_empty() {
        writeln!(out, "\n{STRONG}{}{STRONG:#}", words::count(others.len(), "other thread", "other threads"))?;
        summarize(out, others)?;
    }
    if matches!(report.verdict, Verdict::Blocked | Verdict::Deadlocked) {
        goroutines(out, &report.goroutines)?;
    }
    if !report.cpu_bound_descendants.is_empty() {
        writeln!(
            out,
            "\n{STRONG}CPU-bound descendants{STRONG:#}, which `loopmon check --pid {}` judges too",
            report.pid
        )?;
    }
    for descendant in &report.cpu_bound_descendants {
        let (pid, command) = (descendant.pid, Escaped(&descendant.command));
        writeln!(out, "  pid {pid} ({command}), {:.0}% CPU", descendant.cpu_percent)?;
    }
    match report.paused_us {
        Some(us @ 1..) => {
            writeln!(out, "\n{FAINT}Its longest pause was {}.{FAINT:#}", words::millis(us as f64 / 1e3))
        }
        _ => Ok(()),
    }
}

/// The threads of a Go program that waits are all in its scheduler, and say nothing of what it waits for.
fn goroutines(out: &mut impl Write, Goroutines { groups, left_out }: &Goroutines) -> io::Result<()> {
    let total =
        |groups: &[GoroutineGroup]| groups.iter().fold(0, |sum: u64, group| sum.saturating_add(group.count));
    if !groups.is_empty() {
        writeln!(
            out,
            "\n{STRONG}{}{STRONG:#}",
            words::count(total(groups) as usize, "goroutine", "goroutines")
        )?;
    }
    let (shown, hidden) = groups.split_at(groups.len().min(MOST_GOROUTINE_GROUPS));
    for group in shown {
        let place = group.place().map(|frame| format!(" in {}", words::frame(frame))).unwrap_or_default();
        field(out, &group.count.to_string(), [format!("{}{place}", group.state)])?;
    }
    field(
        out,
        "",
        (!hidden.is_empty()).then(|| format!("… and {} more, which --json lists", total(hidden))),
    )?;
    field(out, "", (*left_out > 0).then(|| format!("… and up to {left_out} more, which were left out")))
}

fn summarize(out: &mut impl Write, threads: &[ThreadReport]) -> io::Result<()> {
    let mut sorted: Vec<_> = threads.iter().collect();
    sorted.sort_by_key(|thread| (Reverse(thread.judgement.verdict), gist(thread)));
    let mut groups: Vec<_> =
        sorted.chunk_by(|a, b| (a.judgement.verdict, gist(a)) == (b.judgement.verdict, gist(b))).collect();
    groups.sort_by_key(|group| Reverse((group[0].judgement.verdict, group.len())));
    for group in groups.iter().take(MOST_GROUPS) {
        let (who, reason) = match group {
            [only] => (format!("thread {} ({})", only.tid, only.name), only.judgement.reason.as_str()),
            _ => (format!("{} threads, such as {}", group.len(), group[0].tid), gist(group[0])),
        };
        field(out, &group[0].judgement.verdict.to_string(), [format!("{who}: {reason}")])?;
    }
    let hidden = groups.iter().skip(MOST_GROUPS).map(|group| group.len()).sum::<usize>();
    field(out, "", (hidden > 0).then(|| format!("… and {hidden} more, which --json lists")))
}

/// A pool's threads each wait on a lock or a socket of their own.
fn gist(thread: &ThreadReport) -> &str {
    let reason = &thread.judgement.reason;
    reason
        .split_once(" on ")
        .filter(|_| thread.judgement.verdict == Verdict::Blocked)
        .map_or(reason, |(gist, _)| gist)
}

fn is_held_up(thread: &ThreadReport) -> bool {
    thread.judgement.chain.as_ref().is_some_and(|chain| chain.end != ChainEnd::Waiting)
}
