//! The ways in which OpenAPI writes a value into a path, a query, a header or a form.

use serde_json::Value as Json;

use crate::Value;
use crate::request::{encode, pair};

#[derive(Clone, Copy)]
pub struct Style {
    layout: Layout,
    /// Between the items of a list that is not exploded.
    separator: &'static str,
    /// Each item or member stands by itself.
    is_exploded: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Plain,
    Label,
    Matrix,
    DeepObject,
    Json,
}

impl Style {
    pub const FORM: Self = Self { layout: Layout::Plain, separator: ",", is_exploded: true };
    pub const JSON: Self = Self { layout: Layout::Json, ..Self::FORM };

    /// From a parameter or a form's encoding. `is_form` says whether `form` is the default style there.
    pub fn of(owner: &Json, is_form: bool) -> Self {
        let name = owner["style"].as_str().unwrap_or(if is_form { "form" } else { "simple" });
        let (layout, separator) = match name {
            "label" => (Layout::Label, ","),
            "matrix" => (Layout::Matrix, ","),
            "deepObject" => (Layout::DeepObject, ","),
            "spaceDelimited" => (Layout::Plain, " "),
            "pipeDelimited" => (Layout::Plain, "|"),
            _ => (Layout::Plain, ","),
        };
        Self { layout, separator, is_exploded: owner["explode"].as_bool().unwrap_or(name == "form") }
    }

    /// From a parameter of Swagger 2.
    pub fn of_collection(parameter: &Json) -> Self {
        let format = parameter["collectionFormat"].as_str();
        let separator = match format {
            Some("ssv") => " ",
            Some("tsv") => "\t",
            Some("pipes") => "|",
            _ => ",",
        };
        Self { layout: Layout::Plain, separator, is_exploded: format == Some("multi") }
    }

    /// What stands for `{name}` in a path.
    pub fn segment(self, name: &str, value: &Value) -> String {
        match self.layout {
            Layout::Label if self.is_exploded => format!(".{}", self.pieces(value, encode).join(".")),
            Layout::Label => format!(".{}", self.joined(value)),
            Layout::Matrix => self.pairs(name, value).iter().map(|pair| format!(";{pair}")).collect(),
            _ => self.joined(value),
        }
    }

    pub fn header(self, value: &Value) -> String {
        self.pieces(value, str::to_owned).join(self.separator)
    }

    /// Each is an encoded `name=value`.
    pub fn pairs(self, name: &str, value: &Value) -> Vec<String> {
        match (self.layout, value) {
            (Layout::Json, _) => vec![pair(name, &value.to_string())],
            (Layout::DeepObject, Value::Record(members)) => members
                .iter()
                .flat_map(|(key, member)| self.pairs(&format!("{name}[{key}]"), member))
                .collect(),
            (layout, _) if layout != Layout::DeepObject && !self.is_exploded => {
                vec![format!("{}={}", encode(name), self.joined(value))]
            }
            (_, Value::Record(members)) => {
                members.iter().flat_map(|(key, member)| self.pairs(key, member)).collect()
            }
            _ => value.items().iter().map(|item| pair(name, &item.plain())).collect(),
        }
    }

    /// A comma between items stays as it is, which tells it from one inside an item.
    fn joined(self, value: &Value) -> String {
        self.pieces(value, encode).join(&if self.separator == "," {
            ",".into()
        } else {
            encode(self.separator)
        })
    }

    fn pieces(self, value: &Value, escape: fn(&str) -> String) -> Vec<String> {
        match value {
            _ if self.layout == Layout::Json => vec![escape(&value.to_string())],
            Value::Record(members) => {
                let sign = if self.is_exploded { "=" } else { self.separator };
                let sign = if sign == "=" || sign == "," { sign.into() } else { escape(sign) };
                members.iter().map(|(key, member)| escape(key) + &sign + &escape(&member.plain())).collect()
            }
            _ => value.items().iter().map(|item| escape(&item.plain())).collect(),
        }
    }
}
