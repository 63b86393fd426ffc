//! Says whether a thread is getting anywhere. `stalled` only reports unless the operator opts in, so it needs no
//! proof: it is what remains when a thread stays in one call and nothing shows an advance.

use loopmon_replica::CallResult;

use super::{unnamed, words};
use crate::model::{
    Activity, CaughtCall, Evidence, Finding, Judgement, LiveEvidence, Measure, Pattern, Progress, Series,
    Trend, Verdict, tenths,
};

/// An exit that is further away than this is none to whoever waits for it.
const FARTHEST_EXIT: f64 = 7.0 * 86_400.0;
/// Some number in reach lies ahead of any counter, so a mere number must be nearer than a length.
pub(super) const FARTHEST_NUMBER: f64 = 86_400.0;
/// What ends sooner than this is an inner loop, or else it no longer matters.
const NEAREST_EXIT: f64 = 0.5;
const FEWEST_SAMPLES: u32 = 8;
/// Fewer changes may all go one way by chance.
const FEWEST_CHANGES: u32 = 4;
const FEWEST_FAILURES: u32 = 3;
/// A runtime reads a little now and then on its own account.
const FEWEST_INTAKES: u32 = 3;
const LARGE_INTAKE: u64 = 64 << 10;

pub(super) struct Assessment {
    progress: Progress,
    reason: String,
    percent_done: Option<f64>,
    eta_seconds: Option<f64>,
}

pub(super) fn found(progress: Progress, reason: impl Into<String>) -> Assessment {
    Assessment { progress, reason: reason.into(), percent_done: None, eta_seconds: None }
}

pub fn judge(judgement: &mut Judgement, evidence: &Evidence) {
    let found = match &evidence.live {
        live if judgement.verdict.is_loop() => Some(found(
            Progress::Stalled,
            live.as_ref().and_then(runaway).unwrap_or_else(|| judgement.reason.clone()),
        )),
        None => None,
        Some(live) if evidence.activity == Activity::Napping => of_napping(judgement, evidence, live),
        Some(live) => Some(
            advance(judgement, evidence, live).unwrap_or_else(|| without_advance(judgement, evidence, live)),
        ),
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
    let is_clear = |series: &Series| {
        closes(series)
            && series.bound.as_ref().is_some_and(|bound| bound.is_length)
            && (is_lasting(series) || series.measure == Measure::FileOffset)
    };
    live.samples >= FEWEST_SAMPLES
        && (live.series.iter().any(is_clear) || takes_in(live) && unnamed::is_varied(live))
}

/// Whether it has kept moving one way.
pub(super) fn is_lasting(series: &Series) -> bool {
    series.is_steady() && series.changes >= FEWEST_CHANGES
}

/// Whether a quantity of the program's heads for a bound that it will reach in a time worth waiting.
pub(super) fn closes(series: &Series) -> bool {
    let (Some(bound), Some(seconds)) = (&series.bound, series.seconds_to_bound()) else { return false };
    let has_moved = match series.measure {
        Measure::Position | Measure::FileOffset => series.trend == Trend::Rising,
        Measure::Value | Measure::Length => is_lasting(series),
        _ => false,
    };
    has_moved
        && (NEAREST_EXIT..if bound.is_length { FARTHEST_EXIT } else { FARTHEST_NUMBER }).contains(&seconds)
}

fn takes_in(live: &LiveEvidence) -> bool {
    live.intakes >= FEWEST_INTAKES || live.bytes_read >= LARGE_INTAKE
}

/// A thread that mostly sleeps has `progress` only if it retries something or gets something done.
fn of_napping(judgement: &Judgement, evidence: &Evidence, live: &LiveEvidence) -> Option<Assessment> {
    let is_polling = judgement.verdict == Verdict::Polling;
    let mut calls = evidence
        .replica
        .iter()
        .filter_map(|replica| replica.telling_run())
        .flat_map(|run| &run.report.outside.calls);
    let retries = is_polling && calls.any(|call| call.result != CallResult::NothingReady);
    let retry =
        || retries.then(|| judgement.reason.clone()).or_else(|| failing_call(live).map(words::failing));
    let unknown = || found(Progress::Unknown, "it mostly sleeps, and no call of its was seen to fail");
    advance(judgement, evidence, live)
        .or_else(|| Some(found(Progress::Stalled, retry()?)))
        .or_else(|| (judgement.verdict != Verdict::Blocked).then(unknown))
}

fn advance(judgement: &Judgement, evidence: &Evidence, live: &LiveEvidence) -> Option<Assessment> {
    if let Some(series) = most_telling_closer(live) {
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
        let reason = "it holds a deadline that is yet to pass";
        return Some(Assessment { eta_seconds: Some(tenths(seconds)), ..found(Progress::Advancing, reason) });
    }
    if judgement.verdict == Verdict::Polling {
        return None;
    }
    // The replica's and the markers' times are measured on the live thread.
    if judgement.eta_seconds.is_some_and(|seconds| seconds <= FARTHEST_EXIT) {
        return Some(found(Progress::Advancing, &judgement.reason));
    }
    if evidence.replica.as_ref().is_some_and(|replica| replica.surroundings.moves_data)
        && live.bytes_written == 0
    {
        return Some(found(Progress::Advancing, "it sends or receives data"));
    }
    // The kernel's count of what a thread has read leaves out these calls.
    if live.exchanges > 0 || has_succeeded(live, &["recv", "accept"]) {
        return Some(found(Progress::Advancing, "it receives data or serves new clients"));
    }
    let intake = || format!("it takes in {} a second", words::bytes(live.bytes_read as f64 / live.seconds));
    takes_in(live).then(|| found(Progress::Advancing, intake()))
}

/// Of cursors, the end waits for the slowest. Any counter lies short of a long text's length, and of those the one
/// that will get there first is the position in it.
fn most_telling_closer(live: &LiveEvidence) -> Option<&Series> {
    let rank = |series: &Series| {
        let (is_cursor, seconds) =
            (matches!(series.measure, Measure::Position | Measure::FileOffset), series.seconds_to_bound());
        let is_length = series.bound.as_ref().is_some_and(|bound| bound.is_length);
        (is_cursor, is_length, seconds.map(|seconds| if is_cursor { seconds } else { -seconds }))
    };
    live.series
        .iter()
        .filter(|series| closes(series))
        .max_by(|a, b| rank(a).partial_cmp(&rank(b)).expect("the times are finite"))
}

fn without_advance(judgement: &Judgement, evidence: &Evidence, live: &LiveEvidence) -> Assessment {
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
    if has_succeeded(live, &["send"]) {
        return found(Progress::Unknown, "it sends data, and nothing shows how far it has come");
    }
    let Some(holder) = live.holder.as_ref().filter(|_| live.samples >= FEWEST_SAMPLES) else {
        return found(Progress::Unknown, "no one call was seen to hold it");
    };
    if holder.has_jobs {
        return found(
            Progress::Unknown,
            "it finishes one job after another, and nothing shows how many are left",
        );
    }
    if holder.moves_on {
        return found(Progress::Unknown, "it goes on from one step to the next, and no loop holds it");
    }
    if judgement.eta_seconds.is_some() {
        return stalled("its exit is over a week away".into());
    }
    if let Some(why) = runaway(live) {
        return stalled(why);
    }
    if judgement.variables.iter().any(|variable| variable.pattern == Pattern::Closing) {
        return found(Progress::Unknown, "it is closing on a bound, and its speed could not be measured");
    }
    if holder.recurses && !holder.is_in_loop && holder.is_managed {
        return found(Progress::Unknown, "it recurses, and nothing shows how far it has come");
    }
    let runs = evidence.replica.iter().flat_map(|replica| &replica.runs);
    let reads_new_data = runs.clone().any(|run| run.report.finding == Finding::NewData)
        && runs.clone().all(|run| run.shape().is_none());
    unnamed::assess(live, reads_new_data).unwrap_or_else(stalled)
}

/// A named quantity that keeps moving one way.
fn runaway(live: &LiveEvidence) -> Option<String> {
    let named =
        live.series.iter().filter(|series| is_lasting(series) && !series.name.is_empty() && !closes(series));
    named
        .min_by_key(|series| series.depth)
        .map(|series| format!("{}, toward nothing in reach", words::motion(series)))
}

/// Whether a system call whose name starts in one of these ways was seen to give something.
fn has_succeeded(live: &LiveEvidence, starts: &[&str]) -> bool {
    let is_named = |call: &CaughtCall| starts.iter().any(|start| call.name.starts_with(start));
    live.calls.iter().any(|call| is_named(call) && call.error.is_none() && !call.is_empty)
}

/// The call that was caught most often, of those that never gave anything.
fn failing_call(live: &LiveEvidence) -> Option<&CaughtCall> {
    let is_fruitless = |call: &CaughtCall| {
        call.error.is_some()
            || call.is_empty && ["read", "recv"].iter().any(|start| call.name.starts_with(start))
    };
    let never_works =
        |call: &&CaughtCall| live.calls.iter().all(|other| other.name != call.name || is_fruitless(other));
    // A lock that is contended makes `futex` fail in any program.
    let calls = live.calls.iter().filter(|call| call.name != "futex").filter(never_works);
    calls.max_by_key(|call| call.times).filter(|call| call.times >= FEWEST_FAILURES)
}
