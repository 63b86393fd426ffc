//! Output for scripts.

use std::io::{self, Write};

use serde::Serialize;

use super::escape::escape_json;

/// Prints one line to standard output, and flushes it.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    let line = escape_json(&serde_json::to_string(value)?) + "\n";
    let mut out = io::stdout().lock();
    out.write_all(line.as_bytes())?;
    out.flush()
}
