//! The way from a verdict to a signal. Every guard stands in [`authorize`], in order, and nothing else can
//! make a [`Permit`].

mod patience;
mod rate_limit;
mod spared;
mod stay;
mod waits;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use patience::{Streak, WorkClock};
pub(crate) use rate_limit::ActionLog;
pub use rate_limit::PastAction;
pub(crate) use stay::{HeldCall, Stay};
pub(crate) use waits::{Lateness, Waits};
use wildmatch::WildMatch;

use crate::incident::{OpenIncident, State, Taken};
use crate::model::{
    Action, Call, Circumstances, Frame, LoopFrame, Observation, ProcessId, Stamp, Step, Tid, WaiterId,
    WatchSpec, Worker, is_same_code, place_of,
};

/// The longest that a look takes on a crowded host.
pub const OLDEST_EVIDENCE: Duration = Duration::from_secs(35);
/// How long the last check may take. A thread that is starved of CPU is slow to pause.
pub const PERMIT_LIFETIME: Duration = Duration::from_secs(2);

/// The right to take one step against one process, once a last check has found the thread still stuck.
#[derive(Debug)]
pub struct Permit {
    process: ProcessId,
    step: Step,
    last_check: LastCheck,
    expires: Duration,
}

/// What must still be true at the moment of the signal. It has a call, a frame or waits.
#[derive(Debug)]
pub struct LastCheck {
    pub worker: Worker,
    pub tid: Tid,
    /// This timed call is still open.
    pub call: Option<Call>,
    pub frame: Option<LoopFrame>,
    /// Every worker of a deadlock is still in its wait.
    pub waits: BTreeMap<WaiterId, Stamp>,
    /// What the deciding look found, by which a cancellation knows whether it can work.
    pub place: Frame,
    pub is_in_regex: bool,
}

impl Permit {
    pub fn process(&self) -> ProcessId {
        self.process
    }

    pub fn step(&self) -> Step {
        self.step
    }

    pub fn last_check(&self) -> &LastCheck {
        &self.last_check
    }

    /// On the monotonic clock.
    pub fn expires(&self) -> Duration {
        self.expires
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The action is not due, for this reason.
    NotYet(&'static str),
    /// The look cannot be trusted, for this reason, and another is needed.
    Stale(&'static str),
    /// This action is due, and its hook must run first.
    Hook(Action),
    /// The action is due, and it is only to report.
    Report,
    /// The action is due, and it is to ask the operator.
    Ask,
    /// The action is due, and must not be taken. The user is told why.
    Withheld(String),
}

/// All that the decision rests on.
pub(crate) struct Case<'a> {
    pub now: Duration,
    pub process: ProcessId,
    pub worker: Worker,
    pub watch: &'a WatchSpec,
    /// The never list that holds for every watch.
    pub never: &'a [WildMatch],
    pub has_before_hook: bool,
    pub is_stopping: bool,
    /// When a policy or a never list last changed, or loopmon last woke from being stopped.
    pub trusted_since: Duration,
    pub actions: &'a ActionLog,
    pub incident: &'a OpenIncident,
    /// Another incident of the same process, for which the whole process has been signalled.
    pub signalled_sibling: Option<&'a OpenIncident>,
    /// The latest look, which found the thread stuck, and when it began.
    pub look: &'a Observation,
    pub looked_at: Duration,
    /// The looks in a row that found this loop. `None` where the latest found no loop.
    pub streak: Option<&'a Streak>,
    /// The looks in a row that found this call, for a stall or an order. With neither, it is a timeout.
    pub stay: Option<&'a Stay>,
    pub clock: &'a WorkClock,
    pub waits: Waits,
    /// The overdue call in which the look found the thread.
    pub call: Option<&'a Call>,
    pub is_past_limit: bool,
    /// The action that the operator ordered before the look began.
    pub order: Option<Action>,
}

/// Returns the permit, and the action that its step belongs to.
pub(crate) fn authorize(case: &Case) -> Result<(Permit, Taken), Refusal> {
    use Refusal::*;
    let (policy, incident, taken) = (&case.watch.policy, case.incident, case.incident.state.taken());
    let require = |condition: bool, refusal: Refusal| if condition { Ok(()) } else { Err(refusal) };
    let withhold_for = |objection: Option<String>| objection.map_or(Ok(()), |why| Err(Withheld(why)));

    // The evidence is fresh, and the incident is on record.
    require(!case.is_stopping, NotYet("loopmon is stopping"))?;
    require(incident.record.id != 0, NotYet("the incident is not stored yet"))?;
    require(case.now <= case.looked_at + OLDEST_EVIDENCE, Stale("the look took too long"))?;
    require(case.looked_at >= case.trusted_since, Stale("it began before a reload or a stall of loopmon"))?;

    // The verdict has held: at two looks, and for the patience unless an operator's order stands in for it.
    let was_ordered = taken.is_some_and(|taken| taken.is_ordered);
    match (case.streak, case.stay) {
        (Some(streak), _) => {
            let is_ordered_loop =
                was_ordered && is_same_code(&place_of(&incident.record.thread), &place_of(&case.look.report));
            require(streak.is_confirmed(), NotYet("only one look has found this loop"))?;
            require(
                case.order.is_some() || is_ordered_loop || streak.is_due(policy, case.waits, case.clock),
                NotYet("the patience is not over, or the policy does not act on the verdict"),
            )?;
        }
        (None, Some(stay)) if case.order.is_some() || was_ordered => {
            require(stay.is_confirmed(), NotYet("only one look has found this call"))?;
        }
        (None, Some(stay)) => {
            require(policy.act_on.stalls, NotYet("the policy does not act on stalls"))?;
            require(stay.has_outlasted_patience(case.waits, case.clock), NotYet("the patience is not over"))?;
        }
        (None, None) => require(
            case.look.report.judgement.verdict.can_time_out() && policy.limit.is_some() && case.is_past_limit,
            NotYet("no call is past a limit"),
        )?,
    }

    // A process gets one action, unless the operator orders another. Only `terminate` and `cancel` have more steps.
    let second_step = match taken.filter(|_| case.order.is_none()) {
        Some(Taken { action: Action::Stop, .. }) => {
            return Err(Withheld("someone continued it, so it is not stopped again".into()));
        }
        Some(taken) => {
            let step = incident.second_step(policy).ok_or(NotYet("it has had its signal"))?;
            // A handler may have broken the loop during the grace, and left a healthy process.
            require(case.looked_at >= incident.next_step_after(), NotYet("the look began within the grace"))?;
            Some((step, taken))
        }
        None => None,
    };
    if let Some(sibling) = case.signalled_sibling.filter(|_| case.order.is_none() && second_step.is_none()) {
        require(sibling.state.grace_end().is_none(), NotYet("it is about to go with another loop"))?;
        return Err(Withheld(format!(
            "its process was already signalled, for incident {}",
            sibling.record.id
        )));
    }

    // Nothing spares the process or its loop.
    let Some(around @ Circumstances { executable: Some(_), .. }) = &case.look.circumstances else {
        return Err(Withheld("the process could not be identified".into()));
    };
    let is_operators = case.order.is_some() || second_step.is_some_and(|(_, taken)| taken.is_ordered);
    let action =
        second_step.map(|(_, taken)| taken.action).or(case.order).unwrap_or(incident.planned_action(policy));
    withhold_for(spared::process(around, policy.never.iter().chain(case.never)))?;
    withhold_for(spared::mere_caller(case.look))?;
    withhold_for(spared::ignored(&policy.ignore, case.look, &incident.record, around))?;
    withhold_for(spared::keepalive(case.look, around).filter(|_| !is_operators))?;

    // The operator's hook has run, and the look began after it.
    match incident.state {
        State::Open => require(!case.has_before_hook, Hook(action))?,
        State::Hook => return Err(NotYet("its hook is running")),
        State::Due { since } => require(case.looked_at >= since, Stale("it began before the hook's end"))?,
        State::Grace { .. } | State::Signalled(_) => {}
        State::Closed => return Err(NotYet("the incident is over")),
    }

    // The action does something to the process.
    let step = second_step.map(|(step, _)| step).or(action.first_step(policy));
    let step = step.ok_or(if action == Action::Ask { Ask } else { Report })?;

    // The rate limit stops a storm that nobody is watching, so an order is exempt.
    if second_step.is_none() && case.order.is_none() {
        case.actions.has_room(case.watch, case.now).map_err(Withheld)?;
    }

    // A last check will be able to tell whether the thread is still there.
    let positions = case.streak.map(Streak::earlier_positions).or(case.stay.map(Stay::earlier_positions));
    let frame = positions.zip(around.loop_frame.clone()).map(|(positions, frame)| match positions {
        [] => frame,
        positions => LoopFrame { positions: positions.into(), ..frame },
    });
    // A stall may have ended within a timed call that goes on.
    let is_call_enough = case.stay.is_none() || is_operators;
    let waits =
        case.look.evidence.deadlock.as_ref().map(|deadlock| deadlock.stamps.clone()).unwrap_or_default();
    require(
        !waits.is_empty() || frame.is_some() || case.call.is_some() && is_call_enough,
        Withheld("its stack could not be read well enough to check it just before a signal".into()),
    )?;

    let last_check = LastCheck {
        worker: case.worker,
        tid: case.look.report.tid,
        call: case.call.cloned(),
        frame,
        waits,
        place: place_of(&case.look.report),
        is_in_regex: case.look.evidence.live.as_ref().is_some_and(|live| live.regex.is_some()),
    };
    let permit = Permit { process: case.process, step, last_check, expires: case.now + PERMIT_LIFETIME };
    let taken = second_step.map_or(Taken { action, is_ordered: case.order.is_some() }, |(_, taken)| taken);
    Ok((permit, taken))
}
