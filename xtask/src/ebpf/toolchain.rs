//! The pinned compiler, `core`'s source and bpf-linker, installed on first use.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, iter};

use anyhow::{Context, Result};

use crate::shell;

/// Pinned here and not in a `rust-toolchain.toml`, which stops every build where rustup cannot fetch it.
const RUST: &str = "1.95.0";
const LINKER: &str = "bpf-linker@0.13.0";
/// The major version of that Rust's LLVM.
const LINKER_FEATURE: &str = "llvm-22";
/// Where rustup and conda both put the source, under their prefix.
const SOURCE: &str = "lib/rustlib/src/rust";

pub struct Toolchain {
    sysroot: PathBuf,
    cache: PathBuf,
    rust_source: PathBuf,
}

impl Toolchain {
    pub fn install() -> Result<Self> {
        let cache = match env::var_os("XDG_CACHE_HOME") {
            Some(folder) => folder.into(),
            None => env::home_dir().context("HOME is not set")?.join(".cache"),
        };
        let cache = cache.join("loopmon-ebpf").join(RUST);
        let sysroot = pinned_sysroot()?;
        let rust_source = rust_source(&sysroot, &cache)?;
        let toolchain = Self { sysroot, cache, rust_source };
        toolchain.link_llvm()?;
        toolchain.install_linker()?;
        Ok(toolchain)
    }

    /// The pinned cargo, with its own rustc and clippy and the linker first on its path.
    pub fn cargo(&self) -> Result<Command> {
        let bin = self.sysroot.join("bin");
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = iter::once(self.cache.join("linker/bin"))
            .chain([bin.clone()])
            .chain(env::split_paths(&inherited));
        let mut cargo = Command::new(bin.join("cargo"));
        cargo.env("PATH", env::join_paths(path)?).env("RUSTC", bin.join("rustc")).env_remove("CARGO");
        // Cargo may still reach clippy through rustup's proxy, which takes a toolchain's path as its name.
        cargo.env("RUSTUP_TOOLCHAIN", &self.sysroot);
        Ok(cargo)
    }

    pub fn rust_source(&self) -> &Path {
        &self.rust_source
    }

    pub fn objcopy(&self) -> Command {
        let tools = self.sysroot.join(format!("lib/rustlib/{}-unknown-linux-gnu/bin", env::consts::ARCH));
        let mut command = Command::new(tools.join("rust-objcopy"));
        command.env("LD_LIBRARY_PATH", self.sysroot.join("lib"));
        command
    }

    /// The linker reads rustc's bitcode, so it uses rustc's own LLVM. This folder is its rpath. The links
    /// are checked on every run, because `rustup update` can take away what they point to.
    fn link_llvm(&self) -> Result<()> {
        let lib = self.sysroot.join("lib");
        let name = fs::read_dir(&lib)?
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .find(|name| name.starts_with("libLLVM.so."))
            .with_context(|| format!("no libLLVM in {}: install Rust {RUST} with rustup", lib.display()))?;
        let links = self.cache.join("llvm/lib");
        fs::create_dir_all(&links)?;
        for link in [links.join("libLLVM.so"), links.join(&name)] {
            if !link.exists() {
                if link.is_symlink() {
                    fs::remove_file(&link)?;
                }
                symlink(lib.join(&name), &link)
                    .with_context(|| format!("cannot create {}", link.display()))?;
            }
        }
        Ok(())
    }

    fn install_linker(&self) -> Result<()> {
        let root = self.cache.join("linker");
        if root.join("bin/bpf-linker").exists() {
            return Ok(());
        }
        eprintln!("installing {LINKER} in {}", root.display());
        shell::run(
            self.cargo()?
                // LLVM does the work, so an unoptimised linker is as fast, and builds much sooner.
                .args(["install", "--debug", "--locked", LINKER])
                .args(["--no-default-features", "--features", LINKER_FEATURE, "--root"])
                .arg(root)
                .env("CARGO_PROFILE_DEV_DEBUG", "0")
                .env("LLVM_PREFIX", self.cache.join("llvm")),
        )
    }
}

fn pinned_sysroot() -> Result<PathBuf> {
    let mut rustc = Command::new("rustc");
    if !shell::read(Command::new("rustc").arg("--version"))?.starts_with(&format!("rustc {RUST} ")) {
        if shell::read(Command::new("rustup").args(["run", RUST, "rustc", "--version"])).is_err() {
            let install = ["toolchain", "install", RUST, "--profile=minimal", "--component=clippy,rust-src"];
            shell::run(Command::new("rustup").args(install)).with_context(|| {
                format!("the eBPF object is built with Rust {RUST}, which is not installed")
            })?;
        }
        rustc = Command::new("rustup");
        rustc.args(["run", RUST, "rustc"]);
    }
    shell::read(rustc.args(["--print", "sysroot"])).map(PathBuf::from)
}

fn rust_source(sysroot: &Path, cache: &Path) -> Result<PathBuf> {
    let conda_prefix = cache.join("src");
    let installed = || {
        [sysroot.join(SOURCE), conda_prefix.join(SOURCE)]
            .into_iter()
            .find(|source| source.join("library/core").is_dir())
    };
    if let Some(source) = installed() {
        return Ok(source);
    }

    eprintln!("installing the source of Rust {RUST}");
    let toolchain = sysroot.file_name().unwrap_or_default();
    if let Err(rustup) = shell::read(
        Command::new("rustup").args(["component", "add", "rust-src", "--toolchain"]).arg(toolchain),
    ) {
        shell::read(
            Command::new("micromamba")
                .args([
                    "create",
                    "--yes",
                    "--channel",
                    "conda-forge",
                    &format!("rust-src={RUST}"),
                    "--prefix",
                ])
                .arg(&conda_prefix),
        )
        .with_context(|| format!("neither rustup nor micromamba could install rust-src. {rustup:#}"))?;
    }
    installed().context("rust-src was installed, but not where it was expected")
}
