//! The reader process.

use crate::protocol::{Greeting, encode};

/// Confines this process, and answers the agent until it hangs up.
pub fn serve() -> ! {
    let limits = loopmon_sandbox::Limits { memory: 1 << 30, cpu_seconds: 1, syscalls: &[libc::SYS_brk] };
    if let Ok(channel) = loopmon_sandbox::enter(&limits) {
        let _ = channel.send(&encode(&Greeting::Err("this build cannot parse ELF files".into())));
    }
    std::process::exit(1)
}
