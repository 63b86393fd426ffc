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

/// Prints what [`json`] would of them all, but holds only one at a time. A failure leaves the array unclosed.
pub fn json_array(items: impl Iterator<Item = anyhow::Result<impl Serialize>>) -> anyhow::Result<()> {
    let (mut out, mut is_open) = (io::BufWriter::new(io::stdout().lock()), false);
    for item in items {
        let item = escape_json(&serde_json::to_string(&item?)?);
        write!(out, "{}{item}", if std::mem::replace(&mut is_open, true) { ',' } else { '[' })?;
    }
    writeln!(out, "{}", if is_open { "]" } else { "[]" })?;
    Ok(out.flush()?)
}
