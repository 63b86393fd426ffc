//! `instrument`, `exercise` and `flow`. `loopmon` becomes this executable for those commands.

mod cli;
mod exercise;

use loopmon::{agent, files, model, process, timing};

fn main() -> std::process::ExitCode {
    loopmon::main(cli::run)
}
