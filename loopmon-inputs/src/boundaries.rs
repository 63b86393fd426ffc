//! Zhang's values for one part of an input: a typical one, each edge of its domain, and one just past each edge.

use std::ops::RangeInclusive;

use rand::SeedableRng;

use crate::random::Generator;
use crate::schema::{Field, Kind, Schema};
use crate::{Class, Value};

/// A bound on a length that is past this is not tried.
const LONGEST_TEXT: usize = 100_000;
const LONGEST_LIST: usize = 1000;
const MOST_CHOICES: usize = 32;
/// Adding 1 to the first changes nothing, and neither does adding the second to 1.
const ABSORBED: [f64; 2] = [1e17, 1e-17];

impl Schema {
    /// An ordinary value, with no optional part.
    pub fn typical(&self) -> Value {
        let suggested = self.example.iter().chain(&self.choices);
        if let Some(value) =
            suggested.into_iter().find(|value| self.class(value) != Class::Faulty && **value != Value::Null)
        {
            return value.clone();
        }
        match &self.kind {
            Kind::Any => Value::Integer(1),
            Kind::Boolean => Value::Bool(true),
            Kind::Integer(range) => Value::Integer(1.min(*range.end()).max(*range.start())),
            Kind::Number(range) => {
                let near = [1.0, range.start().ceil(), range.end().floor()];
                let middle = range.start().midpoint(*range.end());
                Value::Float(
                    near.into_iter()
                        .find(|number| range.contains(number) && number.abs() < f64::MAX)
                        .unwrap_or(middle),
                )
            }
            Kind::Text { format: Some(format), .. } => Value::text(format.valid[0]),
            Kind::Text { pattern: Some(_), .. } => self.random(&mut Generator::seed_from_u64(0)),
            Kind::Text { lengths, .. } => letters(usual_length(lengths).min(LONGEST_TEXT)),
            Kind::List { lengths, item } => {
                Value::List(vec![item.typical(); item.fewest(usual_length(lengths))])
            }
            Kind::Record(fields) => {
                let is_only_a_map = fields.len() == 1 && self.entry().is_some();
                let wanted = fields.iter().filter(|field| field.is_required || is_only_a_map);
                Value::Record(wanted.map(|field| (field.name.clone(), field.schema.typical())).collect())
            }
            Kind::Union(branches) => {
                let each = branches.iter().map(|branch| (branch, branch.typical()));
                each.min_by_key(|(branch, value)| branch.class(value)).map_or(Value::Null, |(_, value)| value)
            }
        }
    }

    /// Lists of long lists would multiply.
    pub fn fewest(&self, wanted: usize) -> usize {
        let has_parts = matches!(self.kind, Kind::List { .. } | Kind::Record(_) | Kind::Union(_));
        wanted.min(if has_parts { 3 } else { LONGEST_LIST })
    }

    /// Roughly how many bytes its shortest value takes, with every optional part present.
    pub fn weight(&self) -> usize {
        let inner = match &self.kind {
            Kind::Text { lengths, .. } => LONGEST_TEXT.min(*lengths.start()),
            Kind::List { lengths, item } => item.weight().saturating_mul(item.fewest(usual_length(lengths))),
            Kind::Record(fields) => {
                fields.iter().map(|field| field.schema.weight()).fold(0, usize::saturating_add)
            }
            Kind::Union(branches) => branches.iter().map(Self::weight).max().unwrap_or(0),
            _ => 0,
        };
        inner.saturating_add(size_of::<Value>())
    }

    /// Completes a sentence about the values that [`Self::edges`] leaves out, if there are any.
    pub fn untried(&self) -> Option<String> {
        (self.choices.len() > MOST_CHOICES).then(|| {
            format!(
                "has {} choices, and only the first {MOST_CHOICES} are sure to be tried",
                self.choices.len()
            )
        })
    }

    /// Its choices, and then the edges of its kind. Those most apt to hang a service come first.
    pub fn edges(&self) -> Vec<Value> {
        self.choices.iter().take(MOST_CHOICES).cloned().chain(self.edges_of_kind()).collect()
    }

    fn edges_of_kind(&self) -> Vec<Value> {
        let no_numbers = [Value::text(""), Value::text("a"), Value::Null];
        match &self.kind {
            Kind::Any => [Value::Integer(0), Value::Integer(-1)].into_iter().chain(no_numbers).collect(),
            Kind::Boolean => [Value::Bool(false), Value::Bool(true)].into_iter().chain(no_numbers).collect(),
            Kind::Integer(range) => {
                integers(range).map(Value::Integer).chain([Value::Float(0.5)]).chain(no_numbers).collect()
            }
            Kind::Number(range) => numbers(range).map(Value::Float).chain(no_numbers).collect(),
            Kind::Text { format: Some(format), .. } => format
                .valid
                .iter()
                .chain(format.faulty)
                .chain(&[""])
                .map(|text| Value::text(text))
                .chain([Value::Null])
                .collect(),
            Kind::Text { lengths, .. } => {
                let odd = [" ", "a\nb", "0", "-1", "%", "\\", "\"", "é😀"].map(Value::text);
                self::lengths(lengths, 1000, LONGEST_TEXT)
                    .map(letters)
                    .chain(odd)
                    .chain([Value::Null])
                    .collect()
            }
            Kind::List { lengths, item } => {
                let list = |length| Value::List(vec![item.typical(); item.fewest(length)]);
                self::lengths(lengths, 2, LONGEST_LIST).map(list).chain([Value::Null]).collect()
            }
            Kind::Record(_) => {
                let maps = self.entry().map(|entry| self.maps(entry)).unwrap_or_default();
                [Value::Record(Vec::new())].into_iter().chain(maps).chain([Value::Null]).collect()
            }
            Kind::Union(_) => vec![Value::Null],
        }
    }

    /// Maps whose entries lead back to themselves, as aliases or a graph's edges can; then odd keys.
    fn maps(&self, entry: &Field) -> Vec<Value> {
        let base = self.typical().with(&entry.name, None);
        let map = |entries: &[(&str, Option<Value>)]| {
            entries
                .iter()
                .try_fold(base.clone(), |map, (key, value)| Some(map.with(key, Some(value.clone()?))))
        };
        let naming = |key| entry.schema.naming(key);
        let rings = [("a", "b"), ("1", "2")].into_iter().flat_map(|(one, two)| {
            [map(&[(one, naming(one))]), map(&[(one, naming(two)), (two, naming(one))])]
        });
        let usual = || Some(entry.schema.typical());
        let odd = ["", "a", "0", "-1", "a.b", "é😀"].map(|key| map(&[(key, usual())]));
        rings.chain([map(&[(&entry.name, usual()), ("2", usual())])]).chain(odd).flatten().collect()
    }

    /// A value of its kind that refers to this key.
    fn naming(&self, key: &str) -> Option<Value> {
        match &self.kind {
            Kind::Any | Kind::Text { .. } => Some(Value::text(key)),
            Kind::Integer(_) => key.parse().ok().map(Value::Integer),
            Kind::List { item, .. } => Some(Value::List(vec![item.naming(key)?])),
            _ => None,
        }
    }
}

fn integers(range: &RangeInclusive<i128>) -> impl Iterator<Item = i128> {
    let ends = [(*range.start(), -1), (*range.end(), 1)].into_iter();
    let stated = ends.filter_map(|(end, outward)| Some([end, end.checked_add(outward)?])).flatten();
    let widths = [1 << 31, 1 << 63].into_iter().flat_map(|limit: i128| [limit - 1, limit, -limit]);
    [0, -1, 1, 2].into_iter().chain(stated).chain(widths.filter(|number| range.contains(number)))
}

fn numbers(range: &RangeInclusive<f64>) -> impl Iterator<Item = f64> {
    let (low, high) = (*range.start(), *range.end());
    let stated =
        [[low, low.next_down()], [high, high.next_up()]].into_iter().filter(|[end, _]| end.abs() < f64::MAX);
    let inside = [0.1, ABSORBED[0], -ABSORBED[0], ABSORBED[1], f64::MAX]
        .into_iter()
        .filter(|number| range.contains(number));
    [0.0, -1.0]
        .into_iter()
        .chain(stated.flatten())
        .chain([f64::NAN, f64::INFINITY, f64::NEG_INFINITY])
        .chain(inside)
}

fn lengths(range: &RangeInclusive<usize>, long: usize, longest: usize) -> impl Iterator<Item = usize> {
    let (low, high) = (*range.start(), if *range.end() == usize::MAX { long } else { *range.end() });
    [0, 1, low, low.saturating_sub(1), high, high + 1].into_iter().filter(move |&length| length <= longest)
}

fn usual_length(range: &RangeInclusive<usize>) -> usize {
    1.min(*range.end()).max(*range.start())
}

fn letters(count: usize) -> Value {
    Value::Text("a".repeat(count))
}
