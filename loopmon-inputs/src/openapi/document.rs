//! A JSON or YAML document whose parts know where they are.

use percent_encoding::percent_decode_str;
use serde_json::Value as Json;

use crate::Error;

const LONGEST_CHAIN: usize = 32;

pub struct Document<'a> {
    text: &'a str,
    json: Json,
}

#[derive(Clone)]
pub struct Part<'a> {
    pub json: &'a Json,
    /// The keys that lead to it. An item of a list is known by its `name`.
    keys: Vec<String>,
    document: &'a Document<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        let json = if text.trim_start().starts_with('{') {
            serde_json::from_str(text).map_err(|error| Error::in_json(&error, 1))
        } else {
            // Or a parameter called `n` or `y` would be a truth value.
            serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true })
                .map_err(|error| {
                    Error::new(error.location().map_or(1, |place| place.line()), error.without_snippet())
                })
        }?;
        Ok(Self { text, json })
    }

    pub fn root(&'a self) -> Part<'a> {
        Part { json: &self.json, keys: Vec::new(), document: self }
    }
}

impl<'a> Part<'a> {
    fn child(&self, key: Option<&str>, json: &'a Json) -> Self {
        Self { json, keys: self.keys.iter().cloned().chain(key.map(Into::into)).collect(), ..*self }
    }

    pub fn get(&self, key: &str) -> Option<Self> {
        self.json.get(key).filter(|json| !json.is_null()).map(|json| self.child(Some(key), json))
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.json[key] == true
    }

    pub fn members(&self) -> Result<Vec<(&'a str, Self)>, Error> {
        let members = self.json.as_object().ok_or_else(|| self.mismatch("a mapping"))?;
        Ok(members.iter().map(|(key, json)| (key.as_str(), self.child(Some(key), json))).collect())
    }

    pub fn items(&self) -> Result<Vec<Self>, Error> {
        let items = self.json.as_array().ok_or_else(|| self.mismatch("a list"))?;
        Ok(items.iter().map(|json| self.child(json["name"].as_str(), json)).collect())
    }

    /// What its `$ref` names, or itself.
    pub fn resolved(&self) -> Result<Self, Error> {
        let mut part = self.clone();
        for _ in 0..LONGEST_CHAIN {
            let Some(reference) = part.get("$ref") else { return Ok(part) };
            let text = reference.json.as_str().ok_or_else(|| reference.mismatch("text"))?;
            let fault = |why| part.child(Some(text), reference.json).error(format!("`{text}` {why}"));
            let pointer = text
                .strip_prefix('#')
                .ok_or_else(|| fault("is in another file, which is not fetched; bundle the description"))?;
            let pointer = percent_decode_str(pointer).decode_utf8_lossy();
            let json = self.document.json.pointer(&pointer).ok_or_else(|| fault("names nothing"))?;
            part = Self {
                json,
                keys: pointer.split('/').skip(1).map(|key| key.replace("~1", "/")).collect(),
                ..*self
            };
        }
        Err(self.error("its `$ref` leads back to itself"))
    }

    pub fn mismatch(&self, expected: &str) -> Error {
        self.error(format!(
            "`{}` should be {expected}",
            self.keys.last().map_or("the document", String::as_str)
        ))
    }

    /// The parsers keep no places, so its keys are sought in the text, each as a whole word after the last.
    pub fn error(&self, message: impl ToString) -> Error {
        let text = self.document.text;
        let is_edge = |letter: Option<char>| {
            letter.is_none_or(|letter| letter.is_whitespace() || "\"':{},".contains(letter))
        };
        let next = |from: usize, key: &String| {
            let mut places = text[from..].match_indices(key.as_str()).map(|(at, _)| from + at);
            places
                .find(|&at| {
                    is_edge(text[..at].chars().next_back()) && is_edge(text[at + key.len()..].chars().next())
                })
                .unwrap_or(from)
        };
        Error::new(1 + text[..self.keys.iter().fold(0, next)].matches('\n').count(), message)
    }
}
