//! Parses JSON or YAML, so that a number which JSON's type cannot hold does not cost the document.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;
use serde_saphyr::DuplicateKeyPolicy;

use crate::Error;

/// The parser's own limit is less than large public descriptions have.
const MOST_YAML_NODES: usize = 5_000_000;

pub fn parse(text: &str) -> Result<Json, Error> {
    if !text.trim_start().starts_with('{') {
        return yaml(text);
    }
    // YAML takes in JSON, and also `1e999` and a trailing comma.
    serde_json::from_str(text).or_else(|error| yaml(text).map_err(|_| Error::in_json(&error, 1)))
}

fn yaml(text: &str) -> Result<Json, Error> {
    let options = serde_saphyr::options! {
        // Or a parameter called `n` or `y` would be a truth value.
        strict_booleans: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::PassThrough,
        budget: serde_saphyr::budget! { max_nodes: MOST_YAML_NODES, max_events: 2 * MOST_YAML_NODES },
    };
    let Rounded(json) = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        Error::new(error.location().map_or(1, |place| place.line()), error.without_snippet())
    })?;
    Ok(json)
}

/// An integer past 64 bits, or an infinity, becomes the nearest double.
struct Rounded(Json);

impl<'de> Deserialize<'de> for Rounded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Rounder).map(Self)
    }
}

struct Rounder;

impl<'de> Visitor<'de> for Rounder {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON has")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Json, E> {
        Ok(truth.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Json, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Json, E> {
        Ok(number.into())
    }

    fn visit_i128<E>(self, number: i128) -> Result<Json, E> {
        Ok((number as f64).into())
    }

    fn visit_u128<E>(self, number: u128) -> Result<Json, E> {
        Ok((number as f64).into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Json, E> {
        Ok(number.clamp(f64::MIN, f64::MAX).into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose())
            .map(|item| item.map(|Rounded(item)| item))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry::<String, Rounded>().transpose());
        entries.map(|entry| entry.map(|(key, Rounded(value))| (key, value))).collect()
    }
}
