//! Judges a thread by the words of its memory, where no variable with a name settles it.
//!
//! Work on an input moves some counter or pointer steadily, and mostly runs varied code. A hang moves nothing, or
//! runs the same few functions while a counter races or memory fills.

use super::progress::{Assessment, FARTHEST_NUMBER, found, is_lasting};
use super::words;
use crate::model::{LiveEvidence, Measure, Progress, Series};

/// Of the samples, the share whose chains of calls differ.
const VARIED_SHARE: f64 = 0.4;
/// With no more than this share, it runs the same few functions.
const MONOTONOUS_SHARE: f64 = 0.2;
/// Of resident memory, in bytes a second. A collector that is still sizing its heap adds a few megabytes a second.
const FAST_GROWTH: f64 = 1e7;
/// A compiler or a collector takes less than this now and then.
const LEAST_GROWTH: i64 = 4 << 20;
/// A loop that does anything with each step takes fewer in a second.
const RACING: f64 = 2e7;
/// Further from the call lie a runtime's own counts, of collections and the like, which move only now and then.
const NEAR: u8 = 1;

pub fn is_varied(live: &LiveEvidence) -> bool {
    f64::from(live.paths) > VARIED_SHARE * f64::from(live.samples)
}

/// The error says why it is stalled.
pub fn assess(live: &LiveEvidence, reads_new_data: bool) -> Result<Assessment, String> {
    let is_mover = |series: &&Series| {
        matches!(series.measure, Measure::Word | Measure::ReadPointer)
            && is_lasting(series)
            && (series.depth <= NEAR || 4 * series.changes >= 3 * live.samples)
    };
    let movers: Vec<&Series> = live.series.iter().filter(is_mover).collect();
    let growth = if live.bytes_grown < LEAST_GROWTH { 0.0 } else { live.bytes_grown as f64 / live.seconds };
    let is_bounded =
        |series: &&&Series| series.seconds_to_bound().is_some_and(|seconds| seconds < FARTHEST_NUMBER);
    let is_working = is_varied(live) || reads_new_data && growth < FAST_GROWTH;
    // Work that allocates can grow a collected heap as fast as a leak does.
    let leaks = growth >= FAST_GROWTH && f64::from(live.paths) <= MONOTONOUS_SHARE * f64::from(live.samples);
    match movers.iter().find(is_bounded) {
        Some(mover) if is_working => {
            Ok(found(Progress::Advancing, format!("{}, toward a bound in reach", words::motion(mover))))
        }
        _ if is_varied(live) && !live.has_variables => {
            Ok(found(Progress::Unknown, "it runs varied code, and nothing shows how far it has come"))
        }
        _ => match movers.iter().find(|mover| mover.rate.abs() < RACING) {
            Some(mover) if !leaks => {
                Ok(found(Progress::Unknown, format!("{}, and its bound is not known", words::motion(mover))))
            }
            _ if growth >= FAST_GROWTH => {
                Err(format!("its process grows by {} a second", words::bytes(growth)))
            }
            _ => Err(movers.first().map_or("nothing in its reach moves toward an end".into(), |mover| {
                format!("{}, toward no exit that could be found", words::motion(mover))
            })),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::live::series::tests::series;

    fn is_stalled(paths: u32, megabytes: i64, step: Option<i128>) -> bool {
        let counter = step.map(|step| series("", Measure::Word, (0..10).map(|count| count * step)));
        let (series, bytes_grown) = (counter.into_iter().collect(), megabytes << 20);
        let live =
            LiveEvidence { seconds: 1.0, samples: 36, paths, bytes_grown, series, ..Default::default() };
        assess(&live, false).is_err()
    }

    #[test]
    fn growth_outweighs_a_counter_only_where_it_is_fast_and_the_code_is_monotonous() {
        assert!(is_stalled(3, 100, Some(1000)));
        assert!(!is_stalled(3, 5, Some(1000)), "a heap that creeps");
        assert!(!is_stalled(10, 100, Some(1000)), "work that allocates");
        assert!(is_stalled(10, 100, None) && is_stalled(10, 0, Some(1 << 30)));
    }
}
