//! Finds a separate debug file for the reader.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::module::Module;
use super::target_file::open_in_root;
use crate::protocol::{DebugFolder, Wanted};

const GLOBAL_FOLDER: &str = "/usr/lib/debug";

pub(super) fn open(module: &Module, wanted: &Wanted) -> Option<File> {
    let (path, owner) = (path_of(&module.path, wanted)?, module.file.metadata().ok()?.uid());
    match &module.root {
        Some(root) => open_in_root(root, &path, owner),
        None => open_in_root(File::open("/").ok()?, &path, owner),
    }
}

fn path_of(module: &Path, wanted: &Wanted) -> Option<PathBuf> {
    match wanted {
        Wanted::Module => None,
        Wanted::DebugByBuildId(id) => {
            let (first, rest) = id.split_first().filter(|_| id.len() <= 64)?;
            let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            Some(format!("{GLOBAL_FOLDER}/.build-id/{first:02x}/{rest}.debug").into())
        }
        Wanted::DebugByLink { name, .. } if name.contains('/') => None,
        Wanted::DebugByLink { name, folder } => {
            let beside = module.parent()?;
            let folder = match folder {
                DebugFolder::Beside => beside.to_owned(),
                DebugFolder::Hidden => beside.join(".debug"),
                DebugFolder::Global => Path::new(GLOBAL_FOLDER).join(beside.strip_prefix("/").ok()?),
            };
            Some(folder.join(name))
        }
    }
}
