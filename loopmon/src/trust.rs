//! Whether a file can be trusted to tell root what to do: the store, the configuration, a hook.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, ptr};

use anyhow::Context;
use nix::NixPath;
use nix::unistd::{Group, Uid, User};

#[derive(Debug, thiserror::Error)]
#[error("{path} is insecure: {cause}; {remedy}")]
pub struct Insecure {
    pub path: PathBuf,
    pub cause: String,
    pub remedy: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    File,
    Folder,
    Ancestor,
    Link,
}

/// The file, and every folder and link on the way to it. Returns its real path.
pub fn check_file(path: &Path) -> anyhow::Result<PathBuf> {
    let real = path.canonicalize().with_context(|| format!("cannot open {}", path.display()))?;
    check(&real, Role::File)?;
    let mut ways = vec![std::path::absolute(path)?];
    while let Some(way) = ways.pop() {
        for (step, folder) in way.ancestors().zip(way.ancestors().skip(1)) {
            let folder = folder.canonicalize()?;
            check(&folder, Role::Ancestor)?;
            if let Ok(destination) = fs::read_link(step) {
                check(step, Role::Link)?;
                ways.push(folder.join(destination));
            }
        }
    }
    Ok(real)
}

pub fn check(path: &Path, role: Role) -> Result<(), Insecure> {
    // What is missing or out of reach cannot be opened either, and is reported then.
    let Ok(metadata) = fs::symlink_metadata(path) else { return Ok(()) };
    let insecure = |cause, remedy| Err(Insecure { path: path.into(), cause, remedy });
    if role == Role::File && !metadata.is_file() {
        return insecure("it is not a regular file".into(), "remove it");
    }
    if !is_trusted(Uid::from_raw(metadata.uid())) {
        let cause = format!("another user (uid {}) owns it", metadata.uid());
        return insecure(cause, "take it over with `chown`");
    }
    // In a sticky folder such as /tmp, others can add names but not replace ours.
    let sheltered = role == Role::Link || role == Role::Ancestor && metadata.mode() & libc::S_ISVTX != 0;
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
