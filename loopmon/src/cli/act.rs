//! `loopmon act`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgGroup, Args, value_parser};

use super::Globals;
use super::print::{self, Escaped};
use crate::daemon::socket::Request;
use crate::model::Stamped;
use crate::model::{Action, Incident, Pid, Step, settings};

#[derive(Args)]
#[command(group = ArgGroup::new("subject").args(["id", "pid"]).required(true))]
pub struct Arguments {
    /// The incident, as `status` numbers it
    id: Option<u64>,
    /// A process that `status` lists as a suspect, with or without an incident
    #[arg(long, value_parser = value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// cancel, terminate, kill, stop, or a signal to send to the looping thread
    #[arg(long, default_value = "terminate", value_parser = signalling_action)]
    action: Action,
}

fn signalling_action(text: &str) -> Result<Action, String> {
    let action = settings::action(text).ok().filter(|action| action.touches_process());
    action.ok_or("expected cancel, terminate, kill, stop, or a signal's name such as SIGUSR1".into())
}

pub fn run(&Arguments { id, pid, action }: &Arguments, globals: &Globals) -> Result<ExitCode> {
    let action = action.to_string();
    let request = match pid {
        Some(pid) => Request::ActOnProcess { pid: Pid(pid), action },
        None => Request::Act { incident: id.expect("one of the two is required"), action },
    };
    let incident: Incident = globals.ask_agent(&request)?;
    if globals.json {
        print::json(&Stamped::new(incident.opened, &incident))?;
    } else {
        let done = match incident.signals.last().map(|sent| sent.signal.as_str()) {
            Some(step) if step == Step::Cancel.name() => "Cancelled the stuck call of".into(),
            step => format!("Sent {} to", step.unwrap_or("a signal")),
        };
        let (id, pid, command) = (incident.id, incident.pid, Escaped(&incident.command));
        writeln!(
            anstream::stdout(),
            "{done} pid {pid} ({command}). `loopmon incidents {id}` has the outcome."
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
