//! Says whether a thread is getting anywhere. `stalled` only reports unless the operator opts in, so it needs no
//! proof: it is what remains when a thread stays in one call and nothing shows an advance.

use loopmon_replica::CallResult;

use super::words;
use crate::model::{
    Activity, CaughtCall, Evidence, Finding, Judgement, LiveEvidence, Measure, Progress, Series, Trend,
    Verdict, tenths,
};

/// An exit that is further away than this is none to whoever waits for it.
const FARTHEST_EXIT: f64 = 7.0 * 86_400.0;
/// Some number in reach lies ahead of any counter, so a mere number must be nearer than a length.
const FARTHEST_NUMBER: f64 = 86_400.0;
const FEWEST_SAMPLES: u32 = 8;
/// Fewer changes may all go one way by chance.
const FEWEST_CHANGES: u32 = 4;
const FEWEST_FAILURES: u32 = 3;
/// Of resident memory, in bytes a second.
const FAST_GROWTH: f64 = 1e6;

struct Assessment {
    progress: Progress,
    reason: String,
    percent_done: Option<f64>,
    eta_seconds: Option<f64>,
}

fn found(progress: Progress, reason: impl Into<String>) -> Assessment {
    Assessment { progress, reason: reason.into(), percent_done: None, eta_seconds: None }
}

pub fn judge(judgement: &mut Judgement, evidence: &Evidence) {
    let live = evidence.live.as_ref().filter(|live| live.samples >= FEWEST_SAMPLES);
    let found = match live {
        _ if judgement.verdict.is_loop() => {
            Some(found(Progress::Stalled, live.and_then(runaway).unwrap_or_else(|| judgement.reason.clone())))
        }
        _ if evidence.activity == Activity::Napping => of_napping(judgement, evidence),
        Some(live) => Some(of_running(judgement, evidence, live)),
        // Evidence from before there were samples says nothing of progress.
        None => evidence.live.as_ref().map(|_| found(Progress::Unknown, "too few samples could be taken")),
    };
    let Some(found) = found else { return };
    if found.progress == Progress::Advancing {
        (judgement.percent_done, judgement.eta_seconds) =
            (found.percent_done, judgement.eta_seconds.or(found.eta_seconds));
    }
    (judgement.progress, judgement.progress_reason) = (Some(found.progress), Some(found.reason));
}

/// Whether the samples leave so little doubt that a replica is not worth its cost.
pub fn is_clearly_advancing(live: &LiveEvidence) -> bool {
    let is_clear =
        |series: &Series| closes(series) && series.bound.as_ref().is_some_and(|bound| bound.is_length);
    live.samples >= FEWEST_SAMPLES
        && live.series.iter().any(|series| series.changes >= FEWEST_CHANGES && is_clear(series))
}

/// Whether it heads for a bound that it will reach in a time worth waiting.
pub(super) fn closes(series: &Series) -> bool {
    let (Some(bound), Some(seconds)) = (&series.bound, series.seconds_to_bound()) else { return false };
    let is_cursor = matches!(series.measure, Measure::Position | Measure::FileOffset);
    series.measure != Measure::Word
        && (is_cursor || series.changes >= FEWEST_CHANGES)
        && seconds <= if bound.is_length { FARTHEST_EXIT } else { FARTHEST_NUMBER }
}

/// A thread that mostly sleeps has `progress` only if it retries something or gets something done.
fn of_napping(judgement: &Judgement, evidence: &Evidence) -> Option<Assessment> {
    let live = evidence.live.as_ref()?;
    let retries = evidence.replica.iter().filter_map(|replica| replica.telling_run()).any(|run| {
        judgement.verdict == Verdict::Polling
            && run.report.outside.calls.iter().any(|call| call.result != CallResult::NothingReady)
    });
    let retry =
        || retries.then(|| judgement.reason.clone()).or_else(|| failing_call(live).map(words::failing));
    advance(judgement, evidence, live).or_else(|| Some(found(Progress::Stalled, retry()?))).or_else(|| {
        (judgement.verdict != Verdict::Blocked)
            .then(|| found(Progress::Unknown, "it mostly sleeps, and no call of its was seen to fail"))
    })
}

fn of_running(judgement: &Judgement, evidence: &Evidence, live: &LiveEvidence) -> Assessment {
    if let Some(advance) = advance(judgement, evidence, live) {
        return advance;
    }
    let stalled = |why: String| {
        let output = if live.bytes_written > 0 { ", and only writes" } else { "" };
        let input =
            if live.bytes_read == 0 { format!("; it takes nothing in{output}") } else { String::new() };
        found(Progress::Stalled, why + &input)
    };
    if let Some(regex) = &live.regex {
        return found(Progress::Stalled, words::regex(regex));
    }
    if let Some(call) = failing_call(live) {
        return found(Progress::Stalled, words::failing(call));
    }
    if judgement.verdict == Verdict::Polling {
        return stalled(runaway(live).unwrap_or_else(|| judgement.reason.clone()));
    }
    let Some(holder) = &live.holder else {
        return found(Progress::Unknown, "no one call was seen to hold it");
    };
    if let Some(why) = runaway(live) {
        return stalled(why);
    }
    if holder.recurses && !holder.is_in_loop {
        return found(Progress::Unknown, "it recurses, and nothing shows how far it has come");
    }
    if live.series.iter().any(|series| series.is_steady() && series.changes >= FEWEST_CHANGES) {
        return found(Progress::Unknown, "a number in its memory keeps moving, and its bound is not known");
    }
    stalled("nothing in its reach moves toward an end".into())
}

fn advance(judgement: &Judgement, evidence: &Evidence, live: &LiveEvidence) -> Option<Assessment> {
    // The slowest is the one that the end waits for.
    let closing = live.series.iter().filter(|series| closes(series)).max_by(|a, b| {
        let rank = |series: &Series| {
            (series.bound.as_ref().is_some_and(|bound| bound.is_length), series.seconds_to_bound())
        };
        rank(a).partial_cmp(&rank(b)).expect("the times are finite")
    });
    if let Some(series) = closing {
        let bound = series.bound.as_ref().filter(|_| series.trend == Trend::Rising && series.last() >= 0.0);
        let percent_done = bound.map(|bound| tenths(100.0 * series.last() / bound.value));
        let eta_seconds = series.seconds_to_bound().map(tenths);
        return Some(Assessment {
            percent_done,
            eta_seconds,
            ..found(Progress::Advancing, words::closing(series, percent_done))
        });
    }
    if let Some(seconds) = live.deadline_seconds {
        return Some(Assessment {
            eta_seconds: Some(tenths(seconds)),
            ..found(Progress::Advancing, "it holds a deadline that is yet to pass")
        });
    }
    if judgement.verdict == Verdict::Polling {
        return None;
    }
    let replica = evidence.replica.as_ref().and_then(|replica| replica.telling_run());
    let is_closing = replica
        .is_some_and(|run| matches!(&run.report.finding, Finding::Closing(closing) if !closing.is_inner));
    if is_closing && judgement.eta_seconds.is_some_and(|seconds| seconds <= FARTHEST_EXIT) {
        return Some(found(Progress::Advancing, &judgement.reason));
    }
    (live.bytes_read > 0).then(|| {
        found(
            Progress::Advancing,
            format!("it takes in {} a second", words::bytes(live.bytes_read as f64 / live.seconds)),
        )
    })
}

/// A named quantity that keeps moving one way, or else the process's memory.
fn runaway(live: &LiveEvidence) -> Option<String> {
    let moving = live.series.iter().filter(|series| series.is_steady() && series.changes >= FEWEST_CHANGES);
    let named =
        moving.filter(|series| !series.name.is_empty() && !closes(series)).min_by_key(|series| series.depth);
    let growth = live.bytes_grown as f64 / live.seconds;
    named.map(|series| format!("{}, toward nothing in reach", words::motion(series))).or_else(|| {
        (growth >= FAST_GROWTH).then(|| format!("its process grows by {} a second", words::bytes(growth)))
    })
}

/// The call that was caught most often, of those that never gave anything.
fn failing_call(live: &LiveEvidence) -> Option<&CaughtCall> {
    let is_fruitless =
        |call: &CaughtCall| call.error.is_some() || call.is_empty && call.name.starts_with("re");
    let never_works =
        |call: &&CaughtCall| live.calls.iter().all(|other| other.name != call.name || is_fruitless(other));
    // A lock that is contended makes `futex` fail in any program.
    let calls = live.calls.iter().filter(|call| call.name != "futex").filter(never_works);
    calls.max_by_key(|call| call.times).filter(|call| call.times >= FEWEST_FAILURES)
}
