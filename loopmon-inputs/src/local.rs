//! Reads the files that a description refers to. Nothing is fetched.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

const MOST_FILES: usize = 2000;
const MOST_MEBIBYTES: u64 = 64;

#[derive(Default)]
pub struct LocalFiles {
    /// Each file's number, from 1 in the order of reading.
    numbers: HashMap<PathBuf, usize>,
    bytes: u64,
}

pub enum Found {
    New { text: String, folder: Option<PathBuf> },
    Again(usize),
}

impl LocalFiles {
    /// `folder` is that of the file which names `location`. A description that a service sent has none, and so
    /// cannot make loopmon read a file.
    pub fn read(&mut self, folder: Option<&Path>, location: &str) -> Result<Found, String> {
        if location.contains(':') || location.starts_with('/') {
            return Err("it is not fetched; only a relative path to a local file is followed".into());
        }
        let folder =
            folder.ok_or("it is not fetched; save the description's files, and give --spec a path")?;
        let path = folder.join(location).canonicalize().map_err(|why| why.to_string())?;
        if let Some(&number) = self.numbers.get(&path) {
            return Ok(Found::Again(number));
        }
        let file =
            fs::metadata(&path).ok().filter(fs::Metadata::is_file).ok_or("it is not a regular file")?;
        if self.numbers.len() == MOST_FILES || self.bytes + file.len() > MOST_MEBIBYTES << 20 {
            return Err(format!(
                "a description may refer to {MOST_FILES} files, of {MOST_MEBIBYTES} MiB in all"
            ));
        }
        self.bytes += file.len();
        let text =
            crate::decode(&fs::read(&path).map_err(|why| why.to_string())?).map_err(|why| why.to_string())?;
        let folder = path.parent().map(PathBuf::from);
        self.numbers.insert(path, self.numbers.len() + 1);
        Ok(Found::New { text, folder })
    }
}
