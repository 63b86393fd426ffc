//! Judges a thread by the words of its memory, where no variable with a name settles it.
//!
//! Work on an input moves some counter or pointer steadily, and mostly runs varied code. A hang moves nothing, or
//! runs the same few functions while a counter races or memory fills.

use super::progress::{Assessment, FARTHEST_NUMBER, found, is_lasting};
use super::words;
use crate::model::{LiveEvidence, Measure, Progress, Series};

/// Of the samples, the share whose chains of calls differ.
const VARIED_SHARE: f64 = 0.4;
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
    match movers.iter().find(is_bounded) {
        Some(mover) if is_working => {
            Ok(found(Progress::Advancing, format!("{}, toward a bound in reach", words::motion(mover))))
        }
        _ if is_varied(live) && !live.has_variables => {
            Ok(found(Progress::Unknown, "it runs varied code, and nothing shows how far it has come"))
        }
        _ if growth >= FAST_GROWTH => Err(format!("its process grows by {} a second", words::bytes(growth))),
        _ => match movers.iter().find(|mover| mover.rate.abs() < RACING).or(movers.first()) {
            Some(mover) if mover.rate.abs() < RACING => {
                Ok(found(Progress::Unknown, format!("{}, and its bound is not known", words::motion(mover))))
            }
            Some(mover) => Err(format!("{}, toward no exit that could be found", words::motion(mover))),
            None => Err("nothing in its reach moves toward an end".into()),
        },
    }
}
