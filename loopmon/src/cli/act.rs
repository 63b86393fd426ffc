//! `loopmon act`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::Globals;
use super::print::{self, Escaped};
use crate::daemon::socket::Request;
use crate::model::Stamped;
use crate::model::{Action, Incident, settings};

#[derive(Args)]
pub struct Arguments {
    /// The incident, as `status` numbers it
    id: u64,
    /// terminate, kill, stop, or a signal to send to the looping thread
    #[arg(long, default_value = "terminate", value_parser = signalling_action)]
    action: Action,
}

fn signalling_action(text: &str) -> Result<Action, String> {
    let action = settings::action(text).ok().filter(|action| action.touches_process());
    action.ok_or("expected terminate, kill, stop, or a signal's name such as SIGUSR1".into())
}

pub fn run(&Arguments { id, action }: &Arguments, globals: &Globals) -> Result<ExitCode> {
    let incident: Incident = globals.ask_agent(&Request::Act { incident: id, action: action.to_string() })?;
    if globals.json {
        print::json(&Stamped::new(incident.opened, &incident))?;
    } else {
        let signal = incident.signals.last().map_or("a signal", |sent| &sent.signal);
        let (pid, command) = (incident.pid, Escaped(&incident.command));
        writeln!(
            anstream::stdout(),
            "Sent {signal} to pid {pid} ({command}). `loopmon incidents {id}` has the outcome."
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
