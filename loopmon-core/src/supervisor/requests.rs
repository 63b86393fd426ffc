//! Joins a suspect to the requests that it may be serving.

use std::time::Duration;

use super::context::Facts;
use super::suspect::Suspect;
use crate::model::{OpenRequest, Request, Serving, milliseconds};

/// How long after a request was read another worker may be found to have become stuck in it. A worker that sleeps
/// is noticed later than one that spins.
const HANDOVER: Duration = Duration::from_millis(1500);
const HANDOVER_TO_A_SLEEPER: Duration = Duration::from_secs(8);

/// One that began after the suspect was first found in its call only queues behind it.
pub fn fitting<'a>(suspect: &Suspect, process: &'a Facts) -> Vec<&'a OpenRequest> {
    let found_at = suspect.hold.as_ref().map_or(Duration::MAX, |hold| hold.began);
    let earlier = || process.requests.iter().filter(move |open| open.started <= found_at);
    let own: Vec<_> = earlier().filter(|open| open.reader == Some(suspect.worker)).collect();
    if !own.is_empty() {
        return own;
    }
    let handover = if suspect.grounds.is_cpu_bound { HANDOVER } else { HANDOVER_TO_A_SLEEPER };
    earlier().filter(|open| open.may_be_handed_over && open.started + handover >= suspect.since.at).collect()
}

pub fn serving(fitting: &[&OpenRequest], now: Duration) -> Serving {
    let describe = |open: &&OpenRequest| Request {
        elapsed_ms: milliseconds(now.saturating_sub(open.started)),
        ..open.request.clone()
    };
    Serving::of(fitting.iter().map(describe).collect())
}
