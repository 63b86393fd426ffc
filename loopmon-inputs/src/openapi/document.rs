//! A description's JSON or YAML files, whose parts know where they are.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::Value as Json;

use super::json;
use crate::Error;
use crate::local::{Found, LocalFiles};

const LONGEST_CHAIN: usize = 32;

/// The description itself comes first. A file that does not parse is there as the reason.
pub struct Documents(Vec<Result<Document, String>>);

struct Document {
    /// As it was first referred to. The description itself has none.
    name: Option<String>,
    folder: Option<PathBuf>,
    text: String,
    json: Json,
    /// Each file that its `$ref`s name: the index of that document, or why there is none.
    links: HashMap<String, Result<usize, String>>,
}

#[derive(Clone)]
pub struct Part<'a> {
    pub json: &'a Json,
    /// The keys that lead to it. An item of a list is known by its `name`.
    keys: Vec<String>,
    document: &'a Document,
    all: &'a Documents,
}

impl Document {
    fn parse(name: Option<String>, text: String, folder: Option<PathBuf>) -> Result<Self, Error> {
        Ok(Self { json: json::parse(&text)?, name, folder, text, links: HashMap::new() })
    }

    fn locations(&self) -> BTreeSet<String> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![&self.json]);
        while let Some(json) = pending.pop() {
            let location = json["$ref"].as_str().map(|reference| split(reference).0);
            found.extend(location.filter(|location| !location.is_empty()).map(String::from));
            pending.extend(json.as_array().into_iter().flatten());
            pending.extend(json.as_object().into_iter().flat_map(|members| members.values()));
        }
        found
    }
}

impl Documents {
    /// A file that cannot be read is a mistake only of the parts that need it.
    pub fn read(text: &str, folder: Option<&Path>) -> Result<Self, Error> {
        let mut all = vec![Ok(Document::parse(None, text.into(), folder.map(PathBuf::from))?)];
        let (mut files, mut next) = (LocalFiles::default(), 0);
        while let Some(document) = all.get(next) {
            let (folder, locations) = document.as_ref().map_or_else(
                |_| Default::default(),
                |document| (document.folder.clone(), document.locations()),
            );
            for location in locations {
                let found = files.read(folder.as_deref(), &percent_decode_str(&location).decode_utf8_lossy());
                let link = found.map(|found| match found {
                    Found::Again(index) => index,
                    Found::New { text, folder } => {
                        let parsed = Document::parse(Some(location.clone()), text, folder);
                        all.push(parsed.map_err(|error| error.to_string()));
                        all.len() - 1
                    }
                });
                all[next].as_mut().expect("it has locations").links.insert(location, link);
            }
            next += 1;
        }
        Ok(Self(all))
    }

    pub fn root(&self) -> Part<'_> {
        let document = self.0[0].as_ref().expect("`read` fails if the first does not parse");
        Part { json: &document.json, keys: Vec::new(), document, all: self }
    }
}

/// A reference's file, and its pointer within that file.
fn split(reference: &str) -> (&str, &str) {
    reference.split_once('#').unwrap_or((reference, ""))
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
            let fault = |why: &str| part.child(Some(text), reference.json).error(format!("`{text}` {why}"));
            let (location, pointer) = split(text);
            let document = match part.document.links.get(location) {
                Some(link) => (link.as_ref().and_then(|&index| self.all.0[index].as_ref()))
                    .map_err(|why| fault(&format!("cannot be read: {why}")))?,
                None => part.document,
            };
            let pointer = percent_decode_str(pointer).decode_utf8_lossy();
            let json = document.json.pointer(&pointer).ok_or_else(|| fault("names nothing"))?;
            let keys = pointer.split('/').skip(1).map(|key| key.replace("~1", "/")).collect();
            part = Self { json, keys, document, all: self.all };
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
        let text = &self.document.text;
        let message = match &self.document.name {
            Some(file) => format!("in {file}, {}", message.to_string()),
            None => message.to_string(),
        };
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
