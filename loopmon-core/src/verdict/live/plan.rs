//! Decides how long to sample the live thread.

use std::time::Duration;

use crate::model::{Activity, Evidence, Rule};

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
/// A look at a running thread spans at least this, so that a slow outer loop has its turn, and so that what the
/// first samples foretold can turn out wrong.
const SHORTEST_SPAN: Duration = Duration::from_millis(500);
const SHORTEST_STRETCH: Duration = Duration::from_millis(80);

/// What to take once the replicas are done, `age` after the look began. `has_reader` says that a runtime's calls can
/// be read, which only samples do.
pub fn last_stretch(evidence: &Evidence, has_reader: bool, age: Duration) -> Option<Stretch> {
    match evidence.activity {
        Activity::Running | Activity::Napping
            if crate::verdict::judge(evidence, Rule::Exit).verdict.is_loop() =>
        {
            has_reader.then_some(NAMING)
        }
        Activity::Running => Some(Stretch {
            samples: LAST_SAMPLES,
            time: SHORTEST_SPAN.saturating_sub(age).max(SHORTEST_STRETCH),
        }),
        Activity::Napping => Some(Stretch { samples: LAST_SAMPLES, time: SHORTEST_STRETCH }),
        _ => None,
    }
}
