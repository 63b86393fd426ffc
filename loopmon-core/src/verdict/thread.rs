//! Joins the kinds of evidence about one thread into its verdict.

use super::marked;
use super::replica::{self, Purpose, Weight};
use crate::model::{Activity, Deadlock, Evidence, Judgement, Pattern, Rule, Verdict, Wait};

pub fn judge(evidence: &Evidence, rule: Rule) -> Judgement {
    if let Some(judgement) = evidence.deadlock.as_ref().and_then(|deadlock| of_deadlock(deadlock, evidence)) {
        return judgement;
    }
    let mut judgement = match &evidence.activity {
        Activity::Waiting(_) if let Some(object) = &evidence.held_up_by => {
            Judgement::new(Verdict::Blocked, format!("it waits for {object}, and that wait may yet end"))
        }
        Activity::Running | Activity::Napping => of_running(evidence, rule),
        Activity::Waiting(wait) => Judgement::new(Verdict::Blocked, waiting(wait)),
        Activity::Helping => Judgement::new(
            Verdict::Busy,
            "it runs the runtime's own work, or takes turns at another thread's",
        ),
        Activity::Housekeeping => {
            Judgement::new(Verdict::Blocked, "it is the runtime's own thread, and wakes only briefly")
        }
        Activity::Parked => Judgement::new(Verdict::Blocked, "its goroutine is parked"),
        Activity::Stopped => Judgement::new(Verdict::Blocked, "it is stopped, by SIGSTOP or job control"),
        Activity::Exited => Judgement::new(Verdict::Busy, "it finished while it was being looked at"),
        Activity::Unreadable(why) => Judgement::new(Verdict::Unknown, why),
    };
    judgement.stack.clone_from(&evidence.stack);
    judgement.hint.clone_from(&evidence.hint);
    judgement.statement.clone_from(&evidence.statement);
    super::live::complete(&mut judgement, evidence);
    judgement.chain =
        evidence.chain.clone().filter(|_| matches!(judgement.verdict, Verdict::Blocked | Verdict::Polling));
    judgement
}

fn of_deadlock(deadlock: &Deadlock, evidence: &Evidence) -> Option<Judgement> {
    let (own, others) = deadlock.parties.split_first()?;
    Some(Judgement {
        stack: if evidence.stack.is_empty() { &own.stack } else { &evidence.stack }.clone(),
        statement: evidence.statement.clone(),
        chain: Some(deadlock.chain.clone()),
        deadlocked_with: others.to_vec(),
        ..Judgement::new(Verdict::Deadlocked, format!("it waits for {}", own.waits_for))
    })
}

/// What is left for a replica to find out, given the marked variables.
pub fn replica_purpose(evidence: &Evidence, rule: Rule) -> Purpose {
    match of_markers(evidence, rule) {
        Some(marked) if marked.verdict.is_loop() && rule == Rule::Paper => Purpose::Nothing,
        Some(marked) if marked.verdict.is_loop() => Purpose::CrossCheck,
        _ => Purpose::Judge,
    }
}

fn of_markers(evidence: &Evidence, rule: Rule) -> Option<Judgement> {
    let mut judgement = marked::judge(evidence.markers.as_ref()?, rule)?;
    if rule == Rule::Exit && judgement.verdict.is_loop() && evidence.activity == Activity::Napping {
        judgement.verdict = Verdict::Polling;
        judgement.reason += ", but it sleeps between passes, as a loop that waits for something does";
    }
    Some(judgement)
}

/// The markers name and explain a loop best. The replica's proof or its evidence of progress has the last
/// word, and its doubt does not.
fn of_running(evidence: &Evidence, rule: Rule) -> Judgement {
    let nothing =
        || (Judgement::new(Verdict::Busy, "it is running, and there is no sign of a loop"), Weight::Doubt);
    let (replicated, weight) = evidence.replica.as_ref().map_or_else(nothing, replica::judge);
    let Some(marked) = of_markers(evidence, rule) else {
        let only_sleeps = evidence.activity == Activity::Napping
            && weight == Weight::Doubt
            && replicated.verdict == Verdict::Busy;
        return if only_sleeps {
            Judgement::new(Verdict::Blocked, "it sleeps, and wakes only briefly")
        } else {
            replicated
        };
    };
    let is_closing = marked.variables.iter().any(|variable| variable.pattern == Pattern::Closing);
    match (weight, replicated.verdict) {
        (Weight::Doubt, _) => marked,
        (_, Verdict::Busy)
            if marked.verdict == Verdict::Busy && (is_closing || replicated.eta_seconds.is_none()) =>
        {
            marked
        }
        (_, Verdict::Busy) => replicated,
        (Weight::Inference, _) if is_closing => marked,
        // The markers saw only the lead-in.
        _ if is_closing && !marked.verdict.is_loop() => Judgement { place: marked.place, ..replicated },
        (_, verdict) if marked.verdict.is_loop() && verdict.is_loop() => {
            let verdict = if verdict == Verdict::Infinite { verdict } else { marked.verdict };
            Judgement { verdict, unless: replicated.unless, ..marked }
        }
        _ => Judgement { place: marked.place, variables: marked.variables, ..replicated },
    }
}

fn waiting(wait: &Wait) -> String {
    match (&wait.system_call, &wait.object) {
        (Some(call), Some(object)) => format!("it waits in {call} on {object}"),
        (Some(call), None) => format!("it waits in {call}"),
        (None, _) => "it waits in the kernel, for a page or because it is frozen".into(),
    }
}
