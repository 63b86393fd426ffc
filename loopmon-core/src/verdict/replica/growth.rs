//! Whether the live process keeps the memory that its loop fills, or a collector takes it back.

use crate::model::Run;

/// A collected heap swings by several megabytes, and by more while its collector is short of CPU.
const BEYOND_SWING: u64 = 8 << 20;
/// From one run to the next.
const LEAST_RISE: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trend {
    Level,
    /// It is still rising, but no further yet than a collected heap does.
    Rising,
    Growing,
}

pub fn trend(runs: &[Run]) -> Trend {
    let sizes: Vec<u64> = runs.iter().map(|run| run.resident).collect();
    match sizes[..] {
        _ if !sizes.is_sorted() => Trend::Level,
        [first, .., last] if last - first >= BEYOND_SWING => Trend::Growing,
        [.., before, last] if last - before >= LEAST_RISE => Trend::Rising,
        _ => Trend::Level,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{ReplicaEvidence, Shape, Verdict};
    use crate::verdict::replica::{Purpose, judge, next_run};
    use crate::verdict::samples::{steady, test};
    use loopmon_replica::{Motion, NumberKind, Test};

    fn allocating(kilobytes: &[u64]) -> ReplicaEvidence {
        let tests = vec![Test { number: NumberKind::Pointer, ..test(Motion::Moving, &[1]) }];
        let shape = Shape { iterations: 1, comparisons: 9, fills_memory: true, tests, ..Shape::default() };
        let run = |size: &u64| Run { resident: size << 10, ..steady(shape.clone()) };
        ReplicaEvidence { runs: kilobytes.iter().map(run).collect(), ..Default::default() }
    }

    #[test]
    fn the_swing_of_a_collected_heap_is_no_growth() {
        let verdict = |kilobytes| judge(&allocating(kilobytes)).0.verdict;
        assert_eq!(verdict(&[5600, 7800]), Verdict::Repeating);
        assert_eq!(verdict(&[6100, 9000, 11_100]), Verdict::Repeating);
        assert_eq!(verdict(&[6100, 20_000, 15_000]), Verdict::Repeating);
        assert_eq!(verdict(&[6100, 11_000, 15_000]), Verdict::Runaway);
    }

    #[test]
    fn a_look_goes_on_for_a_while_if_memory_is_rising() {
        let goes_on =
            |kilobytes| next_run(&allocating(kilobytes), Purpose::Judge, Duration::from_secs(5)).is_some();
        assert!(goes_on(&[5600, 7800]) && goes_on(&[5600, 7800, 9000]));
        assert!(!goes_on(&[5600, 5700]) && !goes_on(&[5600, 7800, 7500]), "it has levelled");
        assert!(!goes_on(&[5600, 20_000]), "it has grown");
        assert!(!goes_on(&[5600, 6000, 6400, 6800]), "it is too slow to wait for");
    }
}
