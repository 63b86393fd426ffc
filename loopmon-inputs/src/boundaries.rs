//! Zhang's method: vary one leaf at a time, to each edge of its domain and just past it.

use std::ops::RangeInclusive;

use rand::SeedableRng;

use crate::random::Generator;
use crate::schema::{Kind, Schema};
use crate::{Class, Value};

/// A bound on a length that is past this is not tried.
const LONGEST_TEXT: usize = 100_000;
const LONGEST_LIST: usize = 1000;
const MOST_CHOICES: usize = 32;
/// Adding 1 to the first changes nothing, and neither does adding the second to 1.
const ABSORBED: [f64; 2] = [1e17, 1e-17];

/// The path of the leaf that was varied, and the whole value.
pub type Variant = (String, Value);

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
                let required = fields.iter().filter(|field| field.is_required);
                Value::Record(required.map(|field| (field.name.clone(), field.schema.typical())).collect())
            }
        }
    }

    /// Lists of long lists would multiply.
    pub fn fewest(&self, wanted: usize) -> usize {
        wanted.min(if matches!(self.kind, Kind::List { .. } | Kind::Record(_)) { 3 } else { LONGEST_LIST })
    }

    pub fn variants(&self) -> Vec<Variant> {
        let own = self.choices.iter().take(MOST_CHOICES).cloned().chain(self.edges());
        let mut variants: Vec<Variant> = own.map(|value| (String::new(), value)).collect();
        let typical = self.typical();
        if let Kind::List { item, .. } = &self.kind {
            let rest = typical.items().get(1..).unwrap_or_default();
            let in_list = |(path, first)| (format!("[]{path}"), Value::List([&[first], rest].concat()));
            variants.extend(item.variants().into_iter().map(in_list));
        }
        for field in self.fields() {
            let other = if typical.get(&field.name).is_some() { None } else { Some(field.schema.typical()) };
            variants.push((format!(".{}", field.name), typical.with(&field.name, other)));
            let in_record =
                |(path, member)| (format!(".{}{path}", field.name), typical.with(&field.name, Some(member)));
            variants.extend(field.schema.variants().into_iter().map(in_record));
        }
        variants
    }

    fn edges(&self) -> Vec<Value> {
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
            Kind::Record(_) => vec![Value::Record(Vec::new()), Value::Null],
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
