//! Puts an operation's input into a SOAP envelope.

use crate::schema::{Kind, Place, Schema};
use crate::{Request, Value};

const ENVELOPE_1_1: &str = "http://schemas.xmlsoap.org/soap/envelope/";
const ENVELOPE_1_2: &str = "http://www.w3.org/2003/05/soap-envelope";
const HEADER_SUFFIX: &str = " (header)";
const NIL: &str = r#" xsi:nil="true" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance""#;

pub struct Binding {
    pub action: String,
    pub is_version_1_2: bool,
    /// The name and the namespace of the element around the parameters.
    pub wrapper: Option<(String, String)>,
}

impl Binding {
    pub fn request(&self, url: &str, schema: &Schema, input: &Value) -> Request {
        let schema = schema.branch_for(input);
        let headers = schema.fields_in(input).filter_map(|(field, value)| match &field.place {
            Place::Header(namespace) => Some(element(tag(&field.name), namespace, "", &field.schema, value?)),
            _ => None,
        });
        let header = match headers.collect::<String>() {
            none if none.is_empty() => none,
            elements => format!("<s:Header>{elements}</s:Header>"),
        };
        let body = match &self.wrapper {
            Some((name, namespace)) => element(name, namespace, "", schema, input),
            None => parts("", schema, input).1,
        };
        let mut request = Request::new("POST", url.into());
        let (namespace, media_type) = if self.is_version_1_2 {
            (ENVELOPE_1_2, format!("application/soap+xml; charset=utf-8; action=\"{}\"", self.action))
        } else {
            request.headers.push(("SOAPAction".into(), format!("\"{}\"", self.action)));
            (ENVELOPE_1_1, "text/xml; charset=utf-8".into())
        };
        request.set_body(
            &media_type,
            format!(r#"<s:Envelope xmlns:s="{namespace}">{header}<s:Body>{body}</s:Body></s:Envelope>"#),
        );
        request
    }
}

/// A header's name in an input, where an element of the body may have the same.
pub fn header_field(tag: &str) -> String {
    format!("{tag}{HEADER_SUFFIX}")
}

fn tag(header_field: &str) -> &str {
    header_field.trim_end_matches(HEADER_SUFFIX)
}

/// `around` is the default namespace outside it.
fn element(name: &str, namespace: &str, around: &str, schema: &Schema, value: &Value) -> String {
    let schema = schema.branch_for(value);
    let declaration =
        if namespace == around { String::new() } else { format!(" xmlns=\"{}\"", escape(namespace)) };
    let (attributes, content) = match (&schema.kind, value) {
        (Kind::List { item, .. }, _) => {
            return value.items().iter().map(|each| element(name, namespace, around, item, each)).collect();
        }
        (_, Value::Null) => (NIL.into(), String::new()),
        (Kind::Record(_), _) => parts(namespace, schema, value),
        _ => (String::new(), text(value)),
    };
    format!("<{name}{declaration}{attributes}>{content}</{name}>")
}

/// A record's attributes, and its content in the schema's order.
fn parts(around: &str, schema: &Schema, record: &Value) -> (String, String) {
    let (mut attributes, mut content) = (String::new(), String::new());
    for (number, (field, value)) in schema.fields_in(record).enumerate() {
        let (name, Some(value)) = (&field.name, value) else { continue };
        match &field.place {
            Place::Element(namespace) => content += &element(name, namespace, around, &field.schema, value),
            Place::Attribute(namespace) if namespace.is_empty() => {
                attributes += &format!(" {name}=\"{}\"", text(value))
            }
            Place::Attribute(namespace) => {
                attributes += &format!(
                    " xmlns:a{number}=\"{}\" a{number}:{name}=\"{}\"",
                    escape(namespace),
                    text(value)
                );
            }
            Place::Header(_) => {}
            _ => content += &text(value),
        }
    }
    (attributes, content)
}

fn text(value: &Value) -> String {
    match value {
        Value::Float(number) if number.is_infinite() => if *number > 0.0 { "INF" } else { "-INF" }.into(),
        // With no exponent, which a decimal may not have.
        Value::Float(number) => number.to_string(),
        _ => escape(&value.plain()),
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\n', "&#10;")
}
