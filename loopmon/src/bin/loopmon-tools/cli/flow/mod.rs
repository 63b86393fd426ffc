//! `loopmon flow`

mod bounds;
mod check;
mod convert;
mod diagnose;
mod stream;

use std::process::ExitCode;

use anyhow::Result;
use loopmon::cli::flow_bounds::{read, text_of};
use loopmon::cli::tools::flow::Command;

use super::Globals;

pub fn run(command: &Command, globals: &Globals) -> Result<ExitCode> {
    match command {
        Command::Check { file, replaces } => return check::run(file, replaces.as_deref(), globals),
        Command::Bounds { file, name } => bounds::run(&read(file)?, name, globals),
        Command::Diagnose(arguments) => diagnose::run(arguments, globals),
        Command::Import { files } => convert::import(files, globals),
        Command::Export { file, name, into } => {
            convert::export(&read(file)?, name.as_deref(), into.as_deref(), globals)
        }
        Command::Graph { file, name, format } => {
            convert::graph(&read(file)?, name.as_deref(), format, globals)
        }
    }?;
    Ok(ExitCode::SUCCESS)
}
