//! loopmon finds infinite loops in running services.

mod cli;
mod demo;
mod model;
mod store;
mod timing;
mod verdict;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::main()
}
