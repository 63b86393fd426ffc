//! The flags of the commands that the second executable runs, and the way to it.
//!
//! Both executables parse the whole command line, so help, completions and usage errors need only the first.

pub mod exercise;
pub mod flow;
pub mod instrument;
mod url;

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;

use super::Globals;
use crate::process::other_executable;

pub type Runner = fn(Tool, &Globals) -> Result<ExitCode>;

#[derive(Subcommand)]
pub enum Tool {
    /// Put markers into C, C++ or Rust source
    Instrument(instrument::Arguments),
    /// Train and verify a service with inputs, and find those that hang it
    Exercise(Box<exercise::Arguments>),
    /// Bound, check and diagnose a composite service, from a file of its flows
    #[command(subcommand)]
    Flow(flow::Command),
}

/// Becomes the second executable, with the same pid, streams and arguments. It returns only on failure.
pub fn hand_over() -> Result<ExitCode> {
    let tools = other_executable().context("cannot find loopmon's own file; is /proc mounted?")?;
    let name = tools.display();
    let file = fs::symlink_metadata(tools).with_context(|| {
        format!("this command needs {name}, which comes with loopmon; install the two in one folder")
    })?;
    // In a folder such as /tmp, anyone could have taken the name.
    let owners = [0, fs::metadata("/proc/self/exe")?.uid()];
    ensure!(
        owners.contains(&file.uid()),
        "{name} is insecure: another user (uid {}) owns it; take it over with `chown`",
        file.uid()
    );
    let mut arguments = env::args_os();
    let error = Command::new(tools).arg0(arguments.next().unwrap_or_default()).args(arguments).exec();
    Err(error).with_context(|| format!("cannot run {name}"))
}
