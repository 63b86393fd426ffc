//! The JSON Schemas that all apply to one value, through `$ref` and `allOf`, and what they say of it.

use std::ops::RangeInclusive;

use serde_json::Value as Json;

use super::document::Part;
use crate::Error;

const MOST_LAYERS: usize = 100;

/// The first to have a keyword decides.
#[derive(Clone, Default)]
pub struct Layers<'a> {
    pub parts: Vec<Part<'a>>,
    pub is_nullable: bool,
    /// The branches of each `anyOf` or `oneOf` of which none has been chosen yet.
    pub unions: Vec<Vec<Part<'a>>>,
}

/// A bound, and whether it is open.
type End<'a> = Option<(&'a Json, bool)>;

impl<'a> Layers<'a> {
    pub fn add(&mut self, part: &Part<'a>) -> Result<(), Error> {
        if part.json.is_boolean() || self.parts.iter().any(|known| std::ptr::eq(known.json, part.json)) {
            return Ok(());
        }
        if self.parts.len() == MOST_LAYERS {
            return Err(part.error(format!("more than {MOST_LAYERS} schemas apply to one value")));
        }
        part.json.as_object().ok_or_else(|| part.mismatch("a mapping"))?;
        self.parts.push(part.clone());
        self.is_nullable |= part.is_set("nullable")
            || part.is_set("x-nullable")
            || type_names(&part.json["type"]).any(|name| name == "null");
        if part.get("$ref").is_some() {
            self.add(&part.resolved()?)?;
        }
        let items = |keyword| part.get(keyword).map_or(Ok(Vec::new()), |list| list.items());
        items("allOf")?.iter().try_for_each(|inner| self.add(inner))?;
        for keyword in ["anyOf", "oneOf"] {
            let (nulls, others): (Vec<_>, Vec<_>) =
                items(keyword)?.into_iter().partition(|inner| inner.json["type"] == "null");
            self.is_nullable |= !nulls.is_empty();
            match &others[..] {
                [] => {}
                [only] => self.add(only)?,
                // A subtype that inherits from its union has made the choice already.
                _ if others.iter().any(|branch| self.holds(branch)) => {}
                _ => self.unions.push(others),
            }
        }
        Ok(())
    }

    fn holds(&self, branch: &Part) -> bool {
        branch
            .resolved()
            .is_ok_and(|branch| self.parts.iter().any(|known| std::ptr::eq(known.json, branch.json)))
    }

    pub fn get(&self, keyword: &str) -> Option<Part<'a>> {
        self.parts.iter().find_map(|part| part.get(keyword))
    }

    pub fn text(&self, keyword: &str) -> Option<&'a str> {
        self.get(keyword)?.json.as_str()
    }

    /// Those that it states other than `null`, or else the one that its keywords imply.
    pub fn types(&self) -> Vec<&'a str> {
        const IMPLIED: [(&str, &str); 3] =
            [("properties", "object"), ("additionalProperties", "object"), ("items", "array")];
        match self.get("type") {
            Some(stated) => type_names(stated.json).filter(|&name| name != "null").collect(),
            None => {
                Vec::from_iter(IMPLIED.iter().find(|(key, _)| self.get(key).is_some()).map(|&(_, name)| name))
            }
        }
    }

    /// The property that tells a union's branches apart, and its value for this branch.
    pub fn tag(&self, branch: &Part<'a>) -> Option<(&'a str, &'a str)> {
        let (discriminator, reference) = (self.get("discriminator")?.json, branch.json["$ref"].as_str()?);
        let name = reference.rsplit('/').next()?;
        let mut mapping = discriminator["mapping"].as_object().into_iter().flatten();
        let mapped = mapping.find(|(_, target)| **target == reference || **target == name);
        Some((discriminator["propertyName"].as_str()?, mapped.map_or(name, |(tag, _)| tag)))
    }

    fn ends(&self) -> Result<(End<'a>, End<'a>), Error> {
        let end = |closed, open| match (self.get(closed), self.get(open)) {
            (_, Some(open)) if open.json.is_number() => Ok(Some((open.json, true))),
            (Some(closed), _) if !closed.json.is_number() => Err(closed.mismatch("a number")),
            (closed, open) => {
                Ok(closed.map(|closed| (closed.json, open.is_some_and(|open| *open.json == true))))
            }
        };
        Ok((end("minimum", "exclusiveMinimum")?, end("maximum", "exclusiveMaximum")?))
    }

    pub fn numbers(&self) -> Result<RangeInclusive<f64>, Error> {
        let end = |end: End, inward: fn(f64) -> f64| {
            let (json, is_open) = end?;
            json.as_f64().map(|number| if is_open { inward(number) } else { number })
        };
        let (low, high) = self.ends()?;
        Ok(end(low, f64::next_up).unwrap_or(f64::MIN)..=end(high, f64::next_down).unwrap_or(f64::MAX))
    }

    pub fn integers(&self) -> Result<RangeInclusive<i128>, Error> {
        let top = match self.text("format") {
            Some("int32") => i32::MAX.into(),
            Some("int64") => i64::MAX.into(),
            _ => i128::MAX,
        };
        let end = |end: End, inward: i128, round: fn(f64) -> f64| {
            let (json, is_open) = end?;
            let (exact, number) = (json.as_number()?.as_i128(), json.as_f64()?);
            let step = if is_open && number.fract() == 0.0 { inward } else { 0 };
            Some(exact.unwrap_or(round(number) as i128).saturating_add(step))
        };
        let (low, high) = self.ends()?;
        Ok(end(low, 1, f64::ceil).unwrap_or(-top - 1)..=end(high, -1, f64::floor).unwrap_or(top))
    }

    pub fn lengths(&self, least: &str, most: &str) -> Result<RangeInclusive<usize>, Error> {
        let read = |keyword, default| {
            let count = |part: Part| {
                part.json.as_f64().filter(|&count| count >= 0.0).ok_or_else(|| part.mismatch("a count"))
            };
            self.get(keyword).map_or(Ok(default), |part| count(part).map(|count| count as usize))
        };
        Ok(read(least, 0)?..=read(most, usize::MAX)?)
    }
}

fn type_names(json: &Json) -> impl Iterator<Item = &str> {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice).iter().filter_map(Json::as_str)
}
