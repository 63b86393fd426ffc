//! loopmon finds infinite loops in running services.
//!
//! This library is what its two executables share, and no API for anything else.

pub mod agent;
pub mod cli;
mod daemon;
mod demo;
pub mod files;
mod inspect;
mod probe;
mod respond;
mod store;
mod trust;

use std::process::ExitCode;

use loopmon_core::verdict;
pub use loopmon_core::{model, timing};
pub use loopmon_process as process;
pub use respond::signal_own_child;

/// The executables differ only in how they run the tools' commands.
pub fn main(run_tool: cli::tools::Runner) -> ExitCode {
    // loopmon's helpers are its own executable, so that `cargo install` brings them too.
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match arguments.first().and_then(|mode| mode.to_str()) {
        Some(loopmon_symbols::READER_MODE) => loopmon_symbols::serve(),
        #[cfg(target_arch = "x86_64")]
        Some(loopmon_replica::REPLICA_MODE) => loopmon_replica::serve(),
        Some(agent::LAUNCH_MODE) => agent::launch_main(&arguments[1..]),
        Some(agent::HOOK_MODE) => agent::hook_main(&arguments[1..]),
        Some(agent::JOB_MODE) => agent::job_main(&arguments[1..]),
        Some(demo::SERVICE_MODE) => demo::service_main(&arguments[1..]),
        Some(cli::SPIN_MODE) => cli::spin(),
        _ => cli::main(run_tool),
    }
}

/// A loop that loopmon ended, with every field filled in.
#[cfg(test)]
fn example_incident() -> model::Incident {
    serde_json::from_str(include_str!("../tests/data/incident.json")).unwrap()
}
