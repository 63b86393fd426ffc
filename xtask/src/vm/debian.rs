//! Fetches Debian's kernels and tools with an apt state of its own, which needs no root and installs nothing.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::{Arch, Kernel};
use crate::shell;

/// Debian 12 has both kernels.
const SOURCES: &str = "\
deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian bookworm main
deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian-security bookworm-security main
";

pub struct Archive {
    arch: Arch,
    folder: PathBuf,
}

impl Archive {
    pub fn open(arch: Arch) -> Result<Self> {
        let folder = cache()?.join(arch.debian_name());
        fs::create_dir_all(folder.join("lists/partial"))?;
        fs::write(folder.join("sources.list"), SOURCES)?;
        Ok(Self { arch, folder })
    }

    /// The commands that the tests run, each with its folder in the guest.
    /// busybox has no `prlimit`, and its `unshare` lacks options.
    pub fn tools(&self) -> Result<Vec<(PathBuf, &'static str)>> {
        let unpacked = |package: &str, files| self.unpacked(package, files, || Ok(package.into()));
        let busybox = unpacked("busybox-static", "./bin/*")?.join("bin/busybox");
        let util_linux = unpacked("util-linux", "./usr/bin/*")?.join("usr/bin");
        let library = format!("usr/lib/{}-linux-gnu/libsmartcols.so.1", self.arch.name());
        Ok(vec![
            (busybox, "bin"),
            (util_linux.join("prlimit"), "bin"),
            (util_linux.join("unshare"), "bin"),
            (unpacked("libsmartcols1", "./usr/lib/*")?.join(library), "lib"),
        ])
    }

    /// Its release, and its image. No module is needed.
    pub fn kernel(&self, kernel: Kernel) -> Result<(String, PathBuf)> {
        let series = match kernel {
            Kernel::V6_1 => "linux-image",
            Kernel::V6_12 => "linux-image-6.12",
        };
        let latest = format!("{series}-cloud-{}", self.arch.debian_name());
        let unpacked = self.unpacked(&latest, "./boot/vmlinuz-*", || self.dependency_of(&latest))?;
        let image = fs::read_dir(unpacked.join("boot"))?.next().context("the package holds no kernel")??;
        Ok((image.file_name().to_string_lossy().replace("vmlinuz-", ""), image.path()))
    }

    /// The folder `name`, which holds the `files` of a package. Only the first use needs the network.
    fn unpacked(&self, name: &str, files: &str, package: impl FnOnce() -> Result<String>) -> Result<PathBuf> {
        let folder = self.folder.join(name);
        if folder.exists() {
            return Ok(folder);
        }
        shell::read(self.apt("apt-get").args(["update", "--error-on=any"]))?;
        let (package, scratch) = (package()?, tempfile::tempdir_in(&self.folder)?);
        eprintln!("downloading {package} for {}", self.arch.debian_name());
        shell::read(self.apt("apt-get").args(["download", &package]).current_dir(&scratch))?;
        extract(scratch.path(), files)?;
        fs::rename(scratch.path().join("files"), &folder)?;
        Ok(folder)
    }

    fn dependency_of(&self, metapackage: &str) -> Result<String> {
        let relations = shell::read(self.apt("apt-cache").args(["depends", metapackage]))?;
        let dependency = relations.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        dependency.map(String::from).with_context(|| format!("Debian has no kernel under {metapackage}"))
    }

    /// The host's other settings, such as a proxy, still apply.
    fn apt(&self, program: &str) -> Command {
        let (folder, arch) = (self.folder.display(), self.arch.debian_name());
        let mut apt = Command::new(program);
        apt.env("LC_ALL", "C");
        for option in [
            format!("Dir::Etc::SourceList={folder}/sources.list"),
            "Dir::Etc::SourceParts=/dev/null".into(),
            format!("Dir::State::Lists={folder}/lists"),
            "Dir::State::Status=/dev/null".into(),
            format!("Dir::Cache={folder}"),
            format!("APT::Architecture={arch}"),
            format!("APT::Architectures={arch}"),
            "Acquire::Languages=none".into(),
        ] {
            apt.args(["-o", &option]);
        }
        apt
    }
}

/// From the one package in `folder` into its subfolder `files`.
fn extract(folder: &Path, files: &str) -> Result<()> {
    let script = r#"mkdir files && dpkg-deb --fsys-tarfile ./*.deb | tar -x -C files --wildcards "$0""#;
    shell::run(Command::new("sh").args(["-c", script, files]).current_dir(folder))
}

/// Holds what is downloaded, so that it outlasts `cargo clean`.
fn cache() -> Result<PathBuf> {
    let home = match env::var_os("XDG_CACHE_HOME") {
        Some(folder) => folder.into(),
        None => env::home_dir().context("HOME is not set")?.join(".cache"),
    };
    Ok(home.join("loopmon-vm"))
}
