//! Simpler forms of an input, to find the least that still hangs.

use crate::Value;
use crate::schema::{Kind, Schema};

impl Schema {
    /// The boldest first. Each is nearer to the typical value, or shorter, so that shrinking ends.
    pub fn simpler(&self, value: &Value) -> Vec<Value> {
        let typical = self.typical();
        if value.to_string() == typical.to_string() {
            return Vec::new();
        }
        let mut simpler = vec![typical.clone()];
        match (&self.kind, value) {
            (Kind::Record(fields), Value::Record(_)) => {
                let present = || fields.iter().filter_map(|field| Some((field, value.get(&field.name)?)));
                let optional = present().filter(|(field, _)| typical.get(&field.name).is_none());
                simpler.extend(optional.map(|(field, _)| value.with(&field.name, None)));
                for (field, member) in present() {
                    simpler.extend(
                        field
                            .schema
                            .simpler(member)
                            .into_iter()
                            .map(|less| value.with(&field.name, Some(less))),
                    );
                }
            }
            (Kind::List { item, .. }, Value::List(items)) => match &items[..] {
                [] => {}
                [only] => simpler.extend(item.simpler(only).into_iter().map(|less| Value::List(vec![less]))),
                _ => {
                    simpler.extend(items.chunks(items.len().div_ceil(2)).map(|half| Value::List(half.into())))
                }
            },
            _ => simpler.extend(
                shorter(value).into_iter().filter(|less| less.to_string().len() < value.to_string().len()),
            ),
        }
        simpler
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
