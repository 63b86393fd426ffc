//! Reads a file that the user named.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub fn read(path: &Path, most_mebibytes: u64) -> Result<Vec<u8>> {
    let (name, most, mut bytes) = (path.display(), most_mebibytes << 20, Vec::new());
    let size = File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes));
    ensure!(
        size.with_context(|| format!("cannot read {name}"))? as u64 <= most,
        "{name} is over {most_mebibytes} MiB"
    );
    Ok(bytes)
}
