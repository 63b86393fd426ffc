//! Sums up the readings of one quantity, and finds what it may be heading for.

use std::collections::BTreeSet;

use crate::model::{Bound, Measure, Number, Series, Trend};

const KEPT_VALUES: usize = 4;
/// With no more different values than this share of its readings, a quantity keeps coming back to them.
const CYCLING_SHARE: f64 = 0.5;

/// `readings` has the time of each in seconds. `None` without two of them.
pub fn summarise(name: String, measure: Measure, depth: u8, readings: &[(f64, Number)]) -> Option<Series> {
    let [(began, first), .., (ended, last)] = *readings else { return None };
    let pairs = || readings.windows(2).map(|pair| (pair[0].1, pair[1].1)).filter(|&(a, b)| key(a) != key(b));
    let all =
        |is_in_order: fn(&f64, &f64) -> bool| pairs().all(|(a, b)| is_in_order(&difference(a, b), &0.0));
    let (changes, distinct) =
        (pairs().count(), readings.iter().map(|&(_, value)| key(value)).collect::<BTreeSet<_>>());
    let trend = match changes {
        0 => Trend::Constant,
        _ if measure != Measure::Identity && all(f64::gt) => Trend::Rising,
        _ if measure != Measure::Identity && all(f64::lt) => Trend::Falling,
        _ if distinct.len() as f64 <= CYCLING_SHARE * readings.len() as f64 => Trend::Cycling,
        _ => Trend::Erratic,
    };
    let mut values: Vec<Number> = readings.iter().map(|&(_, value)| value).collect();
    let mut seen = BTreeSet::new();
    values.retain(|&value| seen.insert(key(value)));
    if trend == Trend::Cycling {
        values.sort_by(|a, b| a.as_f64().total_cmp(&b.as_f64()));
    } else if values.len() > KEPT_VALUES {
        values.splice(KEPT_VALUES - 1.., [last]);
    }
    let integer_change = |pair| match pair {
        (Number::Integer(a), Number::Integer(b)) => u64::try_from(a.abs_diff(b)).ok(),
        _ => None,
    };
    Some(Series {
        name,
        measure,
        depth,
        trend,
        changes: changes as u32,
        distinct: distinct.len() as u32,
        values: if measure == Measure::Identity { Vec::new() } else { values },
        rate: Some(difference(first, last) / (ended - began)).filter(|rate| rate.is_finite()).unwrap_or(0.0),
        step: pairs().map(integer_change).reduce(|a, b| Some(common_divisor(a?, b?))).flatten(),
        bound: None,
    })
}

/// Gives each quantity that rises or falls, and has no bound of its own, the nearest constant one ahead of it.
/// A length is the likelier bound, so it wins unless a mere number lies much nearer.
pub fn find_bounds(all: &mut [Series]) {
    let is_number = |series: &Series| matches!(series.measure, Measure::Value | Measure::Length);
    let constants = all.iter().filter(|series| series.trend == Trend::Constant && is_number(series));
    let constants: Vec<Bound> = constants
        .map(|series| Bound {
            name: series.name.clone(),
            value: series.last(),
            is_length: series.measure == Measure::Length,
        })
        .filter(|bound| bound.value.is_finite())
        .collect();
    for series in
        all.iter_mut().filter(|series| series.is_steady() && is_number(series) && series.bound.is_none())
    {
        let (last, sign) = (series.last(), series.rate.signum());
        let zero = Bound { name: String::new(), value: 0.0, is_length: series.measure == Measure::Length };
        let distance = |bound: &Bound| sign * (bound.value - last) * if bound.is_length { 0.5 } else { 1.0 };
        let candidates = if sign > 0.0 { &constants[..] } else { std::slice::from_ref(&zero) };
        let ahead = candidates.iter().filter(|bound| distance(bound) > 0.0);
        series.bound = ahead.min_by(|a, b| distance(a).total_cmp(&distance(b))).cloned();
    }
}

/// Every NaN has the same.
fn key(value: Number) -> i128 {
    match value {
        Number::Integer(value) => value,
        Number::Pointer(address) => address.into(),
        Number::Float(value) => if value.is_nan() { f64::NAN } else { value }.to_bits().into(),
    }
}

fn difference(from: Number, to: Number) -> f64 {
    match (from, to) {
        (Number::Integer(from), Number::Integer(to)) => to.saturating_sub(from) as f64,
        _ => to.as_f64() - from.as_f64(),
    }
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// With ten readings a second.
    pub fn series(name: &str, measure: Measure, values: impl IntoIterator<Item = i128>) -> Series {
        let readings =
            values.into_iter().enumerate().map(|(at, value)| (at as f64 / 10.0, Number::Integer(value)));
        summarise(name.into(), measure, 0, &readings.collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn a_trend_holds_over_every_reading() {
        for (values, trend) in [
            ([7, 7, 7, 7, 7, 7], Trend::Constant),
            ([1, 4, 4, 10, 16, 25], Trend::Rising),
            ([9, 7, 5, 3, 1, -1], Trend::Falling),
            ([6, 8, 8, 6, 8, 6], Trend::Cycling),
            ([1, 5, 9, 2, 6, 10], Trend::Erratic),
        ] {
            assert_eq!(series("x", Measure::Value, values).trend, trend, "{values:?}");
        }
        let rising = series("x", Measure::Value, [1, 4, 4, 10, 16, 25]);
        assert_eq!((rising.step, rising.rate, rising.last()), (Some(3), 48.0, 25.0));
    }

    #[test]
    fn nan_is_constant_and_an_identity_keeps_no_value() {
        let readings = [(0.0, Number::Float(f64::NAN)), (1.0, Number::Float(-f64::NAN))];
        let nan = summarise("x".into(), Measure::Value, 0, &readings).unwrap();
        assert_eq!((nan.trend, nan.rate), (Trend::Constant, 0.0));
        assert!(series("token", Measure::Identity, [1, 2, 3]).values.is_empty());
    }

    #[test]
    fn a_bound_lies_ahead_and_stays_as_it_is() {
        let mut all = [
            series("pos", Measure::Value, [100, 200, 300]),
            series("out", Measure::Length, [400, 500, 600]),
            series("indent", Measure::Value, [4, 4, 4]),
            series("src", Measure::Length, [550, 550, 550]),
            series("todo", Measure::Length, [9, 8, 7]),
        ];
        find_bounds(&mut all);
        let bounds = all.each_ref().map(|series| series.bound.as_ref().map(|bound| bound.value));
        assert_eq!(bounds, [Some(550.0), None, None, None, Some(0.0)]);
        assert_eq!(all[0].seconds_to_bound(), Some(0.25));
    }
}
