//! `loopmon attach` and `loopmon detach`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgGroup, Args};
use serde_json::json;

use super::Globals;
use super::policy::PolicyArguments;
use super::print::{self, Escaped, words};
use super::target::TargetArguments;
use crate::daemon::socket::Request;
use crate::model::{SCHEMA, WatchId, WatchSpec, WatchStatus};

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true)))]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    /// A function to time: a glob, plain or demangled. LOOPMON_CALL scopes are always timed
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    #[command(flatten)]
    policy: PolicyArguments,
}

#[derive(Args)]
pub struct Detach {
    /// The watch, as `attach` and `status` number it
    id: WatchId,
}

pub fn run(arguments: Arguments, globals: &Globals) -> Result<ExitCode> {
    let spec = arguments.target.into_spec(arguments.function, arguments.policy.into_policy(globals)?)?;
    let (watch, warnings): (WatchStatus, Vec<String>) =
        globals.ask_agent(&Request::Attach(Box::new(spec)))?;
    warnings.iter().for_each(|warning| print::warning(warning));
    if globals.json {
        print::json(&crate::model::Stamped::new(std::time::SystemTime::now(), &watch))?;
    } else {
        let WatchStatus { id, name, policy, .. } = &watch;
        let processes = words::count(watch.pids.len(), "process", "processes");
        let line = format!(
            "Watch {id} ({name}): {processes}, action {}. `loopmon detach {id}` ends it.",
            policy.action
        );
        writeln!(anstream::stdout(), "{}", Escaped(&line))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn detach(&Detach { id }: &Detach, globals: &Globals) -> Result<ExitCode> {
    let WatchSpec { name, .. } = globals.ask_agent(&Request::Detach(id))?;
    if globals.json {
        print::json(&json!({"schema": SCHEMA, "id": id, "name": name}))?;
    } else {
        writeln!(anstream::stdout(), "Watch {id} ({}) is detached.", Escaped(&name))?;
    }
    Ok(ExitCode::SUCCESS)
}
