//! Puts a stuck suspect's case to [`authorize`], and follows up what comes of it.

use std::time::Duration;

use tracing::debug;

use super::context::Context;
use super::hooks::Hook;
use super::suspect::Suspect;
use super::{Checked, Effect, Moment, cancelling, history};
use crate::authorize::{Case, Permit, Refusal, Stay, authorize};
use crate::incident::{OpenIncident, State, Taken, UNWINDING};
use crate::model::{Event, Hooks, IncidentKind, Step, Tally, Worker};
use crate::schedule::Priority;

/// Time for two looks and a hook. Later, the operator no longer expects an order to be carried out.
pub const ORDER_LIFETIME: Duration = Duration::from_secs(30 + Hooks::LONGEST_DEADLINE.as_secs());
/// After this many, the user is told that the action is held up.
const MOST_FAILED_CHECKS: u32 = 3;

/// A permit whose last check is under way.
#[derive(Debug)]
pub struct Attempt {
    pub worker: Worker,
    step: Step,
    taken: Taken,
    /// Under which watch's name, and when, it took a place in the rate limit.
    counted: Option<(String, Duration)>,
}

/// `sibling` is another incident of the process, for which the whole process has been signalled.
pub fn judge_case(
    suspect: &Suspect,
    sibling: Option<&OpenIncident>,
    context: &Context,
) -> Option<Result<(Permit, Taken), Refusal>> {
    let (incident, last, shared) = (suspect.incident.as_ref()?, suspect.last.as_ref()?, &context.shared);
    let past_limit = suspect.grounds.call_past_limit(suspect.clock.worked);
    let is_awaited = |given: Duration| given <= last.began && context.now() < given + ORDER_LIFETIME;
    Some(authorize(&Case {
        now: context.now(),
        process: context.process.id,
        worker: suspect.worker,
        watch: &context.process.watch.spec,
        never: &shared.settings.never,
        has_before_hook: !shared.settings.hooks.before.is_empty(),
        is_stopping: shared.is_stopping,
        trusted_since: context.trusted_since(),
        actions: &shared.actions,
        incident,
        signalled_sibling: sibling,
        look: &last.found,
        looked_at: last.began,
        streak: suspect.streak.as_ref(),
        stay: suspect.stay.as_ref().filter(|_| !incident.record.kind.rests_on_verdict()),
        clock: &suspect.clock,
        waits: history::waits(suspect, context.process, context.shared),
        call: incident.call.as_ref(),
        is_past_limit: past_limit.zip(incident.call.as_ref()).is_some_and(|(past, call)| past.call.is(call)),
        order: incident.order.as_ref().filter(|(_, given)| is_awaited(*given)).map(|(order, _)| order.action),
    }))
}

pub fn attempt(permit: Permit, taken: Taken, suspect: &Suspect, context: &mut Context) -> Attempt {
    let (watch, now) = (&context.process.watch.spec, context.now());
    let is_first_step = suspect.incident.as_ref().is_some_and(|incident| incident.state.taken().is_none());
    let counted = (is_first_step && !taken.is_ordered).then(|| {
        context.shared.actions.add(watch, now);
        (watch.name.clone(), now)
    });
    let attempt = Attempt { worker: suspect.worker, step: permit.step(), taken, counted };
    // A stall that is only reported may be a healthy call, and is learned from.
    if !suspect.is_in_loop_incident() {
        context.shared.outbox.push(Effect::DoNotLearn(context.process.id, suspect.worker));
    }
    context.shared.outbox.push(Effect::Signal(Box::new(permit)));
    attempt
}

pub fn refused(refusal: Refusal, suspect: &mut Suspect, context: &mut Context) {
    let Some(incident) = &mut suspect.incident else { return };
    match refusal {
        Refusal::NotYet(why) => debug!(tid = %suspect.tid, "no action yet: {why}"),
        Refusal::Stale(why) => {
            debug!(tid = %suspect.tid, "another look is needed: {why}");
            suspect.looks.hasten(context.now(), Priority::Decisive);
        }
        Refusal::Hook(action) => {
            incident.state = State::Hook;
            let label = context.process.watch.label().into();
            let hook = Hook {
                moment: Moment::Before(action),
                key: incident.key,
                incident: incident.record.id,
                label,
            };
            context.shared.outbox.hooks.add(hook, incident.record.clone()).expect("it always has room");
        }
        Refusal::Report | Refusal::Ask => {
            if incident.state == State::Open {
                incident.state = State::Due { since: Duration::ZERO };
            }
            withhold(incident, None, context);
            if refusal == Refusal::Ask && incident.is_time_to_ask(context.policy(), context.now()) {
                context.shared.outbox.event(Event::Question(Box::new(incident.record.clone())));
            }
        }
        Refusal::Withheld(why) => {
            let looked_at = suspect.last.as_ref().map(|last| last.began);
            if incident.order.as_ref().is_some_and(|(_, given)| Some(*given) <= looked_at) {
                context.shared.answer(incident, Some(&why));
            }
            withhold(incident, Some(why), context);
        }
    }
}

pub fn checked(checked: Checked, attempt: Attempt, suspect: &mut Suspect, context: &mut Context) {
    let (now, policy) = (context.now(), context.policy());
    if let Some((watch, noted)) = attempt.counted.filter(|_| !matches!(checked, Checked::Sent)) {
        context.shared.actions.remove(&watch, noted);
    }
    let Some(incident) = &mut suspect.incident else { return };
    let why = match checked {
        Checked::Sent => {
            incident.note_signal(attempt.step, attempt.taken, policy, &context.process.cpu);
            incident.doubts = Default::default();
            // Whatever is found next must earn another step as the first did.
            if attempt.step == Step::Cancel && !incident.is_in_same_call() {
                (suspect.streak, suspect.stay, suspect.hold) = (None, None, None);
            }
            suspect.last.iter_mut().for_each(|last| last.precedes_signal = true);
            context.shared.outbox.store(incident, None);
            context.count(Tally::Signal, 1);
            if incident.order.as_ref().is_some_and(|(order, _)| order.action == attempt.taken.action) {
                context.shared.answer(incident, None);
            }
            // Halfway through the grace, unless that look would hold up the one after it.
            let half = policy.grace / 2;
            let wait = match () {
                () if attempt.step == Step::Cancel => UNWINDING,
                () if suspect.looks.took < half => half,
                () => policy.grace,
            };
            return suspect.looks.fix(now + wait, Priority::Decisive);
        }
        Checked::Gone => return,
        Checked::Revoked => return suspect.looks.hasten(now, Priority::Decisive),
        Checked::CannotCancel(why) => {
            context.shared.answer(incident, Some(&format!("it cannot be cancelled: {why}")));
            return cancelling::give_up(incident, why, context);
        }
        Checked::Failed(error) => {
            let why = format!("{} could not be sent: {error}", attempt.step.name());
            context.shared.answer(incident, Some(&why));
            return withhold(incident, Some(why), context);
        }
        Checked::Left => {
            (suspect.streak, suspect.stay) = (None, None);
            let why = "a last check did not find the thread where it had been stuck";
            context.shared.answer(incident, Some(why));
            why.to_owned()
        }
        Checked::Unsure(why) => format!("a last check could not be made: {why}"),
    };
    debug!(tid = %suspect.tid, "no signal was sent: {why}");
    incident.doubts.failed_checks += 1;
    incident.doubts.put_off(now);
    suspect.looks.hasten(incident.doubts.retry_at, Priority::Decisive);
    if incident.doubts.failed_checks >= MOST_FAILED_CHECKS {
        context.shared.answer(incident, Some(&why));
        withhold(incident, Some(why), context);
    }
}

fn withhold(incident: &mut OpenIncident, objection: Option<String>, context: &mut Context) {
    if incident.withhold(objection, &context.process.cpu) {
        context.shared.outbox.store(incident, None);
        context.count(Tally::Withheld, incident.record.withheld.is_some().into());
    }
}

/// Asks for the look on which an action will rest.
pub fn hasten_if_due(suspect: &mut Suspect, context: &Context) {
    let (policy, waits) = (context.policy(), history::waits(suspect, context.process, context.shared));
    let is_due = match (&suspect.streak, &suspect.last) {
        // So that a long look straddles the end of the patience.
        (Some(streak), _) => streak.is_nearly_due(policy, waits, &suspect.clock, suspect.looks.took / 2),
        (None, Some(last)) => {
            last.found.report.judgement.verdict.can_time_out()
                && suspect.grounds.call_past_limit(suspect.clock.worked).is_some()
        }
        (None, None) => false,
    };
    let is_stall = suspect.incident.as_ref().is_some_and(|open| open.record.kind == IncidentKind::Stall);
    let is_due_stall = |stay: &Stay| match is_stall {
        true => stay.has_outlasted_patience(waits, &suspect.clock),
        // The look that opens its incident will call for the action too.
        false => {
            policy.patience.is_none()
                && waits.stall_patience.is_zero()
                && stay.awaits_confirmation(waits, &suspect.clock)
        }
    };
    let is_due = is_due || policy.act_on.stalls && suspect.stay.as_ref().is_some_and(is_due_stall);
    let may_act = |incident: &OpenIncident| {
        incident.record.id != 0 && !incident.record.due && context.now() >= incident.doubts.retry_at
    };
    if is_due && suspect.looks.running().is_none() && suspect.incident.as_ref().is_none_or(may_act) {
        suspect.looks.hasten(context.now(), Priority::Decisive);
    }
}

/// Asks for the look on which a second signal will rest. If nothing comes of that, or there is no second signal,
/// the user is told that the loop goes on.
pub fn end_grace(suspect: &mut Suspect, is_exiting: bool, context: &Context) {
    let Some(incident) = &mut suspect.incident else { return };
    let Some(end) = incident.state.grace_end().filter(|&end| end <= context.now()) else { return };
    // An exit can take long, with a core dump, and a recovery takes a second look.
    if !incident.was_killed() && (is_exiting || incident.doubts.calm_looks > 0) {
        return;
    }
    let has_looked = suspect.last.as_ref().is_some_and(|last| last.began >= end);
    let is_retrying = (1..MOST_FAILED_CHECKS).contains(&incident.doubts.failed_checks);
    let has_sequel = incident.second_step(context.policy()).is_some() || incident.is_being_cancelled();
    if !has_sequel || has_looked && !is_retrying {
        incident.outlast_grace(&context.process.cpu);
    } else if suspect.looks.running().is_none() && incident.doubts.retry_at < end {
        suspect.looks.hasten(context.now(), Priority::Decisive);
        // Once only: a look that finds nothing to judge is followed by a routine one.
        incident.doubts.retry_at = end;
    }
}
