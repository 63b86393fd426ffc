//! The project's chores: `cargo xtask --help`.

mod bench;
mod ebpf;
mod guards;
mod package;
mod runtimes;
mod shell;
mod test;
mod vm;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Rebuild the committed eBPF objects, installing the tools for that on first use
    Ebpf(ebpf::Options),
    /// Build loopmon and run every test, through sudo unless you are root
    Test(test::Options),
    /// Take out each guard before a signal in turn, and check that the simulated histories notice
    Guards,
    /// Run the core end-to-end tests on Debian's 6.1 and 6.12 kernels, under QEMU
    Vm(vm::Options),
    /// Install many versions of each runtime with micromamba, and print what `check` makes of each
    Runtimes(runtimes::Options),
    /// Measure a release build, through sudo unless you are root
    Bench(bench::Options),
    /// Make the Debian package and the static binary, in target/package
    Package(package::Options),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Ebpf(options) => ebpf::run(&options),
        Task::Test(options) => test::run(&options),
        Task::Guards => guards::run(),
        Task::Vm(options) => vm::run(&options),
        Task::Runtimes(options) => runtimes::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Package(options) => package::run(&options),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
