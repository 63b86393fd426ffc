//! Output for scripts.

use std::io::{self, Write};
use std::time::SystemTime;

use serde::Serialize;

use super::escape::escape_json;
use crate::model::{SCHEMA, rfc3339};

/// An object with `schema` and `time` before its own fields.
#[derive(Serialize)]
pub struct Stamped<T> {
    schema: u32,
    #[serde(with = "rfc3339")]
    time: SystemTime,
    #[serde(flatten)]
    fields: T,
}

impl<T> Stamped<T> {
    pub fn new(time: SystemTime, fields: T) -> Self {
        Self { schema: SCHEMA, time, fields }
    }
}

/// Prints one line to standard output, and flushes it.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    let line = escape_json(&serde_json::to_string(value)?) + "\n";
    let mut out = io::stdout().lock();
    out.write_all(line.as_bytes())?;
    out.flush()
}
