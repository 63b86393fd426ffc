//! Packs the guest's whole file system into an initramfs.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::programs::Programs;
use super::{Arch, suite};
use crate::shell;

const INIT: &str = include_str!("init.sh");

pub struct Image(NamedTempFile);

impl Image {
    pub fn pack(arch: Arch, programs: &Programs, tools: &[(PathBuf, &str)], tests: &[&str]) -> Result<Self> {
        let scratch = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir()?;
        let root = scratch.path();
        // The tests find their target folder from their own path.
        for folder in ["bin", "dev", "etc", "lib", "proc", "sys", "tmp", "target/debug"] {
            fs::create_dir_all(root.join(folder))?;
        }
        for (tool, folder) in tools {
            fs::copy(tool, root.join(folder).join(tool.file_name().expect("it is a file")))?;
        }
        fs::write(root.join("init"), INIT)?;
        fs::set_permissions(root.join("init"), Permissions::from_mode(0o755))?;
        fs::write(root.join("etc/tests"), tests.join("\n"))?;
        for (program, place) in [(&programs.loopmon, "bin/loopmon"), (&programs.tests, "target/debug/e2e")] {
            let mut strip = Command::new(arch.tool("strip"));
            shell::run(strip.args(["--strip-debug", "-o"]).arg(root.join(place)).arg(program))?;
        }
        copy_libraries(arch, root)?;
        for fixture in suite::fixtures() {
            fixture.export(arch.name(), &root.join("fixtures"));
        }

        let image = NamedTempFile::new()?;
        let script = "chmod -R a+rX . && find . | cpio --quiet --create --format=newc --owner=0:0";
        shell::run(Command::new("sh").args(["-c", script]).current_dir(root).stdout(image.reopen()?))?;
        Ok(Self(image))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

/// The very ones that the programs were linked against.
fn copy_libraries(arch: Arch, root: &Path) -> Result<()> {
    let loader = match arch {
        Arch::X86_64 => "ld-linux-x86-64.so.2",
        Arch::Aarch64 => "ld-linux-aarch64.so.1",
    };
    for name in [loader, "libc.so.6", "libm.so.6", "libgcc_s.so.1"] {
        let path = shell::read(Command::new(arch.tool("gcc")).arg(format!("-print-file-name={name}")))?;
        fs::copy(path, root.join("lib").join(name))
            .with_context(|| format!("{} has no {name}; see scripts/setup", arch.tool("gcc")))?;
    }
    Ok(symlink("lib", root.join("lib64"))?)
}
