//! The dissertation's rule: any variable that repeats, rises or falls condemns its call.

use super::condition::Sample;
use super::series::Series;
use super::shape;
use super::variable::VariableVerdict;
use crate::model::{Judgement, Pattern, Verdict};

pub fn condemn(series: &[Series]) -> Option<Judgement> {
    // A constant condemns too, but a variable that moves explains the loop better.
    let is_constant = |judgement: &Judgement| judgement.variables[0].pattern == Pattern::Constant;
    series.iter().filter_map(condemn_one).min_by_key(is_constant)
}

fn condemn_one(series: &Series) -> Option<Judgement> {
    // The rule knows nothing of bounds.
    let alone: Vec<_> = series.main().samples.iter().map(|sample| Sample { bound: 0, ..*sample }).collect();
    let finding = VariableVerdict::describe(series, shape::of(series.condition, &alone));
    let (name, values, _) = finding.words();
    let (verdict, pattern) = match finding.variable.pattern {
        Pattern::Constant | Pattern::Cycle => (Verdict::Repeating, format!("repeats {values}")),
        Pattern::Rising => (Verdict::Runaway, format!("rises ({values})")),
        Pattern::Falling => (Verdict::Runaway, format!("falls ({values})")),
        _ => return None,
    };
    Some(Judgement {
        place: Some(series.marker.place.clone()),
        variables: vec![finding.variable],
        ..Judgement::new(verdict, format!("{name} {pattern}, which is a loop by the dissertation's rule"))
    })
}
