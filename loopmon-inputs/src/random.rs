//! Seeded values from inside a domain, for hangs that lie at no edge.

use std::ops::RangeInclusive;

use rand::RngExt;

use crate::schema::{Kind, Schema};
use crate::{Class, Value};

/// Its stream is the same on every machine and in every release of the crate.
pub type Generator = rand::rngs::Xoshiro256PlusPlus;

/// At a pattern whose matches also have to be of some length.
const TRIES: usize = 50;

impl Schema {
    pub fn random(&self, generator: &mut Generator) -> Value {
        if !self.choices.is_empty() {
            return self.choices[generator.random_range(0..self.choices.len())].clone();
        }
        // Small values most of the time, since a large one mostly means only more work.
        let reach = [10, 10, 100, 1000][generator.random_range(0..4)];
        match &self.kind {
            Kind::Any => self.typical(),
            Kind::Boolean => Value::Bool(generator.random()),
            Kind::Integer(range) => {
                let centre = 0.min(*range.end()).max(*range.start());
                let near = centre.saturating_sub(reach).max(*range.start())
                    ..=centre.saturating_add(reach).min(*range.end());
                Value::Integer(if near.is_empty() { centre } else { generator.random_range(near) })
            }
            Kind::Number(range) => {
                let centre = 0_f64.min(*range.end()).max(*range.start());
                let (low, high) =
                    ((centre - reach as f64).max(*range.start()), (centre + reach as f64).min(*range.end()));
                let number = low + (high - low) * generator.random::<f64>();
                let scale = [1.0, 10.0, 1000.0][generator.random_range(0..3)];
                Value::Float(
                    Some((number * scale).round() / scale)
                        .filter(|rounded| range.contains(rounded))
                        .unwrap_or(number),
                )
            }
            Kind::Text { format: Some(format), .. } => {
                Value::text(format.valid[generator.random_range(0..format.valid.len())])
            }
            Kind::Text { pattern: Some(pattern), .. } => {
                let mut tries = (0..TRIES)
                    .filter_map(|_| generator.sample::<Result<String, _>, _>(&pattern.generator).ok())
                    .map(Value::Text);
                tries.find(|text| self.class(text) != Class::Faulty).unwrap_or(Value::text("a"))
            }
            Kind::Text { lengths, .. } => Value::Text(
                (0..length(lengths, 16, generator)).map(|_| generator.random_range(' '..='~')).collect(),
            ),
            Kind::List { lengths, item } => Value::List(
                (0..item.fewest(length(lengths, 3, generator))).map(|_| item.random(generator)).collect(),
            ),
            Kind::Union(branches) => branches[generator.random_range(0..branches.len())].random(generator),
            Kind::Record(fields) => {
                let member = |field: &crate::schema::Field| {
                    (field.is_required || generator.random())
                        .then(|| (field.name.clone(), field.schema.random(generator)))
                };
                Value::Record(fields.iter().filter_map(member).collect())
            }
        }
    }
}

fn length(range: &RangeInclusive<usize>, most_extra: usize, generator: &mut Generator) -> usize {
    const LONGEST: usize = 100_000;
    range.start().saturating_add(generator.random_range(0..=most_extra)).min(*range.end()).min(LONGEST)
}
