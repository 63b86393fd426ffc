//! The state folder, and who may own it.
//!
//! Root acts on what the store says, so whoever can replace its files could act as root.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, ptr};

use nix::NixPath;
use nix::unistd::{Group, Uid, User};

use super::StoreError;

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

/// As [`find`], but makes the folder and an empty file where they are missing.
pub fn create(folder: &Path) -> Result<PathBuf, StoreError> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    let folder = match made.and_then(|()| folder.canonicalize()) {
        Ok(folder) => folder,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(StoreError::writing(folder, &ErrorKind::NotADirectory.into()));
        }
        Err(error) => return Err(StoreError::writing(folder, &error)),
    };
    let file = folder.join(FILE_NAME);
    check(&file)?;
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

#[derive(Clone, Copy, PartialEq)]
enum Role {
    File,
    Folder,
    Ancestor,
}

fn check(file: &Path) -> Result<(), StoreError> {
    let mut folders = file.ancestors().skip(1);
    folders.next().map_or(Ok(()), |folder| check_one(folder, Role::Folder))?;
    folders.try_for_each(|ancestor| check_one(ancestor, Role::Ancestor))?;
    ["", "-wal", "-shm", "-journal"]
        .iter()
        .try_for_each(|suffix| check_one(&companion(file, suffix), Role::File))
}

fn check_one(path: &Path, role: Role) -> Result<(), StoreError> {
    // What is missing or out of reach cannot be opened either, and is reported then.
    let Ok(metadata) = fs::symlink_metadata(path) else { return Ok(()) };
    let insecure = |cause, remedy| Err(StoreError::Insecure { path: path.into(), cause, remedy });
    if role == Role::File && !metadata.is_file() {
        return insecure("it is not a regular file".into(), "remove it");
    }
    if !is_trusted(Uid::from_raw(metadata.uid())) {
        let cause = format!("another user (uid {}) owns it", metadata.uid());
        return insecure(cause, "take it over with `chown`");
    }
    // In a sticky folder such as /tmp, others can add names but not replace ours.
    let sheltered = role == Role::Ancestor && metadata.mode() & libc::S_ISVTX != 0;
    let group_writes = metadata.mode() & libc::S_IWGRP != 0 && !group_is_only_owner(path, &metadata);
    if !sheltered && (group_writes || metadata.mode() & libc::S_IWOTH != 0) {
        let cause = format!("other users can write to it (mode {:o})", metadata.mode() & 0o7777);
        return insecure(cause, "run `chmod go-w` on it");
    }
    Ok(())
}

/// Root, the current user, and whoever became root through sudo to run this.
fn is_trusted(owner: Uid) -> bool {
    let sudo_caller = || env::var("SUDO_UID").ok()?.parse().ok().map(Uid::from_raw);
    owner.is_root()
        || owner == Uid::effective()
        || (Uid::effective().is_root() && sudo_caller() == Some(owner))
}

/// Many systems give each user a group of their own and a umask of 002, so `mkdir` makes mode 775.
/// Root's group does not count: containers often run other users in it.
fn group_is_only_owner(path: &Path, metadata: &Metadata) -> bool {
    let (Ok(Some(user)), Ok(Some(group))) =
        (User::from_uid(metadata.uid().into()), Group::from_gid(metadata.gid().into()))
    else {
        return false;
    };
    let private = group.name == user.name && group.mem.iter().all(|member| *member == user.name);
    private && !user.uid.is_root() && !has_access_list(path)
}

/// With an access control list, the group's bits stand for everyone that it names.
fn has_access_list(path: &Path) -> bool {
    let size = path.with_nix_path(|path| {
        // SAFETY: both strings end in NUL, and with a size of 0 nothing is written.
        unsafe { libc::getxattr(path.as_ptr(), c"system.posix_acl_access".as_ptr(), ptr::null_mut(), 0) }
    });
    size.is_ok_and(|size| size > 0)
}
