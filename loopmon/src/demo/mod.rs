//! The sample service that `loopmon demo` watches.

pub mod client;
pub mod modules;
mod service;
mod worker;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

pub const SERVICE_MODE: &str = "__demo";

/// One for each endless request, and one for the slow one.
pub const WORKERS: usize = modules::MODULES.len() + 1;

/// The hidden mode. Its argument is the file to write the port to.
pub fn service_main(arguments: &[OsString]) -> ExitCode {
    let _ = nix::sys::prctl::set_name(c"loopmon-demo");
    let port_file = arguments.first().ok_or_else(|| anyhow::anyhow!("this mode is internal"));
    match port_file.and_then(|port_file| service::run(Path::new(port_file), WORKERS)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("loopmon: the sample service failed: {error:#}");
            ExitCode::FAILURE
        }
    }
}
