//! Builds loopmon and its end-to-end tests for the guest's processor.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Arch, cache};
use crate::shell;

pub struct Programs {
    pub loopmon: PathBuf,
    pub tests: PathBuf,
}

impl Programs {
    pub fn build(arch: Arch) -> Result<Self> {
        Ok(Self { loopmon: executable(arch, "--bin", "loopmon")?, tests: executable(arch, "--test", "e2e")? })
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
    if let Some(sysroot) = other_sysroot(&target)? {
        // This JSON is TOML too.
        let flags = serde_json::to_string(&[Path::new("--sysroot"), &sysroot])?;
        cargo.arg(format!("--config=target.{target}.rustflags={flags}"));
    }
    Ok(())
}

/// Installs the target's standard library, and says where it is if rustup could not put it in the usual place.
fn other_sysroot(target: &str) -> Result<Option<PathBuf>> {
    let rustc = |arguments: &[&str]| shell::read(Command::new("rustc").args(arguments));
    let has_library = |sysroot: &Path| sysroot.join("lib/rustlib").join(target).join("lib").is_dir();
    if has_library(Path::new(&rustc(&["--print", "sysroot"])?)) {
        return Ok(None);
    }
    let version = rustc(&["--version"])?;
    let package = format!("rust-std-{target}={}", version.split(' ').nth(1).context("rustc has no version")?);
    let prefix = cache()?.join(package.replace('=', "-"));
    if !has_library(&prefix) {
        eprintln!("installing Rust's standard library for {target}");
        let Err(rustup) = shell::read(Command::new("rustup").args(["target", "add", target])) else {
            return Ok(None);
        };
        let create = ["create", "--yes", "--no-deps", "--channel", "conda-forge", &package, "--prefix"];
        shell::read(Command::new("micromamba").args(create).arg(&prefix))
            .with_context(|| format!("neither rustup nor micromamba could install it. {rustup:#}"))?;
    }
    Ok(Some(prefix))
}
