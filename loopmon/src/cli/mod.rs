//! The command line: a file for each command, which parses, calls and prints.

mod bounds;
mod check;
mod demo;
mod incidents;
mod policy;
mod print;
mod summary;
mod watch;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

const DEFAULT_STATE_DIR: &str = "/var/lib/loopmon";

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a built-in sample service, send it endless requests, and see them ended
    Demo(demo::Arguments),
    /// Judge a process now: is it in an infinite loop, and where?
    Check(check::Arguments),
    /// Guard a service: time its calls, find its loops, and act on them
    Watch(Box<watch::Arguments>),
    /// List the loops that were found, or tell the story of one
    Incidents(incidents::Arguments),
    /// Show how long each timed function takes, and when a call of it is overdue
    Bounds,
}

// The options that every command takes.
#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Globals {
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
    /// Where incidents and learned bounds are kept [default: /var/lib/loopmon]
    #[arg(long, global = true, env = "LOOPMON_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl Globals {
    fn state_dir(&self) -> &Path {
        self.state_dir.as_deref().unwrap_or(Path::new(DEFAULT_STATE_DIR))
    }
}

pub fn main() -> ExitCode {
    let Cli { command, globals } = Cli::parse();
    let result = match command {
        Command::Check(arguments) => check::run(&arguments, &globals),
        Command::Demo(arguments) => demo::run(&arguments, &globals),
        Command::Watch(arguments) => watch::run(*arguments, &globals),
        Command::Incidents(arguments) => incidents::run(&arguments, &globals),
        Command::Bounds => bounds::run(&globals),
    };
    match result {
        Ok(code) => code,
        // The reader, such as `head`, has all that it wants.
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            print::error(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Only a bare error counts. One with context comes from some pipe other than standard output.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let outermost = error.chain().next().and_then(|error| error.downcast_ref::<io::Error>());
    outermost.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
