//! Turns the variables of the sampled calls into series, each under the path by which the source reaches it.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::SystemTime;

use loopmon_runtimes::{Kind, Variable};

use super::Sample;
use crate::model::{Bound, Measure, Number, Series, Trend};
use crate::process::monotonic_now;
use crate::verdict::live::series::{find_bounds, summarise};

const MOST_MOVING: usize = 24;
/// Of the holder's own. The rest serve only as bounds, and are not recorded.
const MOST_CONSTANTS: usize = 6;
/// A number further ahead of a clock than this is unlikely to be a moment on it.
const FARTHEST_DEADLINE: f64 = 86_400.0;

/// By frame, and outermost last.
pub struct Values(Vec<(u64, Vec<Series>)>);

#[derive(Default)]
struct Readings {
    order: usize,
    depth: u8,
    values: Vec<(f64, Number)>,
    /// Of what a cursor goes through.
    lengths: HashSet<Option<u64>>,
}

type Table = BTreeMap<(String, Measure, usize), Readings>;

impl Values {
    pub fn of(samples: &[Sample], frames: &[u64]) -> Self {
        let of_frame = |&frame: &u64| {
            let (mut table, mut count) = (Table::new(), 0);
            for sample in samples {
                for (_, variables) in sample.variables.iter().filter(|(call, _)| call.frame == frame) {
                    note(&mut table, sample.seconds, "", 0, variables);
                    count += 1;
                }
            }
            // What is seldom there belongs to one pass, and shows no trend.
            let mut lasting: Vec<_> =
                table.into_iter().filter(|(_, readings)| 2 * readings.values.len() > count).collect();
            lasting.sort_by_key(|(_, readings)| (readings.depth, readings.order));
            let series = lasting.into_iter().filter_map(|((name, measure, _), readings)| {
                let mut series = summarise(name, measure, readings.depth, &readings.values)?;
                let length =
                    readings.lengths.iter().next().copied().flatten().filter(|_| readings.lengths.len() == 1);
                series.bound =
                    length.map(|length| Bound { name: String::new(), value: length as f64, is_length: true });
                Some(series)
            });
            (frame, series.collect())
        };
        Self(frames.iter().map(of_frame).collect())
    }

    /// Only a call itself moves its iterators, so one that does is the holder, however seldom it is caught at it.
    pub fn outermost_moving(&self) -> Option<u64> {
        let is_moving = |series: &Series| {
            series.depth == 0
                && series.trend != Trend::Constant
                && matches!(series.measure, Measure::Position | Measure::Value)
        };
        self.0.iter().rfind(|(_, series)| series.iter().any(is_moving)).map(|(frame, _)| *frame)
    }

    /// `frames` are the holder's callers' and then its own.
    pub fn series(&self, frames: &[u64]) -> Vec<Series> {
        let lasting = || self.of_frames(frames);
        let own = lasting().next().map_or(0, |(_, series)| series.len());
        let mut all: Vec<Series> = lasting().flat_map(|(_, series)| series.to_vec()).collect();
        // A loop tests what its own call can reach.
        find_bounds(&mut all[..own]);
        find_bounds(&mut all);
        let is_plain = |series: &&Series| {
            let is_literal = series.name.parse::<f64>().is_ok();
            series.trend == Trend::Constant
                && series.depth == 0
                && series.measure != Measure::Identity
                && !is_literal
        };
        let constants = all[..own].iter().filter(is_plain).take(MOST_CONSTANTS);
        let mut moving: Vec<&Series> = all.iter().filter(|series| series.trend != Trend::Constant).collect();
        moving.sort_by_key(|series| !series.is_steady());
        moving.into_iter().take(MOST_MOVING).chain(constants).cloned().collect()
    }

    pub fn of_frames<'a>(&'a self, frames: &'a [u64]) -> impl Iterator<Item = (u64, &'a [Series])> {
        let wanted = self.0.iter().filter(|(frame, _)| frames.contains(frame));
        wanted.map(|(frame, series)| (*frame, &series[..]))
    }

    /// The seconds until the nearest moment that a variable of this frame names.
    pub fn deadline(&self, frame: u64) -> Option<f64> {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let clocks = [
            (wall, 1.0),
            (wall, 1e3),
            (wall, 1e9),
            (monotonic_now().as_secs_f64(), 1.0),
            (monotonic_now().as_secs_f64(), 1e9),
        ];
        let (_, all) = self.0.iter().find(|(of, _)| *of == frame)?;
        let constants =
            all.iter().filter(|series| series.trend == Trend::Constant && series.measure == Measure::Value);
        // A round number near the time since the boot is a count.
        let moments = constants
            .map(Series::last)
            .filter(|value| value.fract() != 0.0 || *value > 1e9 && value % 1e6 != 0.0);
        let waits = moments.flat_map(|moment| clocks.map(|(now, unit)| moment / unit - now));
        waits.filter(|wait| (0.0..FARTHEST_DEADLINE).contains(wait)).min_by(f64::total_cmp)
    }
}

fn note(table: &mut Table, seconds: f64, owner: &str, depth: u8, variables: &[Variable]) {
    let mut iterators = 0;
    for Variable { name, value } in variables {
        let path = match owner {
            "" => name.clone(),
            _ if owner.starts_with('$') => format!("{owner}->{}", name.trim_start_matches('$')),
            "self" if name.starts_with('@') => name.clone(),
            _ => format!("{owner}.{name}"),
        };
        // Nested loops can have iterators of one name, or of none.
        iterators += usize::from(matches!(value.kind, Kind::Cursor { .. }));
        let mut add = |measure, number, length| {
            let (key, order) = (
                (path.clone(), measure, if measure == Measure::Position { iterators } else { 0 }),
                table.len(),
            );
            let readings =
                table.entry(key).or_insert_with(|| Readings { order, depth, ..Readings::default() });
            readings.values.push((seconds, number));
            readings.lengths.insert(length);
        };
        let count = |count: u64| Number::Integer(count.into());
        match &value.kind {
            Kind::Number(number) => add(Measure::Value, *number, None),
            Kind::BigInteger { bits } => add(Measure::Bits, count(*bits), None),
            Kind::Text { length, start } => {
                add(Measure::Length, count(*length), None);
                add(
                    Measure::Identity,
                    count(BuildHasherDefault::<DefaultHasher>::default().hash_one(start)),
                    None,
                );
            }
            Kind::Collection { length } => add(Measure::Length, count(*length), None),
            Kind::Cursor { position, length } => add(Measure::Position, count(*position), *length),
            Kind::Object => add(Measure::Identity, count(value.address), None),
            Kind::Constant(_) => {}
        }
        note(table, seconds, &path, depth + 1, &value.fields);
    }
}
