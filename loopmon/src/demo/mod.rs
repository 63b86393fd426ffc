//! The sample service that `loopmon demo` watches.

pub mod client;
pub mod modules;
mod openapi;
mod service;
mod worker;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

pub const SERVICE_MODE: &str = "__demo";

/// One for each endless request, and one for the slow one.
pub const WORKERS: usize = modules::MODULES.len() + 1;

/// The hidden mode. Its argument is a port, or the file to write a free port to.
pub fn service_main(arguments: &[OsString]) -> ExitCode {
    let _ = nix::sys::prctl::set_name(c"loopmon-demo");
    let place = arguments.first().ok_or_else(|| anyhow::anyhow!("this mode is internal"));
    let serve = |place: &OsString| match place.to_string_lossy().parse() {
        Ok(port) => service::run(port, None, WORKERS),
        Err(_) => service::run(0, Some(Path::new(place)), WORKERS),
    };
    match place.and_then(serve) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("loopmon: the sample service failed: {error:#}");
            ExitCode::FAILURE
        }
    }
}
