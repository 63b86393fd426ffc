//! Decides how long to sample the live thread.

use std::time::Duration;

use crate::model::{Activity, Evidence, Finding, Progress, ReplicaEvidence, Rule, Run, Verdict};

/// How many samples to take, over how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub samples: u32,
    pub time: Duration,
}

/// Taken before a replica traces the thread.
pub const FIRST_STRETCH: Stretch = Stretch { samples: 20, time: Duration::from_millis(200) };
/// Enough to name a loop that a replica has found.
const NAMING: Stretch = Stretch { samples: 24, time: Duration::from_millis(60) };
const LAST_SAMPLES: u32 = 16;
/// A look at a running thread spans at least this, so that what its first samples foretold can turn out wrong.
const SHORTEST_SPAN: Duration = Duration::from_millis(400);
/// For one that shows no advance, so that a slow outer loop has its turn.
const DOUBTFUL_SPAN: Duration = Duration::from_millis(1200);
const SHORTEST_STRETCH: Duration = Duration::from_millis(80);

/// What to take once the replicas are done, `age` after the look began. `has_reader` says that a runtime's calls can
/// be read, which only samples do.
pub fn last_stretch(evidence: &Evidence, has_reader: bool, age: Duration) -> Option<Stretch> {
    let judgement = crate::verdict::judge(evidence, Rule::Exit);
    let is_clear = judgement.verdict == Verdict::Polling || judgement.progress == Some(Progress::Advancing);
    let time = match evidence.activity {
        Activity::Running | Activity::Napping if judgement.verdict.is_loop() => {
            let run = evidence.replica.as_ref().and_then(ReplicaEvidence::telling_run);
            return has_reader.then(|| Stretch { time: run.map_or(NAMING.time, naming_time), ..NAMING });
        }
        Activity::Running => if is_clear { SHORTEST_SPAN } else { DOUBTFUL_SPAN }.saturating_sub(age),
        Activity::Napping => Duration::ZERO,
        _ => return None,
    };
    Some(Stretch { samples: LAST_SAMPLES, time: time.max(SHORTEST_STRETCH) })
}

/// How long the live thread must be watched to be seen going round the loop that `run` found. A replica that found a
/// cycle went round it several times, and no faster than the thread does, unless it skipped a nap.
pub fn naming_time(run: &Run) -> Duration {
    let is_cycle = matches!(run.report.finding, Finding::Cycle(_)) && !run.report.outside.naps;
    if is_cycle { run.took.min(NAMING.time) } else { NAMING.time }
}
