//! Running other programs, and where their files go.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;

#[derive(Clone, Copy)]
pub enum Build {
    Debug,
    Release,
}

impl Build {
    pub fn profile(self) -> &'static str {
        match self {
            Self::Debug => "dev",
            Self::Release => "release",
        }
    }

    pub fn binary(self) -> PathBuf {
        target_dir().join(match self {
            Self::Debug => "debug/loopmon",
            Self::Release => "release/loopmon",
        })
    }
}

pub fn workspace() -> PathBuf {
    // `cargo run` sets this afresh. The compiled-in value is stale in a target folder that was moved or shared.
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into());
    Path::new(&xtask).parent().expect("xtask is inside the workspace").to_owned()
}

pub fn target_dir() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace());
    cargo
}

/// The binary that `LOOPMON_BIN` names, or else a fresh build. `loopmon-tools` is beside it.
pub fn loopmon(build: Build) -> Result<PathBuf> {
    if let Some(path) = env::var_os("LOOPMON_BIN") {
        return Ok(std::path::absolute(path)?);
    }
    // A test among the targets gives the dependencies the features that `cargo test` will, so each is built once.
    let with_tests = matches!(build, Build::Debug).then_some("--test=history");
    run(cargo()
        .args([
            "build",
            "--locked",
            "--bin",
            "loopmon",
            "--bin",
            "loopmon-tools",
            "--profile",
            build.profile(),
        ])
        .args(with_tests))?;
    Ok(build.binary())
}

/// The words that run a program as root, in this user's environment.
pub fn as_root() -> Result<Vec<String>> {
    if geteuid().is_root() {
        return Ok(vec!["env".to_owned()]);
    }
    // Asks for the password now, and not in the middle of the output.
    run(Command::new("sudo").arg("true")).context("loading eBPF programs needs root")?;
    let mut words = ["sudo", "--preserve-env", "env"].map(String::from).to_vec();
    // sudo resets these even so, and the harness needs them to find the user's rustc.
    for name in ["PATH", "HOME"] {
        words.push(format!("{name}={}", env::var(name).with_context(|| format!("{name} is not set"))?));
    }
    Ok(words)
}

/// The harness finds the binary through the environment, and needs root. The build must not have it.
pub fn must_run_again() -> bool {
    env::var_os("LOOPMON_BIN").is_none() || !geteuid().is_root()
}

pub fn run_again_as_root(binary: &Path) -> Result<()> {
    let prefix = as_root()?;
    run(Command::new(&prefix[0])
        .args(&prefix[1..])
        .arg(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env("LOOPMON_BIN", binary))
}

pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {}", describe(command)))?;
    ensure!(status.success(), "{} failed ({status})", describe(command));
    Ok(())
}

/// The command's standard output, trimmed.
pub fn read(command: &mut Command) -> Result<String> {
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {}", describe(command)))?;
    ensure!(
        output.status.success(),
        "{} failed ({}): {}",
        describe(command),
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn describe(command: &Command) -> String {
    let words: Vec<_> = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(|word| word.to_string_lossy())
        .collect();
    format!("`{}`", words.join(" "))
}
