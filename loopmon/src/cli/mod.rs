//! The command line: a file for each command, which parses, calls and prints.

mod act;
mod agent;
mod ask;
mod attach;
mod bounds;
mod check;
mod debug_log;
mod demo;
mod doctor;
pub mod flow_bounds;
mod history;
mod incidents;
mod manual;
mod policy;
pub mod print;
mod run;
mod spin;
mod status;
mod summary;
mod target;
pub mod tools;
mod top;
mod watch;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
pub use spin::{SPIN_MODE, spin};

use crate::daemon::socket::{self, Request};

const DEFAULT_STATE_DIR: &str = "/var/lib/loopmon";
const DEFAULT_SOCKET_DIR: &str = "/run/loopmon";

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
    /// Judge a process now: is it in an endless loop or a deadlock, and where?
    Check(check::Arguments),
    /// Run a job, such as a test suite, and end it with a diagnosis if it hangs
    Run(Box<run::Arguments>),
    /// Guard a service: time its calls, find its loops, and act on them
    Watch(Box<watch::Arguments>),
    /// List the loops that were found, or tell the story of one
    Incidents(incidents::Arguments),
    /// Show how long each timed function takes, and when a call of it is overdue
    Bounds(bounds::Arguments),
    /// Run as a daemon, with the watches of a configuration file and those that are attached
    Agent(agent::Arguments),
    /// Give the agent a watch, which survives its restarts
    Attach(Box<attach::Arguments>),
    /// End an attached watch
    Detach(attach::Detach),
    /// Show the agent's watches, suspects and questions
    Status,
    /// Keep showing them
    Top(top::Arguments),
    /// End the process of an open incident or a suspect, if a fresh look still finds it there
    Act(act::Arguments),
    /// Try each kernel feature that loopmon uses, and say what to do about those that are missing
    Doctor,
    #[command(flatten)]
    Tool(tools::Tool),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Write the man pages into a folder
    #[command(hide = true)]
    Manual(manual::Manual),
}

// The options that every command takes.
#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
    /// Where incidents and learned bounds are kept. If it is given, the agent's socket is there too [default: /var/lib/loopmon]
    #[arg(long, global = true, env = "LOOPMON_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl Globals {
    pub fn state_dir(&self) -> &Path {
        self.state_dir.as_deref().unwrap_or(Path::new(DEFAULT_STATE_DIR))
    }

    fn socket(&self) -> PathBuf {
        self.state_dir.as_deref().unwrap_or(Path::new(DEFAULT_SOCKET_DIR)).join("agent.sock")
    }

    fn ask_agent<T: serde::de::DeserializeOwned>(&self, request: &Request) -> anyhow::Result<T> {
        socket::ask(&self.socket(), request)
    }
}

pub fn main(run_tool: tools::Runner) -> ExitCode {
    let Cli { command, globals } = Cli::parse();
    let result = debug_log::start().and_then(|()| match command {
        Command::Check(arguments) => check::run(&arguments, &globals),
        Command::Run(arguments) => run::run(*arguments, &globals),
        Command::Demo(arguments) => demo::run(&arguments, &globals),
        Command::Watch(arguments) => watch::run(*arguments, &globals),
        Command::Incidents(arguments) => incidents::run(&arguments, &globals),
        Command::Bounds(arguments) => bounds::run(&arguments, &globals),
        Command::Agent(arguments) => agent::run(arguments, &globals),
        Command::Attach(arguments) => attach::run(*arguments, &globals),
        Command::Detach(arguments) => attach::detach(&arguments, &globals),
        Command::Status => status::run(&globals),
        Command::Top(arguments) => top::run(&arguments, &globals),
        Command::Act(arguments) => act::run(&arguments, &globals),
        Command::Doctor => doctor::run(&globals),
        Command::Tool(tool) => run_tool(tool, &globals),
        Command::Completions(arguments) => manual::completions(&arguments),
        Command::Manual(arguments) => manual::write(&arguments),
    });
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
