//! What is particular to aarch64: following a function's control flow, and what that tells.
//!
//! All but `file` work on a [`Program`], so they are tested on bare instructions and on any host.

mod decode;
mod file;
mod probes;
mod program;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use self::probes::place;
pub(crate) use self::program::Program;
pub(crate) use self::walk::{Flow, walk};
use crate::Register;

/// x0 to x7. Go goes on to x15, but fewer than eight are ever recorded.
pub(crate) const ARGUMENTS: &[Register] =
    &[Register(0), Register(1), Register(2), Register(3), Register(4), Register(5), Register(6), Register(7)];
