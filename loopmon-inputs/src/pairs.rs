//! Varies two parts of an input together, for the hangs that no one value causes.

use std::rc::Rc;

use crate::parts::Part;
use crate::schema::Kind;
use crate::{Class, Value};

/// Later ones are in no pair.
pub const MOST_PAIRED_PARTS: usize = 200;
/// Of one part.
const MOST_VALUES: usize = 8;

/// A part, with the values that it takes in pairs.
pub struct Partner<'a> {
    pub part: Part<'a>,
    pub values: Vec<Value>,
}

pub struct Pair<'a> {
    /// Each with the index of its value.
    pub sides: [(Rc<Partner<'a>>, usize); 2],
    pub shared_steps: usize,
}

/// Only values that the description allows are paired, since a service that refuses one never sees the other.
pub fn partners(parts: Vec<Part<'_>>) -> impl Iterator<Item = Partner<'_>> {
    let is_leaf = |part: &Part| match part.schema.kind {
        Kind::Record(_) => part.schema.entry().is_some(),
        Kind::Union(_) => false,
        _ => true,
    };
    parts.into_iter().filter(is_leaf).filter_map(|part| {
        let (typical, mut values) = (part.schema.typical(), Vec::new());
        let mut edges = part.schema.edges();
        edges.insert(edges.len().min(1), typical.clone());
        for value in edges {
            let is_news = !values.contains(&value) && (value != typical || !part.is_in_every_input());
            let is_ordinary = value != Value::Null && value.number().is_none_or(f64::is_finite);
            if is_news && is_ordinary && part.schema.class(&value) != Class::Faulty {
                values.push(value);
            }
        }
        values.truncate(MOST_VALUES);
        (!values.is_empty()).then_some(Partner { part, values })
    })
}

/// The first values of all parts come before the later values of any, and neighbours before distant parts, so that
/// a limit cuts off the least likely.
pub fn pairs(parts: Vec<Part<'_>>) -> impl Iterator<Item = Pair<'_>> {
    let all: Rc<[_]> = partners(parts).take(MOST_PAIRED_PARTS).map(Rc::new).collect();
    let count = all.len();
    let ranks = (0..2 * MOST_VALUES)
        .flat_map(|sum| (0..=sum).map(move |first| (first, sum - first)))
        .filter(|&(first, second)| first.max(second) < MOST_VALUES);
    let places = (1..count).flat_map(move |gap| (0..count - gap).map(move |left| (left, left + gap)));
    let candidates = ranks.flat_map(move |ranks| places.clone().map(move |places| (ranks, places)));
    candidates.filter_map(move |((first, second), (left, right))| {
        let (left, right) = (&all[left], &all[right]);
        left.values.get(first).and(right.values.get(second))?;
        let shared_steps = left.part.shared_steps(&right.part)?;
        Some(Pair { sides: [(left.clone(), first), (right.clone(), second)], shared_steps })
    })
}
