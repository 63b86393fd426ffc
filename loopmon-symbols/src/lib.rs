//! Reads untrusted ELF files for loopmon, in a confined child.

mod types;

pub use types::*;
