//! Takes an operator's order to the suspect that it is about.

use std::time::Duration;

use super::process::Process;
use super::suspect::Suspect;
use super::{Order, OrderId, Subject};
use crate::model::{Progress, is_same_code, place_of};
use crate::schedule::Priority;

/// The error is the answer to an order that is refused at once.
pub fn deliver<'a>(
    order: Order,
    processes: impl Iterator<Item = &'a mut Process>,
    now: Duration,
) -> Result<(), (OrderId, String)> {
    let subject = order.subject;
    let processes = processes.filter(|process| match subject {
        Subject::Incident(_) => true,
        Subject::Process(pid) => process.is_watched() && process.facts.identity.pid == pid,
    });
    let mut suspects = processes.flat_map(|process| process.suspects.values_mut());
    let suspect = match subject {
        Subject::Incident(id) => suspects
            .find(|suspect| suspect.incident.as_ref().is_some_and(|open| open.record.id == id && id != 0)),
        Subject::Process(_) => {
            suspects.filter(|suspect| suspect.is_known()).max_by_key(|suspect| gravity(suspect))
        }
    };
    let has_moved = |suspect: &Suspect| {
        let place = suspect.last.as_ref().map(|last| place_of(&last.found.report));
        order.shown.as_ref().zip(place).is_some_and(|(shown, place)| !is_same_code(shown, &place))
    };
    let refusal = match suspect {
        _ if !order.action.touches_process() => {
            format!("`{}` does nothing; choose cancel, terminate, kill, stop or a signal", order.action)
        }
        None if matches!(subject, Subject::Process(_)) => {
            format!("{subject} is not a suspect of any watch; `loopmon status` lists those that are")
        }
        None => format!("{subject} is not open; `loopmon status` lists those that are"),
        Some(suspect) if suspect.waiting_order().is_some() => {
            format!("an order about {subject} is already under way")
        }
        Some(suspect) if has_moved(suspect) => {
            format!("{subject} has moved to other code since the question; nothing was done")
        }
        Some(suspect) => {
            *suspect.incident.as_mut().map_or(&mut suspect.order, |open| &mut open.order) =
                Some((order, now));
            suspect.looks.hasten(now, Priority::Decisive);
            return Ok(());
        }
    };
    Err((order.id, refusal))
}

/// Of a process's suspects, an order is about the one with the most against it, and of equals the oldest.
fn gravity(suspect: &Suspect) -> impl Ord + use<> {
    let judgement = suspect.last.as_ref().map(|last| &last.found.report.judgement);
    (
        suspect.waiting_order().is_some(),
        suspect.incident.is_some(),
        judgement.is_some_and(|judgement| judgement.progress == Some(Progress::Stalled)),
        judgement.map(|judgement| judgement.verdict),
        std::cmp::Reverse(suspect.since.at),
    )
}
