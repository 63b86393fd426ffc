//! The state folder, and who may own it.
//!
//! Root acts on what the store says, so whoever can replace its files could act as root.

use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::StoreError;
use crate::trust::{self, Insecure, Role};

const FILE_NAME: &str = "loopmon.db";

/// The database's path, with no symbolic link left in it, or None if there is no store yet.
pub fn find(folder: &Path) -> Result<Option<PathBuf>, StoreError> {
    let file = match folder.canonicalize() {
        Ok(folder) => folder.join(FILE_NAME),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(StoreError::reading(folder, &error)),
    };
    check(&file)?;
    // Asking the kernel gives the cause, where SQLite would only say that it cannot open the file.
    match nix::unistd::eaccess(&file, nix::unistd::AccessFlags::R_OK) {
        Ok(()) => Ok(Some(file)),
        Err(nix::Error::ENOENT) => Ok(None),
        Err(errno) => Err(StoreError::reading(&file, &errno.into())),
    }
}

/// Makes the folder if it is missing, and returns its real path.
pub fn create_folder(folder: &Path) -> Result<PathBuf, StoreError> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    let folder = match made.and_then(|()| folder.canonicalize()) {
        Ok(folder) => folder,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(StoreError::writing(folder, &ErrorKind::NotADirectory.into()));
        }
        Err(error) => return Err(StoreError::writing(folder, &error)),
    };
    check(&folder.join(FILE_NAME))?;
    Ok(folder)
}

/// As [`find`], but makes the folder and an empty file where they are missing.
pub fn create(folder: &Path) -> Result<PathBuf, StoreError> {
    let file = create_folder(folder)?.join(FILE_NAME);
    // An existing file must not be opened here: closing it would drop the process's SQLite locks.
    // SQLite gives its other files this one's mode.
    match File::options().write(true).create_new(true).mode(0o600).open(&file) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(StoreError::writing(&file, &error)),
        _ => Ok(file),
    }
}

/// One of the files that SQLite keeps beside the database.
pub fn companion(file: &Path, suffix: &str) -> PathBuf {
    let mut name = OsString::from(file);
    name.push(suffix);
    name.into()
}

fn check(file: &Path) -> Result<(), Insecure> {
    let mut folders = file.ancestors().skip(1);
    folders.next().map_or(Ok(()), |folder| trust::check(folder, Role::Folder))?;
    folders.try_for_each(|ancestor| trust::check(ancestor, Role::Ancestor))?;
    ["", "-wal", "-shm", "-journal"]
        .iter()
        .try_for_each(|suffix| trust::check(&companion(file, suffix), Role::File))
}

/// Moves a store and its log into a new folder beside them, and returns that.
pub fn set_aside(file: &Path) -> std::io::Result<PathBuf> {
    let folder = file.parent().expect("a store is in a folder");
    let aside = tempfile::Builder::new().prefix("damaged-").tempdir_in(folder)?.keep();
    // The store goes last, so that a new one can never meet the old one's log.
    for part in
        [companion(file, "-wal"), companion(file, "-shm"), file.into()].iter().filter(|part| part.exists())
    {
        std::fs::rename(part, aside.join(part.file_name().expect("it has a name")))?;
    }
    Ok(aside)
}
