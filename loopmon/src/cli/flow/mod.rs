//! `loopmon flow`

mod bounds;
mod check;
mod convert;
mod diagnose;
mod stream;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
pub use bounds::first_bounds;
use clap::Subcommand;
use loopmon_flow::Model;

use super::Globals;
use crate::files;

#[derive(Subcommand)]
pub enum Command {
    /// Check every flow, pair of services and property of a file
    Check {
        file: PathBuf,
        /// Check as well that each service of this older file can be replaced by FILE's
        #[arg(long, value_name = "OLD")]
        replaces: Option<PathBuf>,
    },
    /// Give a flow's time bound, from its steps' stated or learned bounds
    Bounds { file: PathBuf, name: String },
    /// Say from observable events whether a hidden fault happened; with none, whether they could tell
    Diagnose(diagnose::Arguments),
    /// Print a flow file, made from extended WSDL or BPEL
    Import {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Print a flow, and those that it calls, as extended WSDL
    Export {
        file: PathBuf,
        /// [default: the file's only flow that no other calls]
        name: Option<String>,
        /// Write a file for each flow into this folder instead
        #[arg(long, value_name = "DIR")]
        into: Option<PathBuf>,
    },
    /// Draw a file's flows, or one with those that it calls
    Graph {
        file: PathBuf,
        name: Option<String>,
        #[arg(long, default_value = "dot", ignore_case = true, value_parser = ["dot", "mermaid"])]
        format: String,
    },
}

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

fn read(path: &Path) -> Result<Model> {
    Model::parse(&text_of(path)?).with_context(|| path.display().to_string())
}

fn text_of(path: &Path) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&files::read(path, 4)?).0.into_owned())
}
