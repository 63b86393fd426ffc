//! Follows a suspect that has no loop verdict: to a stall, or to an operator's order, and to the end of either.

use std::collections::BTreeMap;
use std::time::Duration;

use tracing::debug;

use super::context::Context;
use super::suspect::{CALM_LOOKS_TO_RECOVER, LastLook, Sequel, Suspect};
use super::{Subject, history, records};
use crate::authorize::{HeldCall, Stay, Waits};
use crate::incident::OpenIncident;
use crate::model::{IncidentKind, Observation, Progress, Verdict, Worker, is_same_code, place_of};
use crate::schedule::Priority;

/// Grounds that arise this soon after a process has joined its watch were there from the start.
const START: Duration = Duration::from_secs(3);

/// The workers of one process that have been suspects from the start. One that has polled ever since is a poller
/// by design, and no stall. They are remembered while they are no suspects, since a poller has its quiet times.
#[derive(Debug, Default)]
pub struct Pollers(BTreeMap<Worker, FirstCall>);

#[derive(Debug)]
struct FirstCall {
    call: HeldCall,
    /// A brief look can miss that, so any look at the call counts.
    polls: bool,
}

impl Pollers {
    /// Takes note of a look, and returns whether it found the worker at the polling that it has always done.
    pub fn recognises(&mut self, suspect: &Suspect, found: &Observation, joined: Duration) -> bool {
        // A timed call began under the watch, and an incident that was taken over knows of an earlier time.
        let has_history = !suspect.grounds.calls().is_empty()
            || found.signs.runs_statement
            || suspect.incident.as_ref().is_some_and(|open| open.record.kind == IncidentKind::Stall);
        if found.signs.is_inconclusive || has_history {
            return false;
        }
        let (call, polls) = (HeldCall::of(found), found.report.judgement.verdict == Verdict::Polling);
        if suspect.since.at <= joined + START {
            self.0.entry(suspect.worker).or_insert_with(|| FirstCall { call: call.clone(), polls });
        }
        self.0.get_mut(&suspect.worker).is_some_and(|first| {
            let is_same = first.call.is(&call);
            first.polls |= is_same && polls;
            first.polls && (is_same || polls)
        })
    }
}

/// What a look without a loop verdict says of the call that it found.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    is_stalled: bool,
    has_advanced: bool,
}

pub fn extend_stay(suspect: &mut Suspect, look: &LastLook, is_poller: bool, context: &Context) -> Standing {
    let (found, progress) = (&look.found, look.found.report.judgement.progress);
    let has_finished_calls = std::mem::take(&mut suspect.has_finished_calls);
    let has_answered = std::mem::take(&mut suspect.has_answered);
    if found.signs.is_inconclusive || look.began < suspect.in_call_since {
        suspect.stay = None;
        return Standing { is_stalled: false, has_advanced: false };
    }
    let call = HeldCall::of(found);
    let stay = suspect.stay.take().filter(|stay| stay.is_in(&call));
    let is_in_short_call = has_finished_calls
        && suspect.grounds.calls().is_empty()
        && found.circumstances.as_ref().is_some_and(|process| !process.open_functions.is_empty());
    // What it did since a signal may be its handler's answer.
    let follows_signal = suspect.last.as_ref().is_some_and(|last| last.precedes_signal);
    let has_advanced = progress == Some(Progress::Advancing)
        || is_in_short_call
        || !follows_signal && stay.as_ref().is_some_and(|stay| stay.has_advanced(found));
    let is_stalled = progress == Some(Progress::Stalled) && !is_poller;

    suspect.has_advanced |= has_advanced;
    // A saturated event loop never leaves its one call. Its answers say nothing of the request that it is in now.
    let has_advanced = has_advanced || has_answered && stay.is_some();
    let waits = history::waits(suspect, context.process, context.shared);
    let stay = suspect.stay.insert(stay.unwrap_or_else(|| Stay::begin(found)));
    stay.extend(found);
    if has_advanced || !is_stalled {
        stay.end_stall();
    }
    if is_stalled {
        stay.extend_stall(waits, &suspect.clock, context.now());
    }
    Standing { is_stalled, has_advanced }
}

/// For a suspect whose incident, if it has one, is neither a loop nor a timeout.
pub fn follow(suspect: &mut Suspect, look: &LastLook, standing: Standing, context: &mut Context) -> Sequel {
    let (found, now) = (&look.found, context.now());
    let is_stall = suspect.stay.as_ref().is_some_and(Stay::is_stall);
    let Some(incident) = &mut suspect.incident else {
        let is_ordered = suspect.order.as_ref().is_some_and(|(_, given)| *given <= look.began)
            && suspect.stay.as_ref().is_some_and(Stay::is_confirmed);
        return match () {
            () if is_stall || is_ordered && standing.is_stalled => {
                records::found_stuck(suspect, IncidentKind::Stall, found, context)
            }
            () if is_ordered => records::found_stuck(suspect, IncidentKind::Order, found, context),
            () => Sequel::Nothing,
        };
    };

    let is_same_call = match &incident.held_call {
        Some(call) => call.is(&HeldCall::of(found)),
        None => is_same_code(&place_of(&incident.record.thread), &place_of(&found.report)),
    };
    let is_about_stall = !is_about_call(incident);
    if suspect.stay.is_some() {
        let is_clear = standing.is_stalled || found.evidence.holder().is_some();
        if !is_same_call && is_clear || is_about_stall && standing.has_advanced {
            debug!(tid = %suspect.tid, "it is in another call, or has got somewhere");
            return Sequel::Recovered;
        }
        if is_same_call && (standing.is_stalled || !is_about_stall) {
            let kind = if is_stall { IncidentKind::Stall } else { incident.record.kind };
            return records::found_stuck(suspect, kind, found, context);
        }
    }

    if incident.order.as_ref().is_some_and(|(_, given)| *given <= look.began) {
        let judgement = &found.report.judgement;
        let reason = judgement.progress_reason.as_ref().unwrap_or(&judgement.reason);
        context.shared.answer(incident, Some(&format!("a fresh look did not find it as it was: {reason}")));
    }
    let doubts = &mut incident.doubts;
    doubts.calm_looks = if suspect.stay.is_some() { doubts.calm_looks + 1 } else { 0 };
    if doubts.calm_looks >= CALM_LOOKS_TO_RECOVER {
        return Sequel::Recovered;
    }
    if doubts.calm_looks > 0 && incident.state.taken().is_some() {
        suspect.looks.hasten(now, Priority::Decisive);
    }
    Sequel::Nothing
}

/// An operator who names a process means the call that it is in, whether or not that is getting anywhere.
fn is_about_call(incident: &OpenIncident) -> bool {
    incident.record.kind == IncidentKind::Order
        || incident.state.taken().is_some_and(|taken| taken.is_ordered)
        || incident.order.as_ref().is_some_and(|(order, _)| matches!(order.subject, Subject::Process(_)))
}

/// Since when it has waited for the look that will open a stall's incident, or close it.
pub fn wanted_look(suspect: &Suspect, waits: Waits) -> Option<Duration> {
    let is_wanted = match &suspect.incident {
        Some(incident) => incident.record.kind == IncidentKind::Stall && incident.doubts.calm_looks > 0,
        None => suspect.stay.as_ref().is_some_and(|stay| stay.awaits_confirmation(waits, &suspect.clock)),
    };
    suspect.last.as_ref().filter(|_| is_wanted && suspect.stay.is_some()).map(|last| last.began)
}
