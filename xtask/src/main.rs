//! The project's chores: `cargo xtask --help`.

mod ebpf;
mod shell;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Rebuild the committed eBPF object, installing the tools for that on first use
    Ebpf(ebpf::Options),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Ebpf(options) => ebpf::run(&options),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
