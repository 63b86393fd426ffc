//! Joins the kinds of evidence about one thread into its verdict.

use super::marked;
use crate::model::{Activity, Evidence, Judgement, Rule, Verdict, Wait};

pub fn judge(evidence: &Evidence, rule: Rule) -> Judgement {
    let mut judgement = match &evidence.activity {
        Activity::Running | Activity::Napping => of_running(evidence, rule),
        Activity::Waiting(wait) => Judgement::new(Verdict::Blocked, waiting(wait)),
        Activity::Parked => Judgement::new(Verdict::Blocked, "its goroutine is parked"),
        Activity::Stopped => Judgement::new(Verdict::Blocked, "it is stopped, by SIGSTOP or job control"),
        Activity::Exited => Judgement::new(Verdict::Busy, "it finished while it was being looked at"),
        Activity::Unreadable(why) => Judgement::new(Verdict::Unknown, why),
    };
    judgement.stack.clone_from(&evidence.stack);
    judgement
}

fn of_running(evidence: &Evidence, rule: Rule) -> Judgement {
    let Some(mut judgement) = evidence.markers.as_ref().and_then(|markers| marked::judge(markers, rule))
    else {
        return Judgement::new(Verdict::Busy, "it is running, and there is no sign of a loop");
    };
    if rule == Rule::Exit && judgement.verdict.is_loop() && evidence.activity == Activity::Napping {
        judgement.verdict = Verdict::Polling;
        judgement.reason += ", but it sleeps between passes, as a loop that waits for something does";
    }
    judgement
}

fn waiting(wait: &Wait) -> String {
    match (&wait.system_call, &wait.object) {
        (Some(call), Some(object)) => format!("it waits in {call} on {object}"),
        (Some(call), None) => format!("it waits in {call}"),
        (None, _) => "it waits in the kernel, for a page or because it is frozen".into(),
    }
}
