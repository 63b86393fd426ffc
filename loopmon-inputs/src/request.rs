//! An HTTP request, before it is sent.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
}

impl Request {
    pub(crate) fn new(method: &str, url: String) -> Self {
        Self { method: method.to_uppercase(), url, headers: Vec::new(), body: None }
    }

    /// The pair is already encoded.
    pub(crate) fn add_to_query(&mut self, pair: &str) {
        self.url.push(if self.url.contains('?') { '&' } else { '?' });
        self.url += pair;
    }

    pub(crate) fn set_body(&mut self, media_type: &str, body: String) {
        self.headers.push(("Content-Type".into(), media_type.into()));
        self.body = Some(body);
    }
}

/// For one segment of a path, or one side of a query's pair.
pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn pair(name: &str, value: &str) -> String {
    format!("{}={}", encode(name), encode(value))
}
