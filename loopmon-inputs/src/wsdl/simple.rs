//! XML Schema's built-in types, and the facets that narrow them.

use roxmltree::Node;

use super::documents::{attribute, error};
use crate::formats::Format;
use crate::schema::{Kind, Pattern, Schema};
use crate::{Error, Value};

pub fn built_in(name: &str) -> Option<Schema> {
    let signed = |bits: u32| Kind::Integer(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1);
    let unsigned = |bits: u32| Kind::Integer(0..=(1 << bits) - 1);
    let text = |format| Kind::Text { lengths: 0..=usize::MAX, pattern: None, format };
    Some(Schema::of(match name {
        "boolean" => Kind::Boolean,
        "byte" => signed(8),
        "short" => signed(16),
        "int" => signed(32),
        "long" => signed(64),
        "unsignedByte" => unsigned(8),
        "unsignedShort" => unsigned(16),
        "unsignedInt" => unsigned(32),
        "unsignedLong" => unsigned(64),
        "integer" => Kind::Integer(i128::MIN..=i128::MAX),
        "positiveInteger" => Kind::Integer(1..=i128::MAX),
        "nonNegativeInteger" => Kind::Integer(0..=i128::MAX),
        "negativeInteger" => Kind::Integer(i128::MIN..=-1),
        "nonPositiveInteger" => Kind::Integer(i128::MIN..=0),
        "float" | "double" => Kind::Number(f64::NEG_INFINITY..=f64::INFINITY),
        "decimal" => Kind::Number(f64::MIN..=f64::MAX),
        "string" | "normalizedString" | "token" => text(None),
        "anyType" | "anySimpleType" | "Array" | "NMTOKEN" | "NMTOKENS" | "IDREFS" | "ENTITY" | "ENTITIES" => {
            return Some(Schema::unknown());
        }
        _ => text(Some(Format::named(name)?)),
    }))
}

pub fn value(kind: &Kind, text: &str) -> Option<Value> {
    match kind {
        Kind::Boolean => Some(Value::Bool(["true", "1"].contains(&text.trim()))),
        Kind::Integer(_) => text.trim().parse().ok().map(Value::Integer),
        Kind::Number(_) => text.trim().parse().ok().map(Value::Float),
        _ => Some(Value::text(text)),
    }
}

pub fn restricted(mut schema: Schema, restriction: Node) -> Result<Schema, Error> {
    let mut choices = Vec::new();
    for facet in restriction.children().filter(|facet| facet.has_attribute("value")) {
        let (name, text) = (facet.tag_name().name(), attribute(facet, "value")?);
        let misfit = || error(facet, format!("`{text}` is no value for this type's `{name}`"));
        let (is_lower, is_open) = (name.starts_with("min"), name.ends_with("Exclusive"));
        match (&mut schema.kind, name) {
            (kind, "enumeration") => choices.push(value(kind, text).ok_or_else(misfit)?),
            (_, "whiteSpace") => {}
            (Kind::Integer(range), _) if name.ends_with("clusive") => {
                let (end, step) = (text.trim().parse::<i128>().map_err(|_| misfit())?, i128::from(is_open));
                *range = if is_lower {
                    end.saturating_add(step)..=*range.end()
                } else {
                    *range.start()..=end.saturating_sub(step)
                };
            }
            (Kind::Number(range), _) if name.ends_with("clusive") => {
                let end = text.trim().parse::<f64>().ok().filter(|end| !end.is_nan()).ok_or_else(misfit)?;
                let (low, high) = if is_open { (end.next_up(), end.next_down()) } else { (end, end) };
                *range = if is_lower { low..=*range.end() } else { *range.start()..=high };
            }
            (Kind::Text { lengths, format: None, .. }, "length" | "minLength" | "maxLength") => {
                let length = text.trim().parse().map_err(|_| misfit())?;
                let least = if name == "maxLength" { *lengths.start() } else { length };
                *lengths = least..=if is_lower { *lengths.end() } else { length };
            }
            (Kind::Text { pattern: pattern @ None, format: None, .. }, "pattern") => {
                *pattern = Pattern::new(&format!("^(?:{text})$"));
                schema.has_other_rules |= pattern.is_none();
            }
            _ => schema.has_other_rules = true,
        }
    }
    if !choices.is_empty() {
        schema.choices = choices;
    }
    Ok(schema)
}
