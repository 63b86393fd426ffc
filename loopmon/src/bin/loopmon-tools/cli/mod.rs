//! A file or folder for each command. Their flags are in the library, since `loopmon` gives the help.

mod exercise;
mod flow;
mod instrument;

use std::process::ExitCode;

use loopmon::cli::tools::Tool;
use loopmon::cli::{Globals, print};

pub fn run(tool: Tool, globals: &Globals) -> anyhow::Result<ExitCode> {
    match tool {
        Tool::Instrument(arguments) => instrument::run(&arguments, globals),
        Tool::Exercise(arguments) => exercise::run(*arguments, globals),
        Tool::Flow(command) => flow::run(&command, globals),
    }
}
