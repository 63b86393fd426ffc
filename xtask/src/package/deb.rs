//! Lays out the Debian package's files, for `dpkg-deb`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::stat::{Mode, umask};

use super::{EXECUTABLES, VERSION};
use crate::shell;

const DOCS: &str = "usr/share/doc/loopmon";

/// Each file of the repository, its place in the package, and its mode.
const FILES: [(&str, &str, u32); 11] = [
    ("packaging/debian/conffiles", "DEBIAN/conffiles", 0o644),
    ("packaging/debian/postinst", "DEBIAN/postinst", 0o755),
    ("packaging/debian/prerm", "DEBIAN/prerm", 0o755),
    ("packaging/debian/postrm", "DEBIAN/postrm", 0o755),
    ("packaging/debian/lintian-overrides", "usr/share/lintian/overrides/loopmon", 0o644),
    ("packaging/loopmon.toml", "etc/loopmon/loopmon.toml", 0o644),
    ("packaging/loopmon.service", "lib/systemd/system/loopmon.service", 0o644),
    ("packaging/prometheus/alerts.yml", "usr/share/loopmon/alerts.yml", 0o644),
    ("packaging/grafana/dashboard.json", "usr/share/loopmon/dashboard.json", 0o644),
    ("markers/include/loopmon.h", "usr/include/loopmon.h", 0o644),
    ("LICENSE", "usr/share/doc/loopmon/copyright", 0o644),
];

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/loopmon"),
    ("zsh", "usr/share/zsh/vendor-completions/_loopmon"),
    ("fish", "usr/share/fish/vendor_completions.d/loopmon.fish"),
];

pub fn build(binary: &Path, folder: &Path, maintainer: &str) -> Result<PathBuf> {
    // The agent refuses a configuration in a folder that its group can write to.
    umask(Mode::from_bits_truncate(0o022));
    let scratch = tempfile::tempdir_in(folder)?;
    let tree = Tree(scratch.path().join("debian/loopmon"));
    tree.copy(binary, "usr/bin/loopmon", 0o755)?;
    tree.copy(&binary.with_file_name("loopmon-tools"), "usr/bin/loopmon-tools", 0o755)?;
    for (source, place, mode) in FILES {
        tree.copy(&shell::workspace().join(source), place, mode)?;
    }
    for (name, place) in COMPLETIONS {
        tree.write(place, &shell::read(Command::new(binary).args(["completions", name]))?)?;
    }
    add_docs(&tree, binary, maintainer)?;

    let sums = ["usr", "lib", "-type", "f", "-exec", "md5sum", "{}", "+"];
    tree.write("DEBIAN/md5sums", &shell::read(tree.command("find").args(sums))?)?;
    let size = shell::read(tree.command("du").args(["-sk", "--apparent-size", "--exclude=DEBIAN"]))?;
    let architecture = shell::read(Command::new("dpkg").arg("--print-architecture"))?;
    let control = fs::read_to_string(shell::workspace().join("packaging/debian/control"))?
        .replace("@VERSION@", VERSION)
        .replace("@ARCHITECTURE@", &architecture)
        .replace("@MAINTAINER@", maintainer)
        .replace("@SIZE@", size.trim_end_matches(['\t', '.']))
        .replace("@LIBRARIES@", &libraries(scratch.path(), &tree)?);
    tree.write("DEBIAN/control", &control)?;

    let package = folder.join(format!("loopmon_{VERSION}_{architecture}.deb"));
    // xz, since Ubuntu's default of zstd is unknown to older dpkgs.
    shell::read(tree.command("dpkg-deb").args(["--root-owner-group", "-Zxz", "--build", "."]).arg(&package))?;
    Ok(package)
}

fn add_docs(tree: &Tree, binary: &Path, maintainer: &str) -> Result<()> {
    let (manual, changelog) = ("usr/share/man/man1", format!("{DOCS}/changelog"));
    shell::run(Command::new(binary).arg("manual").arg(tree.0.join(manual)))?;
    let date = shell::read(Command::new("date").args(["--utc", "--rfc-email"]))?;
    let entry = format!("  * Version {VERSION}. The repository's history has the changes.");
    let heading = format!("loopmon ({VERSION}) unstable; urgency=medium");
    tree.write(&changelog, &format!("{heading}\n\n{entry}\n\n -- {maintainer}  {date}"))?;
    shell::run(tree.command("gzip").args(["--best", "--no-name", "--recursive", manual, &changelog]))
}

/// The packages, with their least versions, that the binaries were linked against.
fn libraries(scratch: &Path, tree: &Tree) -> Result<String> {
    // dpkg-shlibdeps works only in what looks like a source package.
    fs::write(scratch.join("debian/control"), "")?;
    let mut command = Command::new("dpkg-shlibdeps");
    let executables = EXECUTABLES.map(|name| tree.0.join("usr/bin").join(name));
    let found = shell::read(command.current_dir(scratch).arg("-O").args(executables))?;
    let list = found.strip_prefix("shlibs:Depends=").context("the package needs a dynamic binary")?;
    Ok(list.into())
}

/// The package's root.
struct Tree(PathBuf);

impl Tree {
    fn copy(&self, source: &Path, place: &str, mode: u32) -> Result<()> {
        let path = self.make_room(place)?;
        fs::copy(source, &path).with_context(|| format!("cannot copy {}", source.display()))?;
        Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
    }

    fn write(&self, place: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.make_room(place)?, format!("{}\n", text.trim_end()))?)
    }

    fn make_room(&self, place: &str) -> Result<PathBuf> {
        let path = self.0.join(place);
        fs::create_dir_all(path.with_file_name(""))?;
        Ok(path)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0);
        command
    }
}
