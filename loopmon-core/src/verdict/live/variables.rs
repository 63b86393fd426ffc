//! The holder's variables, as a report shows them.

use crate::model::{LiveEvidence, Measure, Number, Pattern, Series, Trend, Variable};

const MOST_MOVING: usize = 3;
const MOST_VARIABLES: usize = 5;

/// Those that move first, and of equals the nearest to the call.
pub fn of(live: &LiveEvidence) -> Vec<Variable> {
    let is_shown = |series: &&Series| {
        !series.name.is_empty()
            && matches!(series.measure, Measure::Value | Measure::Length | Measure::Position | Measure::Bits)
    };
    let mut shown: Vec<_> = live.series.iter().filter(is_shown).collect();
    shown.sort_by_key(|series| {
        (!series.is_steady(), !is_nan(series), series.trend == Trend::Erratic, series.depth)
    });
    let (moving, constant): (Vec<_>, Vec<_>) =
        shown.into_iter().partition(|series| series.trend != Trend::Constant || is_nan(series));
    moving.into_iter().take(MOST_MOVING).chain(constant).take(MOST_VARIABLES).map(variable).collect()
}

fn is_nan(series: &Series) -> bool {
    series.last().is_nan()
}

fn variable(series: &Series) -> Variable {
    let is_closing = super::progress::closes(series);
    let pattern = match series.trend {
        _ if is_nan(series) => Pattern::Nan,
        _ if is_closing => Pattern::Closing,
        Trend::Constant => Pattern::Constant,
        Trend::Rising => Pattern::Rising,
        Trend::Falling => Pattern::Falling,
        Trend::Cycling => Pattern::Cycle,
        Trend::Erratic => Pattern::Erratic,
    };
    // A few changes can share a divisor by chance.
    let step = series.step.filter(|&step| series.is_steady() && (step == 1 || series.changes >= 8));
    let bound = series.bound.as_ref().filter(|_| is_closing);
    Variable {
        name: series.name.clone(),
        measure: Some(series.measure).filter(|&measure| measure != Measure::Value),
        pattern,
        period: None,
        values: series.values.clone(),
        step: step.map(|step| Number::Integer(i128::from(step) * series.rate.signum() as i128)),
        condition: None,
        compared_with: bound.map(|bound| match bound.name.as_str() {
            "" => bound.value.to_string(),
            name if bound.is_length => format!("the length of {name} = {}", bound.value),
            name => format!("{name} = {}", bound.value),
        }),
    }
}
