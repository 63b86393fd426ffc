//! loopmon's decisions. Nothing here reads a clock, a file or a process, or starts a thread: inputs and the
//! time go in, and effects come out.
//!
//! [`verdict`] judges one look's evidence. The [`Supervisor`] follows each suspect from look to look, keeps
//! its [`incident`], and asks [`authorize`] for the [`Permit`] without which no signal is sent.

#![forbid(unsafe_code)]

pub mod authorize;
mod incident;
pub mod model;
pub mod schedule;
mod supervisor;
pub mod timing;
pub mod verdict;

pub use authorize::Permit;
pub use supervisor::*;
