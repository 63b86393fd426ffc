//! Simpler forms of an input, to find the least that still hangs.

use std::iter;

use crate::Value;
use crate::schema::{Kind, Place, Schema};

type Values<'a> = Box<dyn Iterator<Item = Value> + 'a>;

impl Schema {
    /// The boldest first. Each is nearer to the typical value, or shorter, so that shrinking ends.
    pub fn simpler<'a>(&'a self, value: &'a Value) -> Values<'a> {
        let typical = self.typical();
        if value.to_string() == typical.to_string() {
            return Box::new(iter::empty());
        }
        let rest: Values = match (&self.kind, value) {
            (Kind::Union(_), _) => self.branch_for(value).simpler(value),
            (Kind::Record(_), Value::Record(members)) => {
                let is_spare = |name: &&String| {
                    let is_named = self.field(name).is_some_and(|field| field.place != Place::Entry);
                    typical.get(name).is_none() && (is_named || members.len() > 1)
                };
                let spare: Vec<_> = members.iter().map(|(name, _)| name).filter(is_spare).collect();
                let within = members.iter().filter_map(|(name, member)| {
                    let simpler = self.field(name).or(self.entry())?.schema.simpler(member);
                    Some(simpler.map(|less| value.with(name, Some(less))))
                });
                Box::new(spare.into_iter().map(|name| value.with(name, None)).chain(within.flatten()))
            }
            (Kind::List { item, .. }, Value::List(items)) => match &items[..] {
                [] => Box::new(iter::empty()),
                [only] => Box::new(item.simpler(only).map(|less| Value::List(vec![less]))),
                _ => Box::new(items.chunks(items.len().div_ceil(2)).map(|half| Value::List(half.into()))),
            },
            _ => Box::new(
                shorter(value).into_iter().filter(|less| less.to_string().len() < value.to_string().len()),
            ),
        };
        Box::new(iter::once(typical).chain(rest))
    }
}

fn shorter(value: &Value) -> Vec<Value> {
    match *value {
        Value::Integer(number) => [0, -1, number % 100, number / 10].map(Value::Integer).into(),
        Value::Float(number) => {
            [0.0, -1.0, number.round(), (number * 10.0).round() / 10.0].map(Value::Float).into()
        }
        Value::Text(ref text) => {
            let count = text.chars().count();
            let parts =
                [(0, 0), (0, count / 2), (count / 2, count), (1, count), (0, count.saturating_sub(1))];
            parts.map(|(skipped, taken)| Value::Text(text.chars().skip(skipped).take(taken).collect())).into()
        }
        _ => Vec::new(),
    }
}
