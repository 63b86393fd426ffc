//! The benchmarks, a file each. docs/benchmarks.md describes them.

mod call_cost;
mod figure;
mod idle;
mod marker_cost;
mod verdict_latency;

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use anyhow::Result;
use clap::ValueEnum;
use loopmon_tests::Host;
use nix::unistd::geteuid;

use crate::shell::{self, Build};

#[derive(clap::Args)]
pub struct Options {
    /// All of them, if none is named
    name: Option<Benchmark>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// The time from a call's bound to its verdict
    Verdict,
    /// The cost of a marker that is not armed
    Marker,
    /// The CPU and memory of a watch on an idle service
    Idle,
    /// The cost of a timed call, beside bpftrace's
    Call,
}

pub fn run(options: &Options) -> Result<()> {
    let binary = shell::loopmon(Build::Release)?;
    if env::var_os("LOOPMON_BIN").is_none() || !geteuid().is_root() {
        return run_again_as_root(&binary);
    }

    println!("{} on {}", binary.display(), machine()?);
    let chosen = options.name.as_ref().map_or(Benchmark::value_variants(), std::slice::from_ref);
    for benchmark in chosen {
        let host = Host::alone();
        match benchmark {
            Benchmark::Verdict => verdict_latency::run(&host),
            Benchmark::Marker => marker_cost::run(&host),
            Benchmark::Idle => idle::run(&host),
            Benchmark::Call => call_cost::run(&host),
        }?;
    }
    Ok(())
}

/// The harness finds the binary through the environment, and needs root. The build must not have it.
fn run_again_as_root(binary: &Path) -> Result<()> {
    let prefix = shell::as_root()?;
    shell::run(
        Command::new(&prefix[0])
            .args(&prefix[1..])
            .arg(env::current_exe()?)
            .args(env::args_os().skip(1))
            .env("LOOPMON_BIN", binary),
    )
}

fn machine() -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    Ok(format!(
        "{} cores of {}, Linux {}",
        thread::available_parallelism()?,
        model.map_or(env::consts::ARCH, |(_, name)| name),
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim()
    ))
}
