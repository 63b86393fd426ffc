//! What one variable says about its loop.

use std::collections::HashSet;

use super::condition::{Comparison, Sample, Side};
use super::series::{Series, condition_text};
use super::shape::{self, FEWEST_CONVINCING, Shape};
use super::{cycle, trend};
use crate::model::{Number, Pattern, Variable};

const MOST_VALUES: usize = 32;
const MOST_VALUES_IN_WORDS: usize = 6;
const RECENT_VALUES: usize = 4;

/// Ordered by who has the say in a loop: the greatest of its variables' fates is the loop's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// It says nothing either way.
    Still,
    Repeating,
    Runaway,
    Unclear,
    /// Its loop ends, and is entered again.
    Restarting,
    Closing,
}

impl Fate {
    pub fn is_endless(self) -> bool {
        matches!(self, Self::Repeating | Self::Runaway)
    }
}

pub struct VariableVerdict<'a> {
    pub series: &'a Series<'a>,
    pub fate: Fate,
    pub reason: String,
    pub variable: Variable,
    pub eta_seconds: Option<f64>,
    /// Another sample, after the thread has run unprobed, would tell more.
    pub wants_later_sample: bool,
}

impl<'a> VariableVerdict<'a> {
    /// Describes the variable, and concludes nothing yet.
    pub fn describe(series: &'a Series, shape: Shape) -> Self {
        let (side, samples) = (series.condition.variable, &series.main().samples[..]);
        let last = |count: usize| &samples[samples.len().saturating_sub(count)..];
        let (pattern, period, shown) = match shape {
            Shape::Periodic(1) => (Pattern::Constant, None, last(1)),
            Shape::Periodic(period) => (Pattern::Cycle, Some(period), last(period)),
            Shape::Monotone => (direction(side, samples), None, last(RECENT_VALUES)),
            Shape::TooFew | Shape::Erratic => (Pattern::Erratic, None, last(RECENT_VALUES)),
        };
        // A cycle reads the same from look to look if it starts at its least member.
        let value = |index: &usize| side.float(shown[*index].variable);
        let least = period.and_then(|period| (0..period).min_by(|a, b| value(a).total_cmp(&value(b))));
        let (before, from) = shown.split_at(least.unwrap_or(0));
        let values = from.iter().chain(before).take(MOST_VALUES).map(|sample| side.number(sample.variable));
        let variable = Variable {
            measure: None,
            name: series.marker.variable.clone(),
            pattern,
            period,
            values: values.collect(),
            step: None,
            condition: Some(condition_text(series.marker)),
            compared_with: None,
        };
        let reason = String::new();
        Self { series, fate: Fate::Unclear, reason, variable, eta_seconds: None, wants_later_sample: false }
    }

    pub fn conclude(self, fate: Fate, reason: String) -> Self {
        Self { fate, reason, ..self }
    }

    /// The variable's name, its values and its condition, as a reason quotes them.
    pub fn words(&self) -> (String, String, String) {
        let values = self.variable.values.iter().take(MOST_VALUES_IN_WORDS).map(Number::to_string);
        let mut values = values.collect::<Vec<_>>().join(", ");
        if let Some(period) = self.variable.period.filter(|&period| period > MOST_VALUES_IN_WORDS) {
            values += &format!(", … ({period} values)");
        }
        (format!("`{}`", self.variable.name), values, format!("`{}`", condition_text(self.series.marker)))
    }
}

fn direction(side: Side, samples: &[Sample]) -> Pattern {
    match samples.windows(2).map(|pair| side.step(pair[0].variable, pair[1].variable)).sum::<f64>() {
        total if total > 0.0 => Pattern::Rising,
        total if total < 0.0 => Pattern::Falling,
        _ => Pattern::Constant,
    }
}

pub fn examine<'a>(series: &'a Series) -> VariableVerdict<'a> {
    let (condition, samples) = (series.condition, &series.main().samples[..]);
    let shape = shape::of(condition, samples);
    let finding = VariableVerdict::describe(series, shape);
    let (name, values, test) = finding.words();

    // The first pass of a do…while is made whatever the comparison says.
    let judged = match shape {
        Shape::Periodic(period) => &samples[samples.len() - period..],
        _ => samples.get(1..).unwrap_or_default(),
    };
    let holds = |sample: &Sample| condition.holds(sample.values());
    let finding = match shape {
        Shape::TooFew => finding.conclude(Fate::Unclear, format!("{name} was seen too seldom to judge")),
        _ if !judged.iter().chain(series.later()).all(holds) => sometimes_false(finding, judged),
        _ if has_overflowed(series) => absorbed(finding),
        Shape::Periodic(1) => constant(finding, &judged[0]),
        Shape::Periodic(_) => periodic(finding, judged),
        Shape::Monotone => trend::examine(finding),
        Shape::Erratic if mostly_closes(series) => restarting(finding),
        Shape::Erratic => finding.conclude(Fate::Unclear, format!("{name} keeps changing ({values})")),
    };
    match finding.fate.is_endless().then(|| doubt(series)).flatten() {
        Some(doubt) => finding.conclude(Fate::Unclear, format!("{test} stays true, but {doubt}")),
        None => finding,
    }
}

/// Why a pattern that looks endless is not to be trusted.
fn doubt(series: &Series) -> Option<&'static str> {
    let is_element = |text: &String| text.contains('[') || text.starts_with('*');
    if series.main().samples.len() < FEWEST_CONVINCING {
        Some("it was seen too seldom to judge")
    } else if series.later_windows().iter().any(|window| window.all().next().is_none()) {
        Some("the thread has left that loop since")
    } else if is_element(&series.marker.variable) || series.condition.comparison == Comparison::Equal {
        // Such a loop scans data, and a pattern in the data says nothing about where it ends.
        Some("the next value that it reads may differ")
    } else {
        None
    }
}

/// The marker stands before the test and sees the exit, or the comparison is one arm of an `||`.
fn sometimes_false<'a>(finding: VariableVerdict<'a>, judged: &[Sample]) -> VariableVerdict<'a> {
    let (series, (_, _, test)) = (finding.series, finding.words());
    let mut seen = judged.iter().chain(series.later());
    if seen.any(|sample| series.condition.holds(sample.values())) {
        return finding.conclude(Fate::Restarting, format!("{test} is false at times, so its loop can end"));
    }
    let is_still = series.timeline().all(|sample| sample.values() == judged[0].values());
    let fate = if is_still { Fate::Still } else { Fate::Unclear };
    finding.conclude(fate, format!("{test} is false, so something else keeps the loop going"))
}

fn constant<'a>(mut finding: VariableVerdict<'a>, value: &Sample) -> VariableVerdict<'a> {
    let (series, (name, values, test)) = (finding.series, finding.words());
    let is_same = |sample: &Sample| sample.values() == value.values();
    let stays = series.later().all(is_same);
    if stays && series.condition.gap(value.values()).is_nan() {
        finding.variable.pattern = Pattern::Nan;
        let is_variable = series.condition.variable.float(value.variable).is_nan();
        let name = if is_variable { name } else { format!("`{}`", series.marker.bound) };
        finding.conclude(Fate::Runaway, format!("{name} is NaN, so {test} stays true"))
    } else if stays && absorbs_steps(series, value.variable) {
        absorbed(finding)
    } else if series.timeline().all(is_same) {
        finding.conclude(Fate::Still, format!("{name} stays {values} while unmarked work may be getting on"))
    } else {
        finding.conclude(Fate::Unclear, format!("{name} changes now and then, and was {values}"))
    }
}

/// A float too large to count in, unless it looks like a value that stands for "none yet".
fn absorbs_steps(series: &Series, bits: u64) -> bool {
    let side = series.condition.variable;
    let size = side.float(bits).abs();
    let largest = if side.width() == 32 { f32::MAX.into() } else { f64::MAX };
    // `best > target` with a `best` of 1e30 is a search that has found nothing so far.
    let is_round = size >= 1e29 && (size.log10() - size.log10().round()).abs() < 1e-7;
    let is_sentinel =
        size >= largest / 2.0 || (is_round && series.condition.comparison != Comparison::NotEqual);
    side.ulp(bits) >= 1.0 && !is_sentinel && series.condition.comparison != Comparison::Equal
}

/// A float that was seen to grow until it was infinite. One that always was may be a sentinel.
fn has_overflowed(series: &Series) -> bool {
    let is_infinite = |sample: &&Sample| series.condition.variable.float(sample.variable).is_infinite();
    let infinite = series.timeline().rev().take_while(is_infinite).count();
    infinite >= FEWEST_CONVINCING
        && series.timeline().count() - infinite >= 2
        && shape::is_monotone(series.condition, series.timeline())
        && series.timeline().map(|sample| sample.variable).collect::<HashSet<_>>().len() > 2
}

fn absorbed(mut finding: VariableVerdict) -> VariableVerdict {
    let series = finding.series;
    let latest =
        series.timeline().next_back().map(|sample| series.condition.variable.number(sample.variable));
    finding.variable.pattern = Pattern::Absorbed;
    finding.variable.values = latest.into_iter().collect();
    let (name, value, test) = finding.words();
    finding.conclude(
        Fate::Runaway,
        format!("{name} is stuck at {value}, too large for a step to change it, so {test} stays true"),
    )
}

fn periodic<'a>(finding: VariableVerdict<'a>, round: &[Sample]) -> VariableVerdict<'a> {
    let (series, (name, values, test)) = (finding.series, finding.words());
    let members: HashSet<_> = round.iter().map(Sample::values).collect();
    if cycle::may_be_restarts(series.condition, round) {
        restarting(finding)
    } else if series.later().all(|sample| members.contains(&sample.values())) {
        finding.conclude(Fate::Repeating, format!("{name} repeats {values}, so {test} stays true"))
    } else {
        finding.conclude(Fate::Unclear, format!("{name} repeated {values} for a while, and moved on"))
    }
}

fn mostly_closes(series: &Series) -> bool {
    let (condition, samples) = (series.condition, &series.main().samples);
    let closes =
        |pair: &&[Sample]| condition.closes(pair[0].values(), condition.movement(&pair[0], &pair[1]));
    3 * samples.windows(2).filter(closes).count() >= 2 * samples.len()
}

pub fn restarting(mut finding: VariableVerdict) -> VariableVerdict {
    let (name, _, test) = finding.words();
    finding.variable.pattern = Pattern::Closing;
    finding.conclude(Fate::Restarting, format!("{name} closes on the end of {test} and starts again"))
}
