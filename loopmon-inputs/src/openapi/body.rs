//! Writes a request's body in its media type.

use super::style::Style;
use crate::Value;
use crate::schema::{Kind, Schema};

pub const JSON: &str = "application/json";
pub const FORM: &str = "application/x-www-form-urlencoded";
pub const MULTIPART: &str = "multipart/form-data";

/// The best comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Encoding {
    Json,
    Form,
    Multipart,
    /// Text that is sent as it is.
    Raw,
}

pub struct Body {
    /// Its name in an input.
    pub field: String,
    pub media_type: String,
    /// For those members of a form that have one of their own.
    pub styles: Vec<(String, Style)>,
}

impl Encoding {
    pub fn of(media_type: &str) -> Self {
        match media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            FORM => Self::Form,
            MULTIPART => Self::Multipart,
            "*/*" | "application/*" => Self::Json,
            essence if essence.ends_with("json") => Self::Json,
            _ => Self::Raw,
        }
    }

    pub fn can_send(self, schema: &Schema) -> bool {
        self != Self::Raw || !matches!(schema.kind, Kind::Record(_) | Kind::List { .. })
    }
}

impl Body {
    /// Its media type and its text.
    pub fn write(&self, schema: &Schema, value: &Value) -> (String, String) {
        let named = |otherwise: &str| {
            if self.media_type.contains('*') { otherwise.into() } else { self.media_type.clone() }
        };
        match Encoding::of(&self.media_type) {
            Encoding::Json => (named(JSON), value.to_string()),
            Encoding::Form => (named(FORM), self.form(value)),
            Encoding::Multipart => multipart(schema.branch_for(value), value),
            Encoding::Raw => (named("application/octet-stream"), value.plain()),
        }
    }

    fn form(&self, value: &Value) -> String {
        let Value::Record(members) = value else { return Style::FORM.pairs("body", value).join("&") };
        let pairs = members.iter().flat_map(|(name, member)| {
            let own = self.styles.iter().find(|(known, _)| known == name);
            own.map_or(Style::FORM, |&(_, style)| style).pairs(name, member)
        });
        pairs.collect::<Vec<_>>().join("&")
    }
}

fn multipart(schema: &Schema, value: &Value) -> (String, String) {
    let mut parts = Vec::new();
    for (name, member) in value.members() {
        let is_file = schema.field(name).is_some_and(|field| field.schema.holds_files());
        let name = name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
        for item in member.items() {
            let details = match item {
                _ if is_file => "; filename=\"file\"\r\nContent-Type: application/octet-stream",
                Value::Record(_) | Value::List(_) => "\r\nContent-Type: application/json",
                _ => "",
            };
            parts.push(format!(
                "Content-Disposition: form-data; name=\"{name}\"{details}\r\n\r\n{}",
                item.plain()
            ));
        }
    }
    let mut boundaries = (0..).map(|number| format!("loopmon-boundary-{number}"));
    let boundary = boundaries
        .find(|boundary| !parts.iter().any(|part| part.contains(boundary)))
        .expect("the parts cannot hold them all");
    let text: String = parts.iter().map(|part| format!("--{boundary}\r\n{part}\r\n")).collect();
    (format!("{MULTIPART}; boundary={boundary}"), format!("{text}--{boundary}--\r\n"))
}
