//! What is particular to one processor.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// On x86-64, a function that calls none may keep its variables this far below the stack pointer.
pub const RED_ZONE: u64 = 128;
