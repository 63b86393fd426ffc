//! Continues a paused thread in a confined child of loopmon, to see where it is going.
//!
//! The child gets the thread's registers and, on demand, its pages. `machine` runs its code through a
//! translator, `kernel` answers its system calls without making them, and `analysis` looks for a state
//! that recurs or for a loop that gets nowhere. The agent uses only the types: everything else runs in
//! the child, next to code that may be hostile.

#[cfg(target_arch = "x86_64")]
mod analysis;
#[cfg(target_arch = "x86_64")]
mod kernel;
#[cfg(target_arch = "x86_64")]
mod link;
#[cfg(target_arch = "x86_64")]
mod machine;
#[cfg(target_arch = "x86_64")]
mod memory;
mod protocol;
mod report;
#[cfg(target_arch = "x86_64")]
mod serve;

pub use protocol::*;
pub use report::*;
#[cfg(target_arch = "x86_64")]
pub use serve::serve;

/// `main` calls [`serve`] when this is its first argument.
pub const REPLICA_MODE: &str = "__replica";

pub const PAGE: u64 = 4096;
