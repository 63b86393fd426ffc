//! Makes a service's inputs, from rows of a file or from its OpenAPI or WSDL description. It sends nothing.

mod boundaries;
mod formats;
mod local;
mod openapi;
mod operation;
mod pairs;
mod parts;
mod random;
mod reading;
mod request;
mod rows;
mod schema;
mod shrink;
mod value;
mod wsdl;

use std::path::Path;

pub use operation::{Case, Change, Effort, Operation};
pub use request::Request;
pub use rows::{Commas, Row, read_rows};
pub use schema::Class;
pub use value::Value;

const LARGEST_INPUT_MEBIBYTES: usize = 16;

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
    pub left_out: Vec<LeftOut>,
    /// Where it says that its paths start. Requests do not use it, but it explains a run of 404s.
    pub base_path: Option<String>,
}

/// An operation, a path or a file that a mistake makes unusable.
#[derive(Debug)]
pub struct LeftOut {
    pub name: String,
    pub reason: String,
}

/// An operation before it has a name.
struct Parsed {
    schema: schema::Schema,
    wire: operation::Wire,
    gaps: Vec<String>,
}

impl Description {
    fn add(&mut self, name: String, parsed: Result<Parsed, Error>) {
        let reason = match parsed {
            Ok(Parsed { schema, .. }) if schema.weight() > LARGEST_INPUT_MEBIBYTES << 20 => {
                format!("its inputs would be over {LARGEST_INPUT_MEBIBYTES} MiB each")
            }
            Ok(Parsed { schema, wire, gaps }) => {
                return self.operations.push(Operation { name, schema, wire, gaps });
            }
            Err(error) => error.to_string(),
        };
        self.left_out.push(LeftOut { name, reason });
    }
}

/// `folder` is where the files that it refers to are. Nothing is fetched.
pub fn describe(bytes: &[u8], folder: Option<&Path>) -> Result<Description, Error> {
    let text = decode(bytes)?;
    if text.trim_start().starts_with('<') { wsdl::read(&text, folder) } else { openapi::read(&text, folder) }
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
