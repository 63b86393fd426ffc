//! Builds loopmon and its end-to-end tests for the guest's processor.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Arch;
use crate::shell;

pub struct Programs {
    pub loopmon: PathBuf,
    pub tests: PathBuf,
}

impl Programs {
    pub fn build(arch: Arch) -> Result<Self> {
        let loopmon = match env::var_os("LOOPMON_BIN") {
            Some(path) => shell::workspace().join(path),
            None => executable(arch, "--bin", "loopmon")?,
        };
        Ok(Self { loopmon, tests: executable(arch, "--test", "e2e")? })
    }
}

fn executable(arch: Arch, kind: &str, name: &str) -> Result<PathBuf> {
    let mut cargo = shell::cargo();
    cargo.args(["build", "--locked", "--message-format=json-render-diagnostics", kind, name]);
    if arch.name() != env::consts::ARCH {
        cross_compile(&mut cargo, arch)?;
    }
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cannot build {name} for {}", arch.name());
    (serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten())
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo built no {name}"))
}

fn cross_compile(cargo: &mut Command, arch: Arch) -> Result<()> {
    let target = format!("{}-unknown-linux-gnu", arch.name());
    cargo.args(["--target", &target, &format!("--config=target.{target}.linker='{}'", arch.tool("gcc"))]);
    // Optimising would take longer than it saves in the guest.
    for profile in ["dev", "dev.package.iced-x86", "dev.package.loopmon-replica"] {
        cargo.arg(format!("--config=profile.{profile}.opt-level=0"));
    }
    let library = shell::read(Command::new("rustc").args(["--print", "target-libdir", "--target", &target]))?;
    if !Path::new(&library).is_dir() {
        shell::run(Command::new("rustup").args(["target", "add", &target]))?;
    }
    Ok(())
}
