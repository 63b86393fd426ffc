//! An input. Unlike JSON it can hold NaN, the infinities, and integers past 64 bits.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    List(Vec<Value>),
    Record(Vec<(String, Value)>),
}

impl Value {
    pub(crate) fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub(crate) fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    pub(crate) fn members(&self) -> &[(String, Self)] {
        if let Self::Record(members) = self { members } else { &[] }
    }

    /// Whatever is not a record becomes an empty one.
    pub(crate) fn members_mut(&mut self) -> &mut Vec<(String, Self)> {
        match self {
            Self::Record(members) => members,
            other => {
                *other = Self::Record(Vec::new());
                other.members_mut()
            }
        }
    }

    /// Whatever is not a list becomes an empty one.
    pub(crate) fn items_mut(&mut self) -> &mut Vec<Self> {
        match self {
            Self::List(items) => items,
            other => {
                *other = Self::List(Vec::new());
                other.items_mut()
            }
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Self> {
        self.members().iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    /// A copy of a record with one member set, or with `None` left out.
    pub(crate) fn with(&self, name: &str, value: Option<Self>) -> Self {
        let mut members = self.members().to_vec();
        let place = members.iter().position(|(known, _)| known == name).unwrap_or(members.len());
        members.splice(place..members.len().min(place + 1), value.map(|value| (name.into(), value)));
        Self::Record(members)
    }

    /// A list's items, or else itself.
    pub(crate) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// As it stands in a URL, a form or a command's argument.
    pub(crate) fn plain(&self) -> String {
        match self {
            Self::Null => String::new(),
            Self::Text(text) => text.clone(),
            Self::Float(number) if number.is_infinite() => {
                if *number > 0.0 { "Infinity" } else { "-Infinity" }.into()
            }
            other => other.to_string(),
        }
    }
}

/// JSON. An infinity is a number too large for a double, and NaN is the word that lenient parsers take.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text);
        let separator = |index| if index == 0 { "" } else { "," };
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(truth) => truth.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) if number.is_infinite() => {
                f.write_str(if *number > 0.0 { "1e999" } else { "-1e999" })
            }
            Self::Float(number) => f.write_str(format!("{number:?}").trim_end_matches(".0")),
            Self::Text(text) => quoted(text).fmt(f),
            Self::List(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", separator(index))?;
                }
                f.write_str("]")
            }
            Self::Record(members) => {
                f.write_str("{")?;
                for (index, (name, value)) in members.iter().enumerate() {
                    write!(f, "{}{}:{value}", separator(index), quoted(name))?;
                }
                f.write_str("}")
            }
        }
    }
}

impl From<&serde_json::Value> for Value {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(truth) => Self::Bool(*truth),
            Json::Number(number) => {
                number.as_i128().map_or(Self::Float(number.as_f64().unwrap_or(f64::NAN)), Self::Integer)
            }
            Json::String(text) => Self::text(text),
            Json::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Json::Object(members) => {
                Self::Record(members.iter().map(|(name, value)| (name.clone(), value.into())).collect())
            }
        }
    }
}
