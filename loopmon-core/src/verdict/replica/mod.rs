//! Judges a thread by what its replicas found.

mod confirm;
mod growth;
mod plan;
#[cfg(test)]
mod tests;
mod waiting;
mod words;

use loopmon_replica::{Closing, Stop};
pub use plan::{Purpose, next_run};

use self::confirm::confirmed;
use self::growth::{Trend, trend};
use self::words::Described;
use crate::model::{Finding, Judgement, ReplicaEvidence, Run, Shape, Surroundings, Verdict};

/// How far a judgement outweighs the marked variables'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// A proof, or evidence of progress.
    Decisive,
    Inference,
    Doubt,
}

pub fn judge(evidence: &ReplicaEvidence) -> (Judgement, Weight) {
    let (mut judgement, weight) = if let Some(run) = proof(evidence) {
        (of_loop(evidence, run), Weight::Decisive)
    } else if evidence.surroundings.moves_data {
        (Judgement::new(Verdict::Busy, "it is sending or receiving data"), Weight::Decisive)
    } else if let Some(run) = evidence.runs.iter().rfind(|run| shows_progress(run)) {
        of_progress(evidence, run)
    } else if let Some(run) = confirmed(evidence) {
        (of_loop(evidence, run), Weight::Inference)
    } else if let Some(failure) = evidence.failure.as_ref() {
        (Judgement::new(Verdict::Unknown, failure), Weight::Doubt)
    } else {
        of_doubt(evidence)
    };
    if judgement.verdict > Verdict::Unknown || !judgement.variables.is_empty() {
        judgement.place.clone_from(&evidence.names.place);
    }
    (judgement, weight)
}

/// A run whose state recurred, with nothing left that could change it.
fn proof(evidence: &ReplicaEvidence) -> Option<&Run> {
    evidence.runs.iter().rfind(|run| {
        let Finding::Cycle(shape) = &run.report.finding else { return false };
        let is_closed =
            shape.is_whole && shape.reads_foreign.is_none() && !shape.writes_shared && !shape.rewrites_code;
        run.is_consistent
            && is_closed
            && !run.report.outside.asks
            && !run.report.outside.has_outrun_clock
            && !has_company(&evidence.surroundings, shape)
    })
}

/// Something else in the process could change what the loop reads, or take the thread out of it.
fn has_company(surroundings: &Surroundings, shape: &Shape) -> bool {
    let may_be_written = surroundings.other_threads > 0 || surroundings.has_asynchronous_io;
    let may_be_told_to_end =
        surroundings.is_interpreted || waiting::Heeded::by_machine_code(shape, surroundings).ending_handlers;
    may_be_written && shape.reads_writable_memory
        || may_be_told_to_end && !surroundings.ending_handlers.is_empty()
        || !surroundings.handlers.is_empty()
        || surroundings.has_timers
}

/// A run that went astray can exit or complain too, so that counts only from one consistent state.
fn shows_progress(run: &Run) -> bool {
    match run.report.finding {
        Finding::Closing(_) => true,
        Finding::SlowProgress { .. } | Finding::Stopped(Stop::Exits) => run.is_consistent,
        Finding::Stopped(Stop::Calls(call)) => run.is_consistent && words::is_output_or_input(call),
        _ => false,
    }
}

fn of_loop(evidence: &ReplicaEvidence, run: &Run) -> Judgement {
    let (shape, outside) = (run.shape().expect("the run found a loop"), &run.report.outside);
    let described = Described::new(shape, evidence);
    let is_exact = matches!(run.report.finding, Finding::Cycle(_));
    let leaks = shape.fills_memory && trend(&evidence.runs) == Trend::Growing;
    let grows = !is_exact && (leaks || !shape.capacities.is_empty());
    let repetition = described.repetition(is_exact, grows);
    let calls = words::calls(outside, &evidence.surroundings);
    let reason = calls.map_or(repetition.clone(), |calls| format!("{calls}, and {repetition}"));

    let is_idle = waiting::is_idle(shape, &described, evidence);
    let (verdict, reason, unless) = if proof(evidence).is_some() {
        (Verdict::Infinite, reason, Vec::new())
    } else if shape.writes_shared && !is_idle {
        (
            Verdict::Busy,
            "it repeats, but writes to shared memory, where another process may be using it".into(),
            Vec::new(),
        )
    } else if let Some(awaited) = waiting::awaited(run, &described, evidence) {
        (
            Verdict::Polling,
            words::calls(outside, &evidence.surroundings).unwrap_or_else(|| words::waiting(outside, is_idle)),
            awaited,
        )
    } else if shape.follows_clock && !waiting::is_explained(run) {
        // The replica's clock leaps, so what the loop makes of it says nothing of the live thread.
        let reason = "it repeats, but takes its decisions from the clock";
        return Judgement::new(Verdict::Busy, reason);
    } else {
        let runs_away = grows || shape.recurses || described.runs_away();
        let verdict = if runs_away { Verdict::Runaway } else { Verdict::Repeating };
        (verdict, reason, waiting::possible_rescuers(run, evidence))
    };
    Judgement { unless, variables: described.variables(), ..Judgement::new(verdict, reason) }
}

fn of_progress(evidence: &ReplicaEvidence, run: &Run) -> (Judgement, Weight) {
    let busy = |reason: String| (Judgement::new(Verdict::Busy, reason), Weight::Decisive);
    let closing = match &run.report.finding {
        Finding::Closing(closing) => closing,
        Finding::Stopped(stop) => return busy(words::stop(*stop, &run.report.outside)),
        _ => return busy("fast-forwarding its counters brings it nearer to an exit".into()),
    };
    let (variable, subject) = words::closing(closing, evidence.names.tests.first());
    let reason = match closing {
        Closing { clock_seconds: Some(_), .. } => "it is waiting for a deadline to pass".into(),
        Closing { is_inner: true, .. } => format!("{subject} is closing on its bound, and more may follow"),
        _ => format!("{subject} is closing on the loop's exit"),
    };
    let eta_seconds = closing.clock_seconds.or_else(|| time_to_finish(evidence));
    let judgement =
        Judgement { variables: vec![variable], eta_seconds, ..Judgement::new(Verdict::Busy, reason) };
    // The end of an inner loop says nothing of the loop around it.
    (judgement, if closing.is_inner { Weight::Doubt } else { Weight::Decisive })
}

/// From the live thread's speed between two pauses. A replica's own speed says nothing of it.
fn time_to_finish(evidence: &ReplicaEvidence) -> Option<f64> {
    let mut closings = evidence.runs.iter().filter_map(|run| match &run.report.finding {
        Finding::Closing(closing) if !closing.is_inner => Some((run.at, closing)),
        _ => None,
    });
    let ((then, before), (now, after)) = (closings.next()?, closings.next_back()?);
    let speed = (before.passes_left - after.passes_left) / now.checked_sub(then)?.as_secs_f64();
    let seconds = (10.0 * after.passes_left / speed).round() / 10.0;
    (before.test.at == after.test.at && speed > 0.0 && seconds.is_finite()).then_some(seconds)
}

fn of_doubt(evidence: &ReplicaEvidence) -> (Judgement, Weight) {
    let is_informative = |run: &&Run| run.report.finding != Finding::Stopped(Stop::OutOfTime);
    let Some(Run { report, .. }) = evidence.runs.iter().rfind(is_informative) else {
        return (
            Judgement::new(Verdict::Busy, "no sign of a loop was found in the time allowed"),
            Weight::Doubt,
        );
    };
    let (reason, weight) = match &report.finding {
        Finding::NewData => ("it keeps reading data that it has not read before".into(), Weight::Decisive),
        Finding::Irregular { .. } | Finding::SlowProgress { .. } => {
            ("the values that decide its path keep changing".into(), Weight::Doubt)
        }
        Finding::Stopped(stop) => (words::stop(*stop, &report.outside), Weight::Doubt),
        Finding::Undecided(why) => (format!("no loop could be shown: {why}"), Weight::Doubt),
        _ => ("it repeated for a moment, but a second look did not find the same loop".into(), Weight::Doubt),
    };
    (Judgement::new(Verdict::Busy, reason), weight)
}
