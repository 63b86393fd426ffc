//! The benchmarks, a file each. docs/benchmarks.md describes them.

mod accuracy;
mod budget;
mod call_cost;
mod cancel;
mod corpus;
mod figure;
mod footprint;
mod healthy;
mod idle;
mod instrument;
mod loops;
mod marker_cost;
mod pause;
mod rivals;
mod scale;
mod throughput;
mod traffic;
mod verdict_latency;

use std::{env, fs, thread};

use anyhow::Result;
use clap::Subcommand;
use loopmon_tests::Host;

use crate::shell::{self, Build};

#[derive(clap::Args)]
pub struct Options {
    /// Without one: verdict, marker, idle, call and pause
    #[command(subcommand)]
    name: Option<Benchmark>,
}

#[derive(Subcommand)]
enum Benchmark {
    /// The time from a call's bound to its verdict
    Verdict,
    /// The cost of a marker that is not armed
    Marker,
    /// The CPU and memory of a watch on an idle service
    Idle,
    /// The cost of a timed call, beside bpftrace's
    Call,
    /// The longest time for which `check` holds a thread still
    Pause,
    /// What `check` says of hangs in real libraries, and of healthy runs of them and of everyday programs
    Corpus(corpus::Options),
    /// Whether `check` accuses any of the small healthy programs that aim at its weak points
    Healthy(healthy::Options),
    /// The verdicts of `check` on generated C loops whose fate is known
    Loops(loops::Options),
    /// What looks cost beside healthy work, and how soon twenty hangs at once are found and ended
    Budget,
    /// The agent's cost beside 200 processes with 10,000 threads, and beside a tenth of that
    Scale,
    /// What `instrument` marks in SQLite and two crates, and what that costs
    Instrument,
    /// Hangs caught and healthy requests ended on real servers, beside timeouts
    Accuracy(accuracy::Options),
    /// What becomes of healthy requests when hangs are cancelled, terminated or left to the server's timeout
    Cancel(cancel::Options),
    /// The CPU that `--requests` adds to each request, and to a process that is not watched
    Requests,
    /// Speed beside bpftrace, gdb and py-spy
    Rivals,
    /// The throughput that a loaded HTTP service loses
    Throughput,
    /// Whether the agent grows over time
    Soak(scale::Soak),
}

const QUICK: &[Benchmark] =
    &[Benchmark::Verdict, Benchmark::Marker, Benchmark::Idle, Benchmark::Call, Benchmark::Pause];

pub fn run(options: &Options) -> Result<()> {
    let binary = shell::loopmon(Build::Release)?;
    if shell::must_run_again() {
        return shell::run_again_as_root(&binary);
    }

    println!("{} on {}", binary.display(), machine()?);
    let chosen = options.name.as_ref().map_or(QUICK, std::slice::from_ref);
    for benchmark in chosen {
        let host = Host::alone();
        match benchmark {
            Benchmark::Verdict => verdict_latency::run(&host),
            Benchmark::Marker => marker_cost::run(&host),
            Benchmark::Idle => idle::run(&host),
            Benchmark::Call => call_cost::run(&host),
            Benchmark::Pause => pause::run(&host),
            Benchmark::Corpus(options) => corpus::run(&host, options),
            Benchmark::Healthy(options) => healthy::run(&host, options),
            Benchmark::Loops(options) => loops::run(&host, options),
            Benchmark::Instrument => instrument::run(&host),
            Benchmark::Accuracy(options) => accuracy::run(&host, options),
            Benchmark::Cancel(options) => cancel::run(&host, options),
            Benchmark::Requests => throughput::requests(&host),
            Benchmark::Rivals => rivals::run(&host),
            Benchmark::Throughput => throughput::run(&host),
            Benchmark::Budget => budget::run(&host),
            Benchmark::Scale => scale::run(&host),
            Benchmark::Soak(options) => scale::soak(&host, options),
        }?;
    }
    Ok(())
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
