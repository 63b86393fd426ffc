//! What a description allows. OpenAPI and XML Schema are both read into this.

use std::ops::RangeInclusive;

use serde::Serialize;

use crate::Value;
use crate::formats::Format;

/// Ordered so that a whole has the highest class of its parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Valid,
    /// The description has a rule about it that is not checked here.
    Uncertain,
    Faulty,
}

#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub kind: Kind,
    /// If there are any, no other value is valid.
    pub choices: Vec<Value>,
    pub example: Option<Value>,
    pub is_nullable: bool,
    /// In a multipart body, it is sent as an upload.
    pub is_file: bool,
    /// A value that fails it may fit an alternative.
    pub has_alternatives: bool,
    /// A value that fits it may fail a rule that is not checked.
    pub has_other_rules: bool,
}

#[derive(Clone, Debug, Default)]
pub enum Kind {
    #[default]
    Any,
    Boolean,
    /// An end that the description leaves open is that of `i128`.
    Integer(RangeInclusive<i128>),
    /// An end that it leaves open is `f64::MAX`, or infinity where that and NaN are valid.
    Number(RangeInclusive<f64>),
    Text {
        lengths: RangeInclusive<usize>,
        pattern: Option<Pattern>,
        format: Option<&'static Format>,
    },
    List {
        lengths: RangeInclusive<usize>,
        item: Box<Schema>,
    },
    Record(Vec<Field>),
    /// It has two branches or more.
    Union(Vec<Schema>),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub is_required: bool,
    pub place: Place,
    pub schema: Schema,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Member,
    /// It stands for every entry of a map, and its name is one key.
    Entry,
    /// An element of the SOAP header, in this XML namespace.
    Header(String),
    /// In this XML namespace, which may be empty.
    Element(String),
    Attribute(String),
    /// The text of an element that has attributes.
    Content,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    matcher: regex::Regex,
    pub generator: rand_regex::Regex,
}

impl Pattern {
    /// `None` for what the regex crate lacks, such as a look-ahead.
    pub fn new(pattern: &str) -> Option<Self> {
        const MOST_REPEATS: u32 = 8;
        let ascii = pattern.replace(r"\d", "[0-9]").replace(r"\w", "[0-9A-Za-z_]");
        let unanchored = ascii.trim_start_matches('^');
        let unanchored =
            unanchored.strip_suffix('$').filter(|rest| !rest.ends_with('\\')).unwrap_or(unanchored);
        let matcher = regex::RegexBuilder::new(&ascii).size_limit(1 << 20).build().ok()?;
        Some(Self { matcher, generator: rand_regex::Regex::compile(unanchored, MOST_REPEATS).ok()? })
    }
}

impl Field {
    pub fn member(name: &str, is_required: bool, schema: Schema) -> Self {
        Self { name: name.into(), is_required, place: Place::Member, schema }
    }
}

impl Schema {
    pub fn of(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    /// For a part that cannot be followed.
    pub fn unknown() -> Self {
        Self { has_other_rules: true, ..Self::default() }
    }

    /// A value that fits no branch is not sure to be faulty: in a URL, a number is text as well.
    pub fn union(mut branches: Vec<Self>) -> Self {
        match branches.len() {
            0 | 1 => branches.pop().unwrap_or_else(Self::unknown),
            _ => Self { has_alternatives: true, ..Self::of(Kind::Union(branches)) },
        }
    }

    /// The branch that fits the value best. What is no union is its own.
    pub fn branch_for(&self, value: &Value) -> &Self {
        let Kind::Union(branches) = &self.kind else { return self };
        let misfit = |branch: &&Self| {
            let is_strange = |(name, _): &&(String, Value)| branch.field(name).or(branch.entry()).is_none();
            (value.members().iter().filter(is_strange).count(), branch.class(value))
        };
        branches.iter().map(|branch| branch.branch_for(value)).min_by_key(misfit).unwrap_or(self)
    }

    pub fn holds_files(&self) -> bool {
        match &self.kind {
            Kind::List { item, .. } => item.holds_files(),
            Kind::Union(branches) => branches.iter().any(Self::holds_files),
            _ => self.is_file,
        }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields().iter().find(|field| field.name == name)
    }

    /// `None` unless it is a map.
    pub fn entry(&self) -> Option<&Field> {
        self.fields().last().filter(|field| field.place == Place::Entry)
    }

    /// Each field, with its member if the record has it. Members mostly come in the fields' order, so the search
    /// goes on from the last one found, and a wide record does not take the square of its size.
    pub fn fields_in<'a>(
        &'a self,
        record: &'a Value,
    ) -> impl Iterator<Item = (&'a Field, Option<&'a Value>)> {
        let (members, mut next) = (record.members(), 0);
        self.fields().iter().map(move |field| {
            let found = (next..members.len()).chain(0..next).find(|&index| members[index].0 == field.name);
            next = found.map_or(next, |index| index + 1);
            (field, found.map(|index| &members[index].1))
        })
    }

    pub fn fields(&self) -> &[Field] {
        if let Kind::Record(fields) = &self.kind { fields } else { &[] }
    }

    pub fn class(&self, value: &Value) -> Class {
        let is_choice = |choice: &Value| {
            choice == value || choice.number().is_some_and(|number| Some(number) == value.number())
        };
        match self.class_by_kind(value) {
            _ if *value == Value::Null && self.is_nullable || self.choices.iter().any(is_choice) => {
                Class::Valid
            }
            class if class == Class::Faulty || !self.choices.is_empty() => {
                if self.has_alternatives {
                    Class::Uncertain
                } else {
                    Class::Faulty
                }
            }
            _ if self.has_other_rules => Class::Uncertain,
            class => class,
        }
    }

    fn class_by_kind(&self, value: &Value) -> Class {
        let valid_if = |holds| if holds { Class::Valid } else { Class::Faulty };
        match (&self.kind, value) {
            (Kind::Any, Value::Float(number)) => valid_if(number.is_finite()),
            (Kind::Any, _) | (Kind::Boolean, Value::Bool(_)) => Class::Valid,
            (Kind::Integer(range), Value::Integer(number)) => valid_if(range.contains(number)),
            (Kind::Number(range), Value::Float(number)) if number.is_nan() => {
                valid_if(*range == (f64::NEG_INFINITY..=f64::INFINITY))
            }
            (Kind::Number(range), _) => {
                valid_if(value.number().is_some_and(|number| range.contains(&number)))
            }
            (Kind::Text { lengths, pattern, format }, Value::Text(text)) => {
                let matches = pattern.as_ref().is_none_or(|pattern| pattern.matcher.is_match(text));
                let by_format =
                    format.filter(|_| self.example.as_ref() != Some(value)).map(|format| format.class(text));
                valid_if(matches && lengths.contains(&text.chars().count()))
                    .max(by_format.unwrap_or(Class::Valid))
            }
            (Kind::List { lengths, item }, Value::List(items)) => items
                .iter()
                .map(|each| item.class(each))
                .fold(valid_if(lengths.contains(&items.len())), Ord::max),
            (Kind::Record(_), Value::Record(members)) => {
                let named = self.fields_in(value).map(|(field, member)| {
                    member.map_or(valid_if(!field.is_required), |member| field.schema.class(member))
                });
                let entries = self.entry().into_iter().flat_map(|entry| {
                    let others = members.iter().filter(|(name, _)| self.field(name).is_none());
                    others.map(|(_, member)| entry.schema.class(member))
                });
                named.chain(entries).max().unwrap_or(Class::Valid)
            }
            (Kind::Union(branches), _) => {
                branches.iter().map(|branch| branch.class(value)).min().unwrap_or(Class::Faulty)
            }
            _ => Class::Faulty,
        }
    }
}
