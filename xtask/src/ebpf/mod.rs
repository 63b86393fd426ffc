//! Builds `loopmon-ebpf` into the objects that are committed, so that users need no eBPF toolchain.

mod normalise;
mod toolchain;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use self::toolchain::Toolchain;
use crate::shell;

const PACKAGE: &str = "loopmon-ebpf";
const TARGET: &str = "bpfel-unknown-none";
const PROFILE: &str = "ebpf";
/// The object is per architecture, because the probes read registers.
const ARCHES: [&str; 2] = ["x86_64", "aarch64"];

#[derive(clap::Args)]
pub struct Options {
    /// Write nothing, and fail if a committed object is stale
    #[arg(long)]
    check: bool,
    /// Lint the eBPF crate instead, with warnings denied
    #[arg(long, conflicts_with = "check")]
    clippy: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let toolchain = Toolchain::install()?;
    ARCHES.into_iter().try_for_each(|arch| {
        if options.clippy {
            shell::run(cargo(&toolchain, arch, "clippy")?.args(["--", "-D", "warnings"]))
        } else {
            build(&toolchain, arch, options)
        }
    })
}

fn build(toolchain: &Toolchain, arch: &str, options: &Options) -> Result<()> {
    shell::run(&mut cargo(toolchain, arch, "build")?)?;
    let built = target_dir().join(TARGET).join(PROFILE).join(PACKAGE);
    let fresh = normalise::object(&built, toolchain.objcopy())?;

    let name = format!("loopmon/ebpf/{arch}.o");
    let committed = shell::workspace().join(&name);
    // Rewriting the same bytes would make cargo rebuild loopmon.
    if fs::read(&committed).is_ok_and(|bytes| bytes == fresh) {
        eprintln!("{name} is up to date");
        return Ok(());
    }
    ensure!(!options.check, "{name} is stale: run `cargo xtask ebpf` and commit the result");
    fs::create_dir_all(committed.parent().expect("the name has a folder"))?;
    fs::write(&committed, &fresh).with_context(|| format!("cannot write {name}"))?;
    eprintln!("wrote {name} ({} bytes)", fresh.len());
    Ok(())
}

/// Apart from the workspace's, whose build would otherwise be locked and invalidated by other flags.
fn target_dir() -> PathBuf {
    shell::target_dir().join("ebpf")
}

fn cargo(toolchain: &Toolchain, arch: &str, subcommand: &str) -> Result<Command> {
    let cargo_home = match env::var_os("CARGO_HOME") {
        Some(folder) => folder.into(),
        None => env::home_dir().context("HOME is not set")?.join(".cargo"),
    };
    // BTF records source paths, which must not depend on the machine. The last match wins.
    let remap = |from: &Path, to: &str| format!("--remap-path-prefix={}={to}", from.display());
    let mut flags = vec![
        // For aarch64 too, whose probes use none of aya's layouts: with the same flags, both objects share
        // one build of `core`.
        "--cfg=bpf_target_arch=\"x86_64\"".to_owned(),
        "-Ctarget-cpu=v3".to_owned(),
        "-Clink-arg=--btf".to_owned(),
        remap(&shell::workspace(), "/loopmon"),
        remap(toolchain.rust_source(), "/rust"),
    ];
    // Each registry or mirror unpacks its crates in a folder named after itself.
    let registries = fs::read_dir(cargo_home.join("registry/src")).into_iter().flatten().flatten();
    flags.extend(registries.map(|registry| remap(&registry.path(), "/cargo")));

    let mut cargo = toolchain.cargo()?;
    cargo
        .current_dir(shell::workspace())
        .args([subcommand, "--locked", "--package", PACKAGE, "--profile", PROFILE, "--target", TARGET])
        .arg("-Zbuild-std=core")
        .args((arch == "aarch64").then_some("--features=aarch64"))
        .env("CARGO_TARGET_DIR", target_dir())
        // The target has no prebuilt `core`, and building it is an unstable feature.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", toolchain.rust_source().join("library"))
        // Unlike RUSTFLAGS, this form allows spaces in paths.
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    Ok(cargo)
}
