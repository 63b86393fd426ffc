//! Where a variable that keeps moving one way is going, and when it gets there.

use super::condition::{Comparison, Condition, Sample, Side};
use super::series::Series;
use super::variable::{Fate, VariableVerdict, restarting};
use super::{reach, shape};
use crate::model::{Number, Pattern};

const YEAR_SECONDS: f64 = 365.25 * 86400.0;
/// Iterations a second that no marked loop reaches.
const TOP_RATE: f64 = 1e10;
/// Rounding can hide that a float's step is changing. If it could hide a turn within this many
/// iterations, the step is checked again later.
const HIDDEN_TURN: f64 = 1e10;

pub fn examine(finding: VariableVerdict) -> VariableVerdict {
    let series = finding.series;
    // A do…while's first pass may start from anywhere.
    let Some(trend) = Trend::of(series, &series.main().samples[1..]) else { return finding };
    if trend.sides().all(|(side, _)| !side.is_float()) {
        trend.integer(finding)
    } else {
        trend.float(finding)
    }
}

type Select = fn(&Sample) -> u64;

struct Trend<'a> {
    series: &'a Series<'a>,
    condition: Condition,
    samples: &'a [Sample],
    last: &'a Sample,
    /// How far the gap moves in an iteration, on average.
    movement: f64,
}

impl<'a> Trend<'a> {
    fn of(series: &'a Series, samples: &'a [Sample]) -> Option<Self> {
        let condition = series.condition;
        let movement = mean_movement(condition, samples);
        Some(Self { series, condition, samples, last: samples.last()?, movement })
    }

    /// The sides that move.
    fn sides(&self) -> impl Iterator<Item = (Side, Select)> {
        let sides: [(Side, Select); 2] = [
            (self.condition.variable, |sample| sample.variable),
            (self.condition.bound, |sample| sample.bound),
        ];
        sides.into_iter().filter(|(_, of)| self.series.timeline().any(|sample| of(sample) != of(self.last)))
    }

    fn closes(&self) -> bool {
        self.condition.closes(self.last.values(), self.movement)
    }

    fn keeps_direction(&self) -> bool {
        shape::is_monotone(self.condition, self.series.timeline().skip(1))
    }

    fn integer<'f>(&self, mut finding: VariableVerdict<'f>) -> VariableVerdict<'f> {
        let condition = self.condition;
        let steps_of = |pair: &[Sample]| {
            let variable = condition.variable.integer_step(pair[0].variable, pair[1].variable);
            (variable, condition.bound.integer_step(pair[0].bound, pair[1].bound))
        };
        let steps = steps_of(self.samples);
        let is_linear = steps != (0, 0) && self.samples.windows(2).all(|pair| steps_of(pair) == steps);
        // A side that stood still in the window, and has moved since, could go anywhere.
        let is_foreseeable = self.sides().count() == usize::from(steps.0 != 0) + usize::from(steps.1 != 0);
        // A list that was allocated in order looks like a pointer that runs away from NULL. And `i % n` wraps
        // long before its type does.
        let has_own_range = condition.has_pointer() || self.series.marker.variable.contains(['%', '&']);
        finding.variable.step = (is_linear && steps.0 != 0).then_some(Number::Integer(steps.0));

        let exit_from = |sample: &Sample| reach::steps_to_exit(condition, sample.values(), steps);
        let is_bound_fixed = self.series.timeline().all(|sample| sample.bound == self.last.bound);
        let has_no_exit = is_bound_fixed && !reach::has_exit(condition, self.last.bound);
        if has_no_exit && !has_own_range {
            return self.runaway(finding, "and no value of its type ends the loop");
        } else if !is_linear || !is_foreseeable || has_own_range {
            return self.irregular(finding);
        }
        match exit_from(self.last) {
            None if self.series.later().all(|sample| exit_from(sample).is_none()) => {
                self.runaway(finding, "and misses the exit even when it wraps around")
            }
            Some(steps) if self.keeps_direction() => self.arrives(finding, steps as f64),
            _ => restarting(finding),
        }
    }

    fn float<'f>(&self, mut finding: VariableVerdict<'f>) -> VariableVerdict<'f> {
        let is_linear = self.is_linear(&[self.samples]);
        if !self.keeps_direction() || !(is_linear || (self.is_geometric(&[self.samples]) && !self.closes())) {
            return self.irregular(finding);
        }
        let side = self.condition.variable;
        let step = side.step(self.samples[self.samples.len() - 2].variable, self.last.variable);
        let is_shown = is_linear && step != 0.0;
        finding.variable.step = is_shown.then(|| Number::Float(shortest(step, side.ulp(self.last.variable))));

        let gap = self.condition.gap(self.last.values());
        let finding = match self.condition.comparison {
            _ if gap.is_nan() => self.runaway(finding, "but is compared with NaN"),
            // Only trying tells whether rounding lets it hit the bound exactly.
            Comparison::NotEqual if self.closes() => self.closing(finding, (gap / self.movement).abs()),
            _ if self.closes() => self.arrives(finding, (gap / self.movement).abs()),
            _ => self.runaway(finding, "and gets no nearer to the exit"),
        };
        if finding.fate != Fate::Runaway {
            return finding;
        }

        let mut runs = vec![self.samples];
        runs.extend(self.series.later_windows().iter().map(|window| &window.samples[..]));
        let is_same_later = if is_linear { self.is_linear(&runs) } else { self.is_geometric(&runs) };
        let is_confirmed = runs[1..].iter().any(|run| run.len() > 1);
        if is_same_later && (is_confirmed || (is_linear && !self.could_hide_a_turn())) {
            return finding;
        }
        let (name, values, _) = finding.words();
        let reason = format!("{name} moves ({values}) by a step that may be changing");
        VariableVerdict { wants_later_sample: true, ..finding }.conclude(Fate::Unclear, reason)
    }

    /// Each side keeps one step through all these runs, but for rounding.
    fn is_linear(&self, runs: &[&[Sample]]) -> bool {
        self.sides().all(|(side, of)| {
            let ulp = runs.iter().copied().flatten().map(|sample| side.ulp(of(sample))).fold(0.0, f64::max);
            spread(runs, |from, to| side.step(of(from), of(to))) <= ulp
        })
    }

    /// Each side grows by one factor through all these runs, but for rounding.
    fn is_geometric(&self, runs: &[&[Sample]]) -> bool {
        self.sides().all(|(side, of)| {
            let factor = |from: &Sample, to: &Sample| side.float(of(to)) / side.float(of(from));
            let first = factor(&self.samples[0], &self.samples[1]);
            let precision = side.ulp(of(self.last)) / side.float(of(self.last)).abs();
            self.sides().count() == 1 && first > 1.0 && spread(runs, factor) <= 4.0 * first * precision
        })
    }

    fn could_hide_a_turn(&self) -> bool {
        let ulp = self.sides().map(|(side, of)| side.ulp(of(self.last))).fold(0.0, f64::max);
        self.samples.len() as f64 * self.movement.abs() / ulp < HIDDEN_TURN
    }

    /// It has no fixed step, so it may speed up, slow down or turn.
    fn irregular<'f>(&self, finding: VariableVerdict<'f>) -> VariableVerdict<'f> {
        if !self.closes() {
            let (name, values, _) = finding.words();
            let reason = format!("{name} moves ({values}) no nearer to its exit, but could still reach it");
            return finding.conclude(Fate::Unclear, reason);
        } else if !self.keeps_direction() {
            return restarting(finding);
        }
        let (early, late) = self.samples.split_at(self.samples.len() / 2);
        let change = mean_movement(self.condition, late) / mean_movement(self.condition, early);
        let steps = (self.condition.gap(self.last.values()) / self.movement).abs();
        self.closing(finding, if (0.9..1.1).contains(&change) { steps } else { f64::NAN })
    }

    /// It ends its loop after so many steps, which counts only if that is within a year.
    fn arrives<'f>(&self, finding: VariableVerdict<'f>, steps: f64) -> VariableVerdict<'f> {
        match self.seconds_for(steps).unwrap_or(steps / TOP_RATE) > YEAR_SECONDS {
            true if self.closes() && steps <= self.straight_steps() => {
                self.runaway(finding, "but the exit is over a year away")
            }
            true => {
                self.runaway(finding, "and would have to wrap around to reach the exit, over a year away")
            }
            false => self.closing(finding, steps),
        }
    }

    /// More steps than it takes to cross the gap without wrapping around.
    fn straight_steps(&self) -> f64 {
        2.0 * (self.condition.gap(self.last.values()) / self.movement).abs() + 1.0
    }

    /// From the latest sample, for steps that count from the main window's end.
    fn seconds_for(&self, steps: f64) -> Option<f64> {
        let done = self.condition.movement(self.last, self.series.timeline().next_back()?).abs();
        let seconds = (steps * self.movement.abs() - done) / self.series.speed()?;
        (!seconds.is_nan()).then_some(seconds.max(0.0))
    }

    /// `steps` is NaN where it cannot be foreseen.
    fn closing<'f>(&self, mut finding: VariableVerdict<'f>, steps: f64) -> VariableVerdict<'f> {
        let (name, _, test) = finding.words();
        finding.variable.pattern = Pattern::Closing;
        finding.eta_seconds = self.seconds_for(steps).filter(|seconds| seconds.is_finite());
        finding.wants_later_sample = finding.eta_seconds.is_none() && steps.is_finite();
        let way = if !self.closes() || steps > self.straight_steps() { ", by wrapping around" } else { "" };
        finding.conclude(Fate::Closing, format!("{name} is closing on the end of {test}{way}"))
    }

    fn runaway<'f>(&self, finding: VariableVerdict<'f>, why: &str) -> VariableVerdict<'f> {
        let (name, _, test) = finding.words();
        let motion = match finding.variable.pattern {
            Pattern::Rising => "rises",
            Pattern::Falling => "falls",
            _ => "stays as its bound moves",
        };
        finding.conclude(Fate::Runaway, format!("{name} {motion} {why}, so {test} stays true"))
    }
}

fn mean_movement(condition: Condition, samples: &[Sample]) -> f64 {
    let total: f64 = samples.windows(2).map(|pair| condition.movement(&pair[0], &pair[1])).sum();
    total / (samples.len() as f64 - 1.0)
}

/// The range of a measure of consecutive samples. It is NaN if any measure is not finite.
fn spread(runs: &[&[Sample]], measure: impl Fn(&Sample, &Sample) -> f64) -> f64 {
    let (mut least, mut greatest) = (f64::INFINITY, f64::NEG_INFINITY);
    for value in runs.iter().flat_map(|run| run.windows(2)).map(|pair| measure(&pair[0], &pair[1])) {
        if !value.is_finite() {
            return f64::NAN;
        }
        (least, greatest) = (least.min(value), greatest.max(value));
    }
    greatest - least
}

/// The number with the fewest digits that rounding could have turned into `value`: 0.3 for 0.30000001.
fn shortest(value: f64, ulp: f64) -> f64 {
    let rounded = (0..17).filter_map(|digits| format!("{value:.digits$e}").parse::<f64>().ok());
    rounded.into_iter().find(|rounded| (rounded - value).abs() <= ulp / 2.0).unwrap_or(value)
}
