//! `loopmon status`

use std::process::ExitCode;

use super::{Globals, print};
use crate::daemon::socket::Request;
use crate::model::Status;

pub fn run(globals: &Globals) -> anyhow::Result<ExitCode> {
    let status: Status = globals.ask_agent(&Request::Status)?;
    if globals.json { print::json(&status) } else { print::status(&mut anstream::stdout().lock(), &status) }?;
    Ok(ExitCode::SUCCESS)
}
