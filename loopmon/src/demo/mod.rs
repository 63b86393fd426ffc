//! The sample service that `loopmon demo` watches.

pub mod client;
pub mod modules;
pub mod service;
mod worker;
