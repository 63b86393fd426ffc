//! Reads a file that the user named, up to a limit.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub fn read(path: &Path, most_mebibytes: u64) -> Result<Vec<u8>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    read_from(file, path, most_mebibytes)
}

pub fn read_from(source: impl Read, name: &Path, most_mebibytes: u64) -> Result<Vec<u8>> {
    let (name, most, mut bytes) = (name.display(), most_mebibytes << 20, Vec::new());
    let size =
        source.take(most + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    ensure!(size as u64 <= most, "{name} is over {most_mebibytes} MiB");
    Ok(bytes)
}
