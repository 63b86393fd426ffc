//! `loopmon agent`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;

use super::Globals;
use super::print::{self, Escaped, EventPrinter, words};
use crate::daemon::{self, Journal, Paths, config};
use crate::model::SCHEMA;

const DEFAULT_CONFIG: &str = "/etc/loopmon/loopmon.toml";

#[derive(Args)]
pub struct Arguments {
    /// The configuration, which SIGHUP reloads [default: /etc/loopmon/loopmon.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Only read the configuration, and say what is wrong with it
    #[arg(long)]
    validate: bool,
}

pub fn run(arguments: Arguments, globals: &Globals) -> Result<ExitCode> {
    let config =
        arguments.config.or_else(|| Path::new(DEFAULT_CONFIG).exists().then(|| DEFAULT_CONFIG.into()));
    if arguments.validate {
        validate(&config.with_context(|| format!("there is no {DEFAULT_CONFIG}; give --config"))?, globals)?;
        return Ok(ExitCode::SUCCESS);
    }
    let printer = Box::new(EventPrinter::new(globals.json));
    let log = if globals.json {
        printer
    } else {
        Journal::or(printer, print::summary, |text| Escaped(text).to_string())
    };
    crate::inspect::refusals::try_all();
    daemon::run(Paths { config, state_dir: globals.state_dir().into(), socket: globals.socket() }, log)?;
    Ok(ExitCode::SUCCESS)
}

fn validate(file: &Path, globals: &Globals) -> Result<()> {
    let watches = config::read(file)?.watches;
    if globals.json {
        return Ok(print::json(&json!({"schema": SCHEMA, "watches": watches}))?);
    }
    let count = words::count(watches.len(), "watch", "watches");
    Ok(writeln!(anstream::stdout(), "{} is valid, and has {count}.", file.display())?)
}
