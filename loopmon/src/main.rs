//! loopmon finds infinite loops in running services.

mod agent;
mod cli;
mod daemon;
mod demo;
mod exercise;
mod files;
mod inspect;
mod model;
mod probe;
mod process;
mod respond;
mod store;
mod timing;
mod trust;
mod verdict;

use std::process::ExitCode;

fn main() -> ExitCode {
    // loopmon's helpers are its own executable, so that `cargo install` brings them too.
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match arguments.first().and_then(|mode| mode.to_str()) {
        Some(loopmon_symbols::READER_MODE) => loopmon_symbols::serve(),
        #[cfg(target_arch = "x86_64")]
        Some(loopmon_replica::REPLICA_MODE) => loopmon_replica::serve(),
        Some(agent::LAUNCH_MODE) => agent::launch_main(&arguments[1..]),
        Some(demo::SERVICE_MODE) => demo::service_main(&arguments[1..]),
        Some(cli::SPIN_MODE) => cli::spin(),
        _ => cli::main(),
    }
}
