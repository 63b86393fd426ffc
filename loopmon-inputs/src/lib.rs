//! Makes a service's inputs, from rows of a file or from its OpenAPI or WSDL description. It sends nothing.

mod boundaries;
mod formats;
mod openapi;
mod operation;
mod random;
mod request;
mod rows;
mod schema;
mod shrink;
mod value;
mod wsdl;

use std::path::Path;

pub use operation::{Case, Operation};
pub use request::Request;
pub use rows::{Commas, Row, read_rows};
pub use schema::Class;
pub use value::Value;

/// A mistake in a file of the user's.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    pub line: usize,
    pub message: String,
}

impl Error {
    fn new(line: impl TryInto<usize>, message: impl ToString) -> Self {
        Self { line: line.try_into().unwrap_or(1).max(1), message: message.to_string() }
    }

    fn in_json(error: &serde_json::Error, first_line: usize) -> Self {
        let message = error.to_string();
        Self::new(first_line + error.line().max(1) - 1, message.split(" at line ").next().unwrap_or_default())
    }
}

#[derive(Default)]
pub struct Description {
    pub operations: Vec<Operation>,
    /// The operations that are left out, and why.
    pub warnings: Vec<String>,
}

/// `folder` is where a WSDL's local schemas are. Nothing is fetched.
pub fn describe(bytes: &[u8], folder: Option<&Path>) -> Result<Description, Error> {
    let text = decode(bytes)?;
    if text.trim_start().starts_with('<') { wsdl::read(&text, folder) } else { openapi::read(&text) }
}

/// UTF-8, or what a byte order mark says.
fn decode(bytes: &[u8]) -> Result<String, Error> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, ..) => {
            let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER));
            Err(Error::new(line.unwrap_or(0) + 1, "this is not UTF-8; save the file as UTF-8"))
        }
    }
}
