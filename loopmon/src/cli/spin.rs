//! The hidden mode that gives `doctor` a loop to find.

use std::process::ExitCode;

use nix::sys::resource::{Resource, setrlimit};

pub const SPIN_MODE: &str = "__spin";
const LONGEST_SPIN_SECONDS: u64 = 30;

pub fn spin() -> ExitCode {
    let is_bounded = nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL).is_ok()
        && setrlimit(Resource::RLIMIT_CPU, LONGEST_SPIN_SECONDS, LONGEST_SPIN_SECONDS).is_ok();
    let _ = nix::unistd::close(libc::STDOUT_FILENO);
    let mut x = 6_u64;
    while is_bounded && x != 3 {
        x = std::hint::black_box((x * x + 2) % 10);
    }
    ExitCode::FAILURE
}
